//go:build unix

package postgres_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/postgres"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenReceivesJobCommittedThroughOpenPool(t *testing.T) {
	ctx, url := t.Context(), testserver.StartPostgres(t).URL
	if _, err := (postgres.Config{URL: url, Existing: true}).Open(ctx); !errors.Is(err, later.ErrNoStore) {
		t.Fatalf("got %v with Existing set, expected ErrNoStore", err)
	}

	consumer, err := postgres.Open(url)
	must(t, err)
	defer func() { _ = consumer.Close() }()
	received := make(chan string, 2)
	later.Handle(consumer, "q", func(_ context.Context, value string) error {
		received <- value
		return nil
	}, later.Ordered())

	pool, err := pgxpool.New(ctx, url)
	must(t, err)
	defer pool.Close()
	producer, err := postgres.OpenPool(pool)
	must(t, err)
	defer func() { _ = producer.Close() }()
	pushInTx := func(value string, shouldCommit bool) {
		tx, err := pool.Begin(ctx)
		must(t, err)
		defer func() { _ = tx.Rollback(ctx) }()
		_, err = later.Producer[string](producer, "q").Push(ctx, value, postgres.Tx(tx))
		must(t, err)
		if shouldCommit {
			must(t, tx.Commit(ctx))
		}
	}
	pushInTx("rolled back", false)
	pushInTx("committed", true)
	if actual := testutil.Receive(t, "the job", received); actual != "committed" {
		t.Fatalf(`got job %q, expected "committed"`, actual)
	}

	must(t, producer.Close())
	must(t, pool.Ping(ctx)) // Close leaves the app's pool open
}
