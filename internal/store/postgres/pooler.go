package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// isDirect reports whether conn has a dedicated server process. A pooler reports synthetic
// process IDs to its clients, and keeps no session state for them.
func isDirect(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var backend uint32
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend)
	return backend == conn.PgConn().PID(), err
}

const preparesKey = "later.prepares"

// prepareIfDirect marks a new connection for [prepare].
func prepareIfDirect(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	direct, err := isDirect(ctx, conn)
	conn.PgConn().CustomData()[preparesKey] = direct
	return err
}

// prepareCalls prepares the statements of calls, if [prepareIfDirect] marked conn.
func prepareCalls(ctx context.Context, conn *pgx.Conn, calls []call) error {
	if marked, _ := conn.PgConn().CustomData()[preparesKey].(bool); !marked {
		return nil
	}
	for _, c := range calls {
		if _, err := conn.Prepare(ctx, c.sql, c.sql); err != nil {
			return err
		}
	}
	return nil
}
