package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// callTimeout bounds a call to an unresponsive server.
const callTimeout = 5 * time.Second

// A database calls the SQL functions of one schema.
type database struct {
	schema   string
	pool     *pgxpool.Pool
	ownsPool bool

	// reserved has a connection for leases and one for listening, which the
	// app must not be able to starve.
	reserved *pgxpool.Pool
}

// connect uses the app's pool if there is one. It does not wait for a connection.
func connect(ctx context.Context, pool *pgxpool.Pool, config *pgxpool.Config, schema string) (db *database, err error) {
	ctx = context.WithoutCancel(ctx)
	db = &database{schema: schema, pool: pool, ownsPool: pool == nil}
	reserved := config.Copy()
	reserved.MaxConns, reserved.MinConns, reserved.MinIdleConns = 2, 0, 0
	reserved.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // a refresh detects a broken connection, and is retried
	if db.reserved, err = pgxpool.NewWithConfig(ctx, reserved); err != nil {
		return nil, err
	}
	if db.ownsPool {
		if db.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
			db.reserved.Close()
			return nil, err
		}
	}
	return db, nil
}

func (db *database) close() {
	db.reserved.Close()
	if db.ownsPool {
		db.pool.Close()
	}
}

// A call is a query for one of the schema's functions.
type call struct {
	sql   string
	args  []any
	bytes int // estimated size of a large request or response, which extends the timeout

	// scanRows consumes the result. If it is nil, the result is discarded.
	scanRows func(pgx.Rows) error
}

func (db *database) newCall(function string, args ...any) call {
	var sql strings.Builder
	fmt.Fprintf(&sql, "SELECT * FROM %q.%s(", db.schema, function)
	for i := range args {
		if i > 0 {
			sql.WriteByte(',')
		}
		fmt.Fprintf(&sql, "$%d", i+1)
	}
	sql.WriteByte(')')
	return call{sql: sql.String(), args: args}
}

// scanEach makes the call scan each row into dest, and then call next unless that is nil.
func (c call) scanEach(dest []any, next func()) call {
	c.scanRows = func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, func() error {
			if next != nil {
				next()
			}
			return nil
		})
		return err
	}
	return c
}

// scanInto makes the call scan its one row into dest.
func (c call) scanInto(dest ...any) call { return c.scanEach(dest, nil) }

// The SQL functions require a new snapshot for each statement, regardless of default_transaction_isolation.
var (
	beginCall  = call{sql: "BEGIN ISOLATION LEVEL READ COMMITTED"}
	commitCall = call{sql: "COMMIT"}
)

// execWrite runs calls in one durable transaction and one round trip. Its error wraps
// ErrMaybeStored unless the transaction is known not to have committed.
func (db *database) execWrite(ctx context.Context, pool *pgxpool.Pool, calls ...call) error {
	sent, err := sendCalls(ctx, pool, append(append([]call{beginCall, db.newCall("mark_write")}, calls...), commitCall))
	if sent {
		return wrapIfMaybeStored(err)
	}
	return err
}

// execRead runs calls in one round trip, without an explicit transaction.
func execRead(ctx context.Context, pool *pgxpool.Pool, calls ...call) error {
	_, err := sendCalls(ctx, pool, calls)
	return err
}

// minBytesPerSecond is the throughput that a call's timeout assumes.
const minBytesPerSecond = 4 << 20

func sendCalls(ctx context.Context, pool *pgxpool.Pool, calls []call) (sent bool, err error) {
	var batch pgx.Batch
	timeout := callTimeout
	for _, c := range calls {
		if queued := batch.Queue(c.sql, c.args...); c.scanRows != nil {
			queued.Query(c.scanRows)
		}
		timeout += time.Duration(c.bytes) * time.Second / minBytesPerSecond
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errUnresponsive)
	defer cancel()
	defer func() {
		if err != nil && errors.Is(context.Cause(ctx), errUnresponsive) {
			err = fmt.Errorf("%w: %w", errUnresponsive, err)
		}
	}()

	conn, err := pool.Acquire(ctx)
	if err != nil {
		return false, fmt.Errorf("no connection to PostgreSQL: %w", err)
	}
	defer conn.Release()
	if err := prepareCalls(ctx, conn.Conn(), calls); err != nil {
		return false, err
	}
	err = conn.SendBatch(ctx, &batch).Close()
	switch {
	case sqlState(err) == readOnlyTransaction: // after a failover, only a new connection can find the primary
		_ = conn.Conn().Close(ctx)
	case err != nil && !conn.Conn().IsClosed() && conn.Conn().PgConn().TxStatus() != 'I':
		_, _ = conn.Exec(ctx, "ROLLBACK") // failing that, the pool drops the connection
	}
	_, unsent := errors.AsType[pgx.ErrPreprocessingBatch](err)
	return !unsent, err
}
