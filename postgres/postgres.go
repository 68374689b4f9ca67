// Package postgres keeps a box in PostgreSQL, where any number of machines can
// share it, and where a push can be part of the app's own transaction.
//
//	box, err := postgres.Open("postgres://app@db.example/app")
//	...
//	id, err := welcome.Push(ctx, user, postgres.Tx(tx))
//
// It needs PostgreSQL 14 or later, and works behind PgBouncer in transaction
// mode. See docs/postgres.md for how work is shared, and what holds for a
// process and what for the fleet.
package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	pgstore "github.com/later-queue/later/internal/store/postgres"
)

// Open opens the box in the database at url, and creates or upgrades its
// schema. Besides pgx's parameters the URL may have later_schema and
// later_shards, for the fields of [Config].
func Open(url string, opts ...later.BoxOption) (*later.Box, error) {
	return Config{URL: url}.Open(context.Background(), opts...)
}

// OpenPool is [Open] on the app's own pool, which the box leaves open.
func OpenPool(pool *pgxpool.Pool, opts ...later.BoxOption) (*later.Box, error) {
	return Config{Pool: pool}.Open(context.Background(), opts...)
}

// Defaults of [Config].
const (
	DefaultSchema = pgstore.DefaultSchema // "later"
	DefaultShards = pgstore.DefaultShards // 8
)

// Config says where a box is kept. It needs URL or Pool.
type Config struct {
	URL  string
	Pool *pgxpool.Pool

	// Schema has Later's tables and nothing else.
	Schema string

	// Shards is how many processes can share a queue's work, from 1 to 64.
	// A queue keeps the number that it was created with.
	Shards int

	// Existing prevents the creation of a missing schema: Open then fails with [later.ErrNoStore].
	Existing bool
}

// Open opens the box. The context bounds the opening only. That includes the upgrade of an
// older schema, which takes time in proportion to its jobs and has no other timeout.
func (c Config) Open(ctx context.Context, opts ...later.BoxOption) (*later.Box, error) {
	s, err := pgstore.Open(ctx, pgstore.Config(c))
	if err != nil {
		return nil, fmt.Errorf("cannot open the store in PostgreSQL: %w", err)
	}
	return bridge.NewBox(s, opts...), nil
}

// SQL returns the script that creates a schema, or applies the migrations that an
// older one lacks, for a team that migrates manually. Run it in one transaction.
// [Open] then needs no privilege to create or alter anything. An upgrade gives new
// tables and functions the owner and the privileges of the existing ones.
func SQL(schema string) (string, error) { return pgstore.SQL(schema) }
