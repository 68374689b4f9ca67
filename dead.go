package later

import (
	"context"
	"iter"
	"slices"

	"github.com/later-queue/later/internal/store"
)

// deadLetterPageBudget bounds the memory of each page of dead jobs, and how long
// reading or resolving it blocks other work.
var deadLetterPageBudget = store.Budget{Jobs: 256, Bytes: 4 << 20}

// A DeadJob is a job that is dead, expired or skipped.
type DeadJob[T any] struct {
	Receipt
	Target string
	Value  T

	// Unreadable is the reason why Value is not set, if the payload does not decode.
	Unreadable error
}

// Dead iterates over the dead-letter queue: the dead, expired and skipped jobs,
// in push order. It is safe to replay or purge them during the iteration.
func (q *Queue[T]) Dead(ctx context.Context) iter.Seq2[DeadJob[T], error] {
	return func(yield func(DeadJob[T], error) bool) {
		for page, err := range q.listDeadLetterPages(ctx) {
			if err != nil {
				yield(DeadJob[T]{}, err)
				return
			}
			for i := range page {
				r := &page[i]
				job := DeadJob[T]{Receipt: newReceipt(r), Target: r.Target, Unreadable: store.ErrDamaged}
				if !r.Damaged {
					job.Value, job.Unreadable = q.codec.Decode(&r.Job)
				}
				if !yield(job, nil) {
					return
				}
			}
		}
	}
}

func (q *Queue[T]) listDeadLetterPages(ctx context.Context) iter.Seq2[[]store.Record, error] {
	return func(yield func([]store.Record, error) bool) {
		query := store.Query{Set: store.DeadJobs, Budget: deadLetterPageBudget, WithPayloads: true}
		for err := q.err; ; err = q.wrapError(ctx.Err()) {
			var page []store.Record
			if err == nil {
				page, err = q.store.ListJobs(ctx, q.name, query)
				err = q.wrapError(err)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if len(page) == 0 || !yield(page, nil) {
				return
			}
			query.After = page[len(page)-1].Cursor
		}
	}
}

// Replay makes jobs of [Queue.Dead] pending again, with the same IDs, a reset
// attempt count and no [TTL]. Each is ordered after the pending jobs of its key.
// It returns how many of ids were in the dead-letter queue.
func (q *Queue[T]) Replay(ctx context.Context, ids ...ID) (int, error) {
	return q.resolveDeadLettersByID(ctx, true, ids)
}

// Purge deletes jobs of [Queue.Dead], and keeps their receipts. It returns how
// many of ids were in the dead-letter queue.
func (q *Queue[T]) Purge(ctx context.Context, ids ...ID) (int, error) {
	return q.resolveDeadLettersByID(ctx, false, ids)
}

// ReplayAll replays every dead and expired job, in push order. It does not
// replay the jobs that an operator skipped.
func (q *Queue[T]) ReplayAll(ctx context.Context) (int, error) {
	return q.resolveAllDeadLetters(ctx, true)
}

// PurgeAll purges every job of [Queue.Dead].
func (q *Queue[T]) PurgeAll(ctx context.Context) (int, error) {
	return q.resolveAllDeadLetters(ctx, false)
}

func (q *Queue[T]) resolveDeadLettersByID(ctx context.Context, replay bool, ids []ID) (total int, err error) {
	if q.err != nil {
		return 0, q.err
	}
	parsed := make([]store.ID, len(ids))
	for i, id := range ids {
		if parsed[i], err = parseID(id); err != nil {
			return 0, q.wrapError(err)
		}
	}
	for chunk := range slices.Chunk(parsed, deadLetterPageBudget.Jobs) {
		if err := q.resolveDeadLetterBatch(ctx, replay, chunk, &total); err != nil {
			return total, err
		}
	}
	return total, nil
}

func (q *Queue[T]) resolveAllDeadLetters(ctx context.Context, replay bool) (total int, err error) {
	for page, err := range q.listDeadLetterPages(ctx) {
		if err != nil {
			return total, err
		}
		var ids []store.ID
		for i := range page {
			if !replay || page[i].State != store.Skipped {
				ids = append(ids, page[i].ID)
			}
		}
		if err := q.resolveDeadLetterBatch(ctx, replay, ids, &total); err != nil {
			return total, err
		}
	}
	return total, nil
}

func (q *Queue[T]) resolveDeadLetterBatch(ctx context.Context, replay bool, ids []store.ID, total *int) error {
	if err := q.box.engine.BeginPush(ctx); err != nil {
		return q.wrapError(err)
	}
	defer q.box.engine.EndPush()
	n, err := q.store.ResolveDeadLetters(ctx, q.name, store.Resolution{Replay: replay, Now: q.box.wallClock()}, ids)
	*total += n
	return q.wrapError(err)
}
