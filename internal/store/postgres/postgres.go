// Package postgres is the PostgreSQL store. The public package of the same name opens it.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later/internal/store"
)

// Defaults of [Config].
const (
	DefaultSchema = "later"
	DefaultShards = 8
)

const maxShards = 64 // one bit each in a notification

// Config has the fields of the public postgres.Config, which documents them.
type Config struct {
	URL      string
	Pool     *pgxpool.Pool
	Schema   string
	Shards   int
	Existing bool
}

// Open connects to the database, and upgrades an older schema. It creates a missing
// schema unless config.Existing is set.
func Open(ctx context.Context, config Config) (store.Store, error) {
	s, err := config.open(ctx, loadMigrations())
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (c Config) open(ctx context.Context, migrations migrationList) (*pgStore, error) {
	poolConfig, err := c.applyDefaults()
	if err != nil {
		return nil, err
	}
	db, err := connect(ctx, c.Pool, poolConfig, c.Schema)
	if err != nil {
		return nil, err
	}
	if err := db.migrate(ctx, migrations, c.Existing); err != nil {
		db.close()
		return nil, err
	}
	return newStore(db, c.Shards), nil
}

// applyDefaults validates c, sets its defaults, and returns the pool configuration.
func (c *Config) applyDefaults() (poolConfig *pgxpool.Config, err error) {
	switch {
	case (c.URL == "") == (c.Pool == nil):
		return nil, errors.New("it needs a URL or a pool, and not both")
	case c.Pool != nil:
		poolConfig = c.Pool.Config()
	default:
		if poolConfig, err = c.parseURL(); err != nil {
			return nil, err
		}
	}
	c.Schema, c.Shards = cmp.Or(c.Schema, DefaultSchema), cmp.Or(c.Shards, DefaultShards)
	if c.Shards < 1 || c.Shards > maxShards {
		return nil, fmt.Errorf("the number of shards is %d, and must be from 1 to %d", c.Shards, maxShards)
	}
	return poolConfig, checkSchemaName(c.Schema)
}

func (c *Config) parseURL() (*pgxpool.Config, error) {
	poolConfig, err := pgxpool.ParseConfig(c.URL)
	if err != nil {
		return nil, describeBadURL(err)
	}
	if err := checkPassword(c.URL, &poolConfig.ConnConfig.Config); err != nil {
		return nil, err
	}
	// pgx prepares statements by default, which an older PgBouncer cannot pass on.
	if poolConfig.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		poolConfig.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		poolConfig.AfterConnect = prepareIfDirect
	}
	poolConfig.ConnConfig.ConnectTimeout = cmp.Or(poolConfig.ConnConfig.ConnectTimeout, callTimeout)

	params := poolConfig.ConnConfig.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "later")
	c.Schema = cmp.Or(c.Schema, params["later_schema"])
	if text, given := params["later_shards"]; given && c.Shards == 0 {
		if c.Shards, err = strconv.Atoi(text); err != nil || c.Shards == 0 {
			return nil, fmt.Errorf("later_shards must be a number from 1 to %d", maxShards)
		}
	}
	delete(params, "later_schema")
	delete(params, "later_shards")
	return poolConfig, nil
}
