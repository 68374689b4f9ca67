// Package engine runs the scheduler against a store. It has the goroutines,
// timers and store calls, and none of the scheduling rules.
//
// A queueRunner handles one queue, and its mutex guards that queue's scheduler.
// A shardRunner makes the store calls of one shard. Worker goroutines run the
// attempts. Each of them changes the scheduler through [queueRunner.update].
package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// An Engine runs the queues of one box, and stops them together.
type Engine struct {
	mu            sync.Mutex
	runners       []*queueRunner // not modified once draining is set
	draining      bool
	stopped       bool
	activePushes  int
	drainedPushes int // pushes that ended during the drain

	permits *semaphore.Weighted // for crash isolation, across all queues

	drainProgress signal        // a condition that the drain waits for may have changed
	shutdownDone  chan struct{} // closed when Shutdown returns
}

// New returns an engine with no queues.
func New() *Engine {
	return &Engine{permits: semaphore.NewWeighted(exclusivePermitWeight), drainProgress: newSignal(), shutdownDone: make(chan struct{})}
}

// StartQueue starts handling a queue. The returned function stops that queue
// alone: no further job starts, and running jobs have until its context ends.
func (e *Engine) StartQueue(config Config) (stop func(context.Context) error, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.draining {
		return nil, store.ErrClosed
	}
	r := newQueueRunner(context.Background(), e, config)
	r.goroutines.Go(r.joinQueue)
	r.goroutines.Go(r.deleteExpiredReceipts)
	e.runners = append(e.runners, r)
	return func(ctx context.Context) error { return e.stopQueue(ctx, r) }, nil
}

func (e *Engine) stopQueue(ctx context.Context, r *queueRunner) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.storeCtx, cancel)() // Shutdown has stopped the queue first

	for _, s := range r.stopScheduling() {
		s.waitForAttempts(ctx.Done())
	}
	err := r.stopOnce()

	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.draining { // Shutdown reads runners without the lock
		e.runners = slices.DeleteFunc(e.runners, func(other *queueRunner) bool { return other == r })
	}
	e.drainProgress.notify()
	return err
}

// BeginPush registers a push, so that a drain waits for its jobs. Unless it
// fails, the caller must call [Engine.EndPush]. During a drain it fails with
// [store.ErrClosed], except for the context of one of the engine's handlers,
// which could not finish otherwise.
func (e *Engine) BeginPush(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped || e.draining && !e.isHandlerContext(ctx) {
		return store.ErrClosed
	}
	e.activePushes++
	return nil
}

// EndPush ends a push that [Engine.BeginPush] registered.
func (e *Engine) EndPush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.activePushes--
	if e.draining {
		e.drainedPushes++
		e.drainProgress.notify()
	}
}

func (e *Engine) isHandlerContext(ctx context.Context) bool {
	a, ok := ctx.Value(attemptKey{}).(*attempt)
	return ok && a.shard.queue.engine == e
}

// Shutdown refuses pushes and drains until ctx ends. It then cancels the
// remaining handlers, commits the known outcomes, and releases every shard.
//
// The drain runs every job that is ready, and waits for those that fall due
// within retryHorizon of the last completion. For a volatile queue, whose jobs
// would be lost, it waits for all that can run before ctx ends.
func (e *Engine) Shutdown(ctx context.Context, retryHorizon time.Duration) error {
	defer close(e.shutdownDone)
	e.mu.Lock()
	e.draining = true
	e.mu.Unlock()

	for _, r := range e.runners {
		r.beginDrain(ctx, retryHorizon)
	}
	e.waitUntilDrained(ctx)

	e.mu.Lock()
	e.stopped = true
	e.mu.Unlock()

	errs := make([]error, len(e.runners))
	var wg sync.WaitGroup
	for i, r := range e.runners {
		wg.Go(func() { errs[i] = r.stopOnce() })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (e *Engine) waitUntilDrained(ctx context.Context) {
	polledAfter := -1
	for {
		active, ended := e.countPushes()
		if ended != polledAfter {
			// The store's notification of a push may not have arrived yet.
			polledAfter = ended
			for _, r := range e.runners {
				r.requestInboxPolls()
			}
		}
		drained := active == 0
		for _, r := range e.runners {
			drained = drained && r.isDrained()
		}
		// A handler of one queue may have pushed to another that was checked before it.
		if active, ended = e.countPushes(); drained && active == 0 && ended == polledAfter {
			return
		}
		select {
		case <-e.drainProgress:
		case <-ctx.Done():
			return
		}
	}
}

func (e *Engine) countPushes() (active, ended int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.activePushes, e.drainedPushes
}

// A signal wakes one goroutine. Notifications that it has not received are merged.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() { syncutil.Notify(s) }
