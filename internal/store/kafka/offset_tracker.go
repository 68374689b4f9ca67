package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// An offsetTracker publishes a consumer's position in a partition to the goroutines that wait for it.
type offsetTracker struct {
	mu      sync.Mutex
	next    int64 // the next offset to consume, or offsetNotReady
	err     error // why the consumer cannot advance
	changed chan struct{}
}

const offsetNotReady = -1

var errConsumerStalled = fmt.Errorf("no records received from Kafka for %v: %w", callTimeout, context.DeadlineExceeded)

func newOffsetTracker() *offsetTracker {
	return &offsetTracker{next: offsetNotReady, changed: make(chan struct{})}
}

func (t *offsetTracker) update(next int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.changed)
	t.next, t.err, t.changed = next, err, make(chan struct{})
}

// waitForOffset waits until all records before offset are consumed. It fails if the consumer reports an error,
// or makes no update for callTimeout.
func (t *offsetTracker) waitForOffset(ctx context.Context, offset int64) error {
	for {
		t.mu.Lock()
		next, err, changed := t.next, t.err, t.changed
		t.mu.Unlock()
		if next >= offset {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(callTimeout):
			return errConsumerStalled
		case <-ctx.Done():
			return fmt.Errorf("%w while reading from Kafka", ctx.Err())
		}
	}
}
