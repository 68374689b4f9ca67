package later

import (
	"context"
	"time"

	"github.com/later-queue/later/internal/store"
)

// Stats is the size of a queue.
type Stats struct {
	Pending int   // jobs that have not completed, including running ones
	Dead    int   // dead, expired and skipped jobs
	Bytes   int64 // the size of both, as counted against [CapacityBytes]
}

// Stats returns the size of the queue. Its cost does not depend on that size.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	if q.err != nil {
		return Stats{}, q.err
	}
	usage, err := q.store.ReadUsage(ctx, q.name)
	return Stats(usage), q.wrapError(err)
}

// A State is the stage of a job's lifecycle.
type State string

// A job is pending until it completes in one of the other states.
const (
	Pending = State(store.Pending)
	Done    = State(store.Done)
	Dead    = State(store.Dead)    // by [Permanent] or [MaxAttempts]
	Expired = State(store.Expired) // by [TTL]
	Skipped = State(store.Skipped) // by an operator
)

// A Receipt is the state and history of a job.
type Receipt struct {
	ID       ID
	State    State
	Key      string
	Token    string
	Pushed   time.Time
	Ended    time.Time // zero while pending; for a purged job, when it was purged
	Attempts int
	Failures []Failure // the last three, oldest first; none once done or purged
}

// A Failure records one failed attempt.
type Failure struct {
	At    time.Time
	Error string // truncated to about 1 KiB
}

// Find returns the receipt of a job, which shows whether and when it completed.
// It fails with [ErrNotFound] for a job that the queue never had, or that
// completed more than [KeepReceipts] ago.
func (q *Queue[T]) Find(ctx context.Context, id ID) (Receipt, error) {
	parsed, err := parseID(id)
	return q.findReceipt(ctx, store.JobRef{ID: parsed}, err)
}

// FindToken is [Queue.Find] for the job that was pushed with [Once].
func (q *Queue[T]) FindToken(ctx context.Context, token string) (Receipt, error) {
	return q.findReceipt(ctx, store.JobRef{Token: token}, Once(token)(new(pushConfig)))
}

func (q *Queue[T]) findReceipt(ctx context.Context, ref store.JobRef, refErr error) (Receipt, error) {
	if q.err != nil {
		return Receipt{}, q.err
	}
	if refErr != nil {
		return Receipt{}, q.wrapError(refErr)
	}
	record, err := q.store.FindJob(ctx, q.name, ref)
	if err != nil {
		return Receipt{}, q.wrapError(err)
	}
	return newReceipt(&record), nil
}

func parseID(id ID) (store.ID, error) {
	parsed, ok := store.ParseID(string(id))
	if !ok {
		return parsed, invalidErrorf("%.40q is not a job ID, which has 32 hexadecimal digits", id)
	}
	return parsed, nil
}

func newReceipt(r *store.Record) Receipt {
	receipt := Receipt{
		ID: ID(r.ID.String()), State: State(r.State), Key: r.Key, Token: r.Token,
		Pushed: r.Pushed, Ended: r.CompletedAt, Attempts: r.Attempts,
	}
	for _, f := range r.Failures {
		receipt.Failures = append(receipt.Failures, Failure{f.At, f.Error})
	}
	return receipt
}
