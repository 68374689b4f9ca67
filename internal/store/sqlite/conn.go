package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const busyTimeoutPragma = "busy_timeout(10000)"

// A conn is a connection with a prepared statement cache. It uses the driver directly: the writer
// needs its file controls, and database/sql would fail a whole query for one corrupt value of the
// wrong type.
//
// Its methods take no context: each call is short, and a context costs a goroutine.
type conn struct {
	driver      driverConn
	statements  map[string]statement
	boundValues []driver.NamedValue
}

type driverConn interface {
	driver.Conn
	sqlite.FileControl
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// args are the values for a statement's parameters: int64, bool, string, []byte or nil.
type args = []any

func connect(dir, mode string, pragmas ...string) (*conn, error) {
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(filepath.Join(dir, databaseFileName)), "/"),
		RawQuery: url.Values{"mode": {mode}, "_pragma": pragmas}.Encode(),
	}
	c, err := new(sqlite.Driver).Open(name.String())
	if err != nil {
		return nil, addRescueHint(err)
	}
	return &conn{driver: c.(driverConn), statements: map[string]statement{}}, nil
}

func (c *conn) close() (err error) {
	for _, stmt := range c.statements {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, c.driver.Close())
}

// bindStatement returns the prepared statement for query, and stores values in c.boundValues.
func (c *conn) bindStatement(query string, values args) (statement, error) {
	stmt := c.statements[query]
	if stmt == nil {
		prepared, err := c.driver.Prepare(query)
		if err != nil {
			return nil, err
		}
		stmt = prepared.(statement)
		c.statements[query] = stmt
	}
	c.boundValues = c.boundValues[:0]
	for i, v := range values {
		c.boundValues = append(c.boundValues, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	return stmt, nil
}

func (c *conn) exec(query string, values ...any) error {
	stmt, err := c.bindStatement(query, values)
	if err == nil {
		_, err = stmt.ExecContext(context.Background(), c.boundValues)
		clear(c.boundValues) // so that the payloads can be garbage collected
	}
	return addRescueHint(err)
}

// A querier is a connection or a pool of them.
type querier interface {
	// forEachRow scans the rows of a query into dest, until next returns false.
	forEachRow(query string, values args, dest []any, next func() bool) error
}

func (c *conn) forEachRow(query string, values args, dest []any, next func() bool) error {
	stmt, err := c.bindStatement(query, values)
	if err != nil {
		return addRescueHint(err)
	}
	rows, err := stmt.QueryContext(context.Background(), c.boundValues)
	if err != nil {
		return addRescueHint(err)
	}
	row := make([]driver.Value, len(dest))
	for err = rows.Next(row); err == nil; err = rows.Next(row) {
		for i, value := range row {
			scanValue(dest[i], value)
		}
		if !next() {
			break
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return addRescueHint(errors.Join(err, rows.Close()))
}

// scanValue reads NULL, and a value of another type, as zero.
func scanValue(dest any, value driver.Value) {
	n, _ := value.(int64)
	switch dest := dest.(type) {
	case *int64:
		*dest = n
	case *int:
		*dest = int(n)
	case *bool:
		*dest = n != 0
	case *string:
		*dest, _ = value.(string)
	default:
		*dest.(*[]byte), _ = value.([]byte)
	}
}

// queryRow scans the queryRow row of a query into dest, if there is one.
func queryRow(db querier, query string, values args, dest ...any) (found bool, err error) {
	err = db.forEachRow(query, values, dest, func() bool {
		found = true
		return false
	})
	return found, err
}

// resultCode returns the extended result code in an error from SQLite, or 0.
func resultCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return 0
}

// primaryCode returns the primary result code in an error from SQLite, or 0.
func primaryCode(err error) int { return resultCode(err) & 0xff }

func isDiskFull(err error) bool {
	return primaryCode(err) == sqlite3.SQLITE_FULL || resultCode(err) == sqlite3.SQLITE_IOERR_SHMSIZE
}

// addRescueHint adds recovery advice to an SQLITE_CORRUPT error.
func addRescueHint(err error) error {
	if err != nil && primaryCode(err) == sqlite3.SQLITE_CORRUPT {
		return fmt.Errorf(`%w: stop the program, and see "later rescue"`, err)
	}
	return err
}
