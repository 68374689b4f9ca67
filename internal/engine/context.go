package engine

import (
	"context"
	"sync"
	"time"
)

type attemptKey struct{}

// AttemptFromContext returns the attempt that a handler's context belongs to.
func AttemptFromContext(ctx context.Context) (_ AttemptInfo, ok bool) {
	a, ok := ctx.Value(attemptKey{}).(*attempt)
	if !ok {
		return AttemptInfo{}, false
	}
	return a.buildInfo(), true
}

// A handlerContext is the [context.Context] of an attempt.
type handlerContext attempt

// A lazyTimeout is a context with a deadline that is created on first use,
// because creating it costs more than all the rest of starting a job.
type lazyTimeout struct {
	mu        sync.Mutex
	ctx       context.Context
	cancel    context.CancelFunc
	cancelled bool // the handler has returned
}

func (c *handlerContext) getTimeoutContext() context.Context {
	t, r := &c.timeout, c.shard.queue
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx == nil {
		elapsed := time.Since(r.startedAt) - c.startedAt
		t.ctx, t.cancel = context.WithTimeout(c.shard.attemptsCtx, r.Policy.Timeout-elapsed)
		if t.cancelled {
			t.cancel()
		}
	}
	return t.ctx
}

func (t *lazyTimeout) cancelContext() {
	t.mu.Lock()
	t.cancelled = true
	cancel := t.cancel
	t.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

func (c *handlerContext) Deadline() (time.Time, bool) { return c.getTimeoutContext().Deadline() }

func (c *handlerContext) Done() <-chan struct{} { return c.getTimeoutContext().Done() }

func (c *handlerContext) Err() error {
	c.shard.checkLease()
	return c.getTimeoutContext().Err()
}

func (c *handlerContext) Value(key any) any {
	if key == (attemptKey{}) {
		return (*attempt)(c)
	}
	return c.getTimeoutContext().Value(key)
}
