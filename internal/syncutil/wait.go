// Package syncutil has the signals, sleeps, backoff and buffer pool that several packages share.
package syncutil

import (
	"context"
	"time"
)

// Notify sends on c without blocking. With a buffer of 1, signals coalesce until
// the next receive.
func Notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// IsClosed reports whether c is closed. Nothing may ever send on c.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Sleep waits for d, and reports whether it elapsed before ctx was done.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
