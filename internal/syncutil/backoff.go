package syncutil

import (
	"context"
	"time"
)

// A Backoff yields delays that double from Initial up to Max.
type Backoff struct {
	Initial, Max time.Duration

	previous time.Duration
}

// NextDelay returns the next delay.
func (b *Backoff) NextDelay() time.Duration {
	b.previous = min(max(b.Initial, 2*b.previous), b.Max)
	return b.previous
}

// Sleep waits for the next delay, and reports whether it passed before ctx ended.
func (b *Backoff) Sleep(ctx context.Context) bool { return Sleep(ctx, b.NextDelay()) }

// Reset makes the next delay Initial again.
func (b *Backoff) Reset() { b.previous = 0 }
