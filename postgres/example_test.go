package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later"
	"github.com/later-queue/later/postgres"
)

// The user and the job are both stored, or neither is.
func ExampleTx() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	box, err := postgres.OpenPool(pool)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	defer func() { _ = box.Close() }()
	welcome := later.Handle(box, "welcome", func(_ context.Context, name string) error {
		fmt.Println("welcome,", name)
		return nil
	})

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "insert into users (name) values ($1)", "Ada"); err != nil {
			return err
		}
		_, err := welcome.Push(ctx, "Ada", postgres.Tx(tx))
		return err
	})
	if err != nil {
		log.Print(err)
	}
}
