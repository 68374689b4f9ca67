package sqlite

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/puddle/v2"

	"github.com/later-queue/later/internal/store"
)

const maxReaders = 4

// A pool holds the connections for reading, each opened when it is first needed.
type pool struct {
	connections *puddle.Pool[*conn]

	mu       sync.Mutex // puddle closes connections concurrently
	closeErr error
}

func newPool(dir string) *pool {
	return newPoolWithSize(maxReaders, func(context.Context) (*conn, error) {
		return connect(dir, "rw", "query_only(1)", busyTimeoutPragma)
	})
}

// newPoolWithSize returns a pool of up to size connections. size must be positive.
func newPoolWithSize(size int32, open puddle.Constructor[*conn]) *pool {
	p := new(pool)
	p.connections, _ = puddle.NewPool(&puddle.Config[*conn]{MaxSize: size, Constructor: open, Destructor: p.closeConnection})
	return p
}

func (p *pool) forEachRow(query string, values args, dest []any, next func() bool) error {
	connection, err := p.connections.Acquire(context.Background())
	if errors.Is(err, puddle.ErrClosedPool) {
		return store.ErrClosed
	}
	if err != nil {
		return err
	}
	defer connection.Release()
	return connection.Value().forEachRow(query, values, dest, next)
}

func (p *pool) closeConnection(c *conn) {
	err := c.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeErr = errors.Join(p.closeErr, err)
}

// close waits for the reads in progress, and for every connection to close.
func (p *pool) close() error {
	p.connections.Close()
	return p.closeErr
}
