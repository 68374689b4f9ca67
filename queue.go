package later

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/later-queue/later/internal/codec"
	"github.com/later-queue/later/internal/engine"
	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// A Queue holds jobs whose payload is a T. It is safe for concurrent use.
type Queue[T any] struct {
	queueConfig
	box   *Box
	name  string
	store store.Store
	codec codec.Codec[T]
	err   error

	stopHandler func(context.Context) error // nil unless it has had a handler
	stopOnce    sync.Once
	stopErr     error
}

// Handle returns the named queue, and starts running its jobs, beginning with
// those already stored. A job is done when handler returns nil. After an error
// or a panic it is retried, so handler must tolerate repeated calls for a job.
//
// A box has one handler for each name. If name or an option is invalid, no job
// runs: the error is logged, and returned by [Queue.Err] and by every other
// method.
func Handle[T any](box *Box, name string, handler func(context.Context, T) error, opts ...QueueOption) *Queue[T] {
	return newQueue(box, box.store, name, codec.ForType[T](), opts).withHandler(handler).logIfInvalid()
}

// Producer returns the named queue without handling it. Its jobs stay pending
// until some process handles the queue.
func Producer[T any](box *Box, name string, opts ...QueueOption) *Queue[T] {
	return newQueue(box, box.store, name, codec.ForType[T](), opts).logIfInvalid()
}

// Actions returns an [Ordered] queue of plain functions. Each runs as soon as
// the previous one is done, and is retried until it returns nil.
//
// A function cannot be serialized, so in every kind of box these jobs are in
// memory only. [Box.Close] reports how many were unfinished.
func Actions(box *Box, name string, opts ...QueueOption) *Queue[func(context.Context) error] {
	call := func(ctx context.Context, action func(context.Context) error) error { return action(ctx) }
	return newQueue(box, box.memory, name, codec.Actions, append([]QueueOption{Ordered()}, opts...)).withHandler(call).logIfInvalid()
}

func newQueue[T any](box *Box, s store.Store, name string, c codec.Codec[T], opts []QueueOption) *Queue[T] {
	q := &Queue[T]{box: box, name: name, store: s, codec: c}
	q.queueConfig = defaultQueueConfig(q.isVolatile())
	q.format = c.Format
	q.err = q.wrapError(cmp.Or(box.err, validateQueueName(name), applyOptions(&q.queueConfig, opts)))
	if q.err == nil && c.Err != nil {
		q.err = q.wrapError(invalidErrorf("%w", c.Err))
	}
	return q
}

func (q *Queue[T]) isVolatile() bool { return q.store == q.box.memory }

func (q *Queue[T]) withHandler(handler func(context.Context, T) error) *Queue[T] {
	if q.err == nil {
		q.err = q.wrapError(q.startHandler(handler))
	}
	return q
}

func (q *Queue[T]) startHandler(handler func(context.Context, T) error) (err error) {
	if handler == nil {
		return invalidErrorf("the handler is nil")
	}
	if err := q.box.reserveHandlerName(q.name); err != nil {
		return err
	}
	q.stopHandler, err = q.box.engine.StartQueue(engine.Config{
		Name:         q.name,
		Store:        q.store,
		Volatile:     q.isVolatile(),
		Policy:       q.policy,
		Profile:      q.buildProfile(),
		KeepReceipts: q.keepReceipts,
		Log:          q.box.log,
		WallClock:    q.box.wallClock,
		Observer:     q.box.newQueueObserver(q.name),
		Handle: func(ctx context.Context, job *store.Job) scheduler.Outcome {
			value, err := q.codec.Decode(job)
			if err != nil {
				return scheduler.Outcome{Kind: scheduler.Unreadable, Error: err.Error()}
			}
			if q.box.middleware == nil {
				return q.box.classifyError(handler(ctx, value))
			}
			return q.box.classifyError(q.box.middleware(ctx, func(ctx context.Context) error { return handler(ctx, value) }))
		},
	})
	return err
}

// Stop stops handling the queue, which then behaves like one from [Producer]. No
// further job starts. Running jobs may finish until ctx is done, and are then
// canceled without counting the attempt. Pushes are accepted throughout.
//
// When Stop returns, [Handle] can use the name again, with another handler or
// other options, and each key resumes at its next job. If a handler ignores its
// context, Stop returns an error, and the next handler gets no jobs until the
// old one returns.
//
// Further calls wait for the first, and return its result. A handler that stops
// its own queue must do so in another goroutine.
func (q *Queue[T]) Stop(ctx context.Context) error {
	q.stopOnce.Do(func() {
		if q.stopHandler != nil {
			q.stopErr = q.stopHandler(ctx)
			q.box.releaseHandlerName(q.name)
		}
	})
	return q.stopErr
}

// logIfInvalid logs q.err, so that an invalid queue is noticed even if nothing
// pushes to it.
func (q *Queue[T]) logIfInvalid() *Queue[T] {
	if q.err != nil {
		q.box.log.Error("queue cannot be used", "error", q.err.Error())
	}
	return q
}

// Name returns the queue's name.
func (q *Queue[T]) Name() string { return q.name }

// Err returns why the queue cannot be used, or nil.
func (q *Queue[T]) Err() error { return q.err }

func (q *Queue[T]) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue %.*q: %w", maxNameBytes, q.name, err)
}
