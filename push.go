package later

import (
	"context"
	"fmt"

	"github.com/later-queue/later/internal/store"
)

// An ID identifies a job. It is unique across all stores and restored backups,
// so a receiver can use it to deduplicate.
type ID string

// Push stores a job, and returns once it is stored. It does not wait for the
// handler or for free capacity. The context applies to the push only, not to the
// job.
func (q *Queue[T]) Push(ctx context.Context, value T, opts ...PushOption) (ID, error) {
	pushes := make([]store.Push, 1)
	if err := q.preparePush(&pushes[0], value, opts); err != nil {
		return "", q.emitRefusal(err)
	}
	if err := q.appendJobs(ctx, pushes); err != nil {
		return "", q.emitRefusal(err)
	}
	return ID(pushes[0].ID.String()), nil
}

// PushMany stores a job for each value, in order and atomically. The options
// apply to each, so [Once] needs [Queue.PushEach].
func (q *Queue[T]) PushMany(ctx context.Context, values []T, opts ...PushOption) ([]ID, error) {
	return q.pushBatch(ctx, len(values), func(i int, p *store.Push) error {
		err := q.preparePush(p, values[i], opts)
		if err == nil && p.Token != "" && len(values) > 1 {
			return q.wrapError(invalidErrorf("Once would keep one of these %d jobs: give each its own token with PushEach", len(values)))
		}
		return err
	})
}

// An Item is a value and the options to push it with.
type Item[T any] struct {
	Value   T
	Options []PushOption
}

// PushEach is [Queue.PushMany] with options for each job.
func (q *Queue[T]) PushEach(ctx context.Context, items []Item[T]) ([]ID, error) {
	return q.pushBatch(ctx, len(items), func(i int, p *store.Push) error {
		return q.preparePush(p, items[i].Value, items[i].Options)
	})
}

func (q *Queue[T]) pushBatch(ctx context.Context, jobCount int, prepare func(int, *store.Push) error) (_ []ID, err error) {
	if jobCount == 0 {
		return nil, q.err
	}
	defer func() { err = q.emitRefusal(err) }()
	if jobCount > q.limits.Pending {
		return nil, q.wrapError(fmt.Errorf("%w: %d jobs are more than its capacity of %d", ErrFull, jobCount, q.limits.Pending))
	}
	pushes := make([]store.Push, jobCount)
	for i := range pushes {
		if err := prepare(i, &pushes[i]); err != nil {
			return nil, fmt.Errorf("job %d of %d: %w", i+1, jobCount, err)
		}
	}
	if err := q.appendJobs(ctx, pushes); err != nil {
		return nil, err
	}
	ids := make([]ID, jobCount)
	for i := range pushes {
		ids[i] = ID(pushes[i].ID.String())
	}
	return ids, nil
}

// preparePush validates opts, and encodes them and value into p.
func (q *Queue[T]) preparePush(p *store.Push, value T, opts []PushOption) error {
	if q.err != nil {
		return q.err
	}
	if err := applyOptions((*pushConfig)(p), opts); err != nil {
		return q.wrapError(err)
	}
	if p.TTL > 0 && p.TTL <= p.Delay {
		return q.wrapError(invalidErrorf("the job would expire (TTL %v) before it is due (delay %v)", p.TTL, p.Delay))
	}
	if err := q.codec.Encode(value, &p.Job); err != nil {
		return q.wrapError(invalidErrorf("cannot encode the payload: %w", err))
	}
	if len(p.Payload) > q.maxJobSize {
		return q.wrapError(fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, len(p.Payload), q.maxJobSize))
	}
	return nil
}

func (q *Queue[T]) appendJobs(ctx context.Context, pushes []store.Push) error {
	now := q.box.wallClock().Round(0) // wall time only, as any store would return it
	for i := range pushes {
		pushes[i].Pushed = now
	}
	endTrace := q.startPushTrace(ctx, pushes)
	started := q.box.startTimer()
	err := q.wrapError(q.storeJobs(ctx, pushes))
	endTrace(err)
	if err == nil {
		q.emitPushEvents(pushes, started)
	}
	return err
}

// storeJobs appends pushes to the store, unless the box is closing.
func (q *Queue[T]) storeJobs(ctx context.Context, pushes []store.Push) error {
	if err := q.box.engine.BeginPush(ctx); err != nil {
		return err
	}
	defer q.box.engine.EndPush()
	return q.store.AppendJobs(ctx, q.name, q.limits, pushes)
}
