package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later/internal/store"
)

const (
	minServerVersion = 14_0000
	openTimeout      = time.Minute // does not apply to an upgrade
)

// The schema's name is the prefix of notification channel names, which are limited to 63 bytes.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

func checkSchemaName(schema string) error {
	if !schemaName.MatchString(schema) {
		return errors.New("the schema's name must be up to 40 small letters, digits and underscores")
	}
	return nil
}

// migrate creates or upgrades the schema, and checks that it can be used. With
// mustExist, a missing schema is ErrNoStore. It runs in one transaction, so an error changes nothing.
func (db *database) migrate(ctx context.Context, migrations migrationList, mustExist bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(openTimeout, func() { cancel(errUnresponsive) })
	defer timeout.Stop()
	err := pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := checkServer(ctx, tx); err != nil {
			return err
		}
		version, err := db.readVersion(ctx, tx)
		if err != nil {
			return err
		}
		if version == 0 && mustExist {
			return fmt.Errorf("%w in the schema %s of the database %q", store.ErrNoStore, db.schema, tx.Conn().Config().Database)
		}
		if version < len(migrations) { // otherwise no DDL privilege is needed
			if version > 0 {
				timeout.Stop() // an upgrade, here or in another process, takes time in proportion to the data
			}
			if err := db.applyMigrations(ctx, tx, migrations, version); err != nil {
				return err
			}
			timeout.Reset(openTimeout)
			if version, err = db.readVersion(ctx, tx); err != nil { // a newer build may have upgraded it first
				return err
			}
		}
		if err := store.CheckFormatVersion(version, len(migrations)); err != nil {
			return fmt.Errorf("the schema %s %w", db.schema, err)
		}
		return db.checkPrivileges(ctx, tx)
	})
	if err != nil && errors.Is(context.Cause(ctx), errUnresponsive) {
		return fmt.Errorf("%w: %w", errUnresponsive, err)
	}
	return err
}

func checkServer(ctx context.Context, tx pgx.Tx) error {
	var version int
	var replica, cannotWrite bool
	var encoding string
	err := tx.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, pg_is_in_recovery(),
		current_setting('transaction_read_only')::bool, current_setting('server_encoding')`).Scan(&version, &replica, &cannotWrite, &encoding)
	switch {
	case err != nil:
		return err
	case version < minServerVersion:
		return fmt.Errorf("the server has version %d, and Later needs 14 or later", version/1_0000)
	case replica:
		return errors.New("the server is a read-only replica: connect to the primary")
	case cannotWrite:
		return errors.New("the connection is read-only (default_transaction_read_only)")
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return fmt.Errorf("the database's encoding is %s, which cannot hold every key: use UTF8", encoding)
	}
	return nil
}

// readVersion returns the schema's format version, or 0 if it has none.
func (db *database) readVersion(ctx context.Context, tx pgx.Tx) (version int, err error) {
	var hasFormatTable bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'format')`, db.schema).Scan(&hasFormatTable)
	if err != nil || !hasFormatTable {
		return 0, err
	}
	if err := tx.QueryRow(ctx, fmt.Sprintf(`SELECT version FROM %q.format`, db.schema)).Scan(&version); err != nil {
		return 0, fmt.Errorf("cannot read the version of the schema %s: %w", db.schema, err)
	}
	return version, nil
}

// applyMigrations brings the schema from version to that of the last migration.
func (db *database) applyMigrations(ctx context.Context, tx pgx.Tx, migrations migrationList, version int) error {
	// The timeout releases the script's locks if this process stalls before it commits.
	script := "SET LOCAL idle_in_transaction_session_timeout = '10s';\n" + migrations.buildScript(db.schema)
	_, err := tx.Conn().PgConn().Exec(ctx, script).ReadAll()
	var advice string
	switch {
	case err == nil:
		return nil
	case version == 0:
		return fmt.Errorf(`cannot make the schema %s ("later schema" prints its SQL): %w`, db.schema, err)
	case sqlState(err) == insufficientPrivilege:
		advice = ` (run "later schema", and apply its SQL as the schema's owner)`
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		advice = ` before the context's deadline (open it once without a deadline, or apply the SQL of "later schema")`
	}
	return fmt.Errorf("cannot upgrade the schema %s from format version %d to %d%s: %w", db.schema, version, len(migrations), advice, err)
}

func (db *database) checkPrivileges(ctx context.Context, tx pgx.Tx) error {
	var missing *string
	err := tx.QueryRow(ctx, `SELECT min(missing) FROM (
		SELECT privilege || ' on table ' || relname FROM pg_class, unnest('{SELECT, INSERT, UPDATE, DELETE}'::text[]) AS privilege
		WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) AND relkind = 'r' AND NOT has_table_privilege(oid, privilege)
		UNION ALL
		SELECT 'EXECUTE on function ' || proname FROM pg_proc
		WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) AND NOT has_function_privilege(oid, 'EXECUTE')
	) AS rights (missing)`, db.schema).Scan(&missing)
	if err == nil && missing != nil {
		err = fmt.Errorf("permission denied: the user lacks %s in the schema %s", *missing, db.schema)
	}
	return err
}
