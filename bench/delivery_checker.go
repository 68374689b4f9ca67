package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// stallTimeout is how long a run may make no progress before it fails.
const stallTimeout = 30 * time.Second

// A deliveryChecker checks that jobs 0 to n-1 are each delivered once, intact, and in order within
// their key. No process crashes during a run, so a duplicate is an error too.
type deliveryChecker struct {
	payloads     payloads
	keyCount     int // job i has key i%keyCount; 0 disables the order check
	seen         []atomic.Bool
	missingCount atomic.Int64
	done         chan struct{} // closed after the last job or the first error
	closeDone    func()
	firstErr     atomic.Pointer[error]
}

func newDeliveryChecker(p payloads, jobs, keys int) *deliveryChecker {
	l := &deliveryChecker{payloads: p, keyCount: keys, seen: make([]atomic.Bool, jobs), done: make(chan struct{})}
	l.closeDone = sync.OnceFunc(func() { close(l.done) })
	l.missingCount.Store(int64(jobs))
	return l
}

// recordDelivery is the handler of most measures. It always returns nil, so that no job is retried.
func (c *deliveryChecker) recordDelivery(_ context.Context, payload []byte) error {
	if err := c.validateDelivery(payload); err != nil {
		c.recordError(err)
	} else if c.missingCount.Add(-1) == 0 {
		c.closeDone()
	}
	return nil
}

func (c *deliveryChecker) validateDelivery(payload []byte) error {
	job, intact := c.payloads.parseJobNumber(payload)
	switch {
	case !intact || job >= len(c.seen):
		return fmt.Errorf("a payload arrived that was never pushed: %.40q", payload)
	case c.keyCount > 0 && job >= c.keyCount && !c.seen[job-c.keyCount].Load():
		return fmt.Errorf("job %d was delivered before job %d, which has the same key", job, job-c.keyCount)
	case c.seen[job].Swap(true):
		return fmt.Errorf("job %d was handled twice", job)
	}
	return nil
}

func (c *deliveryChecker) recordError(err error) {
	c.firstErr.CompareAndSwap(nil, &err)
	c.closeDone()
}

// err returns the first recorded error.
func (c *deliveryChecker) err() error {
	if firstErr := c.firstErr.Load(); firstErr != nil {
		return *firstErr
	}
	return nil
}

// waitForDeliveries returns when every job has been delivered or an error is recorded. It fails if
// no job is delivered for timeout.
func (c *deliveryChecker) waitForDeliveries(timeout time.Duration) error {
	for {
		missing := c.missingCount.Load()
		if waitForEvent(timeout, c.done) {
			return c.err()
		}
		if c.missingCount.Load() == missing {
			return fmt.Errorf("%d of %d jobs were never handled", missing, len(c.seen))
		}
	}
}

// waitForCompletion waits until every job has been delivered and the store has recorded its completion.
func (c *deliveryChecker) waitForCompletion(ctx context.Context, q queue) error {
	if err := c.waitForDeliveries(stallTimeout); err != nil {
		return err
	}
	if err := waitUntilDrained(ctx, q); err != nil {
		return err
	}
	return c.err()
}

func waitUntilDrained(ctx context.Context, q queue) error {
	if f, ok := q.(flusher); ok {
		if err := f.Flush(ctx); err != nil {
			return err
		}
	}
	return waitForPendingCount(ctx, q, 0)
}

// waitForPendingCount waits until the store reports exactly expected pending jobs.
func waitForPendingCount(ctx context.Context, q queue, expected int) error {
	return retryUntilSuccess(ctx, func() error {
		pending, err := q.Pending(ctx)
		if err == nil && pending != expected {
			return fmt.Errorf("the store has %d pending jobs, expected %d", pending, expected)
		}
		return err
	})
}
