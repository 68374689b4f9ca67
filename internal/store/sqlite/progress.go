package sqlite

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"time"
)

// queryRowWithProgress is [queryRow] for a long-running statement. It calls onProgress every
// pollInterval, and ctx interrupts it.
func (c *conn) queryRowWithProgress(ctx context.Context, onProgress func(), query string, values args, dest ...any) error {
	done := make(chan error)
	go func() { done <- c.queryRowContext(ctx, query, values, dest) }()
	for {
		select {
		case err := <-done:
			return cmp.Or(ctx.Err(), addRescueHint(err))
		case <-time.After(pollInterval):
			onProgress()
		}
	}
}

// queryRowContext scans the first row into dest. The driver honors ctx only until that row.
func (c *conn) queryRowContext(ctx context.Context, query string, values args, dest []any) error {
	stmt, err := c.bindStatement(query, values)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(ctx, c.boundValues)
	if err != nil {
		return err
	}
	row := make([]driver.Value, len(dest))
	if err = rows.Next(row); errors.Is(err, io.EOF) {
		err = nil
	}
	for i, value := range row {
		scanValue(dest[i], value)
	}
	return errors.Join(err, rows.Close())
}
