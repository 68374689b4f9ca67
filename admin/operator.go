// Package admin lets people and programs see why a queue is stuck, and fix it.
//
// [New] returns the admin layer of a box, on any store. [Handler] serves it as
// an API and a dashboard, and the commands of "later" are built on it too.
package admin

import (
	"context"
	"errors"
)

// An Operator inspects and controls queues, in this process ([New]) or over the HTTP API.
//
// Besides the errors of this package its methods return [later.ErrInvalid] for
// a malformed argument, and [later.ErrNotFound] for an unknown job.
type Operator interface {
	// Status returns the status of every queue. Its cost does not depend on the job count.
	Status(ctx context.Context) (Status, error)

	// Why explains what blocks a queue or, if key is not empty, that key.
	Why(ctx context.Context, queue, key string) (Explanation, error)

	// Jobs returns a page of a queue's jobs.
	Jobs(ctx context.Context, queue string, filter Filter) (Page, error)

	// Show returns a job of any queue, with its payload.
	Show(ctx context.Context, id string) (Job, error)

	// FindToken returns the job that was pushed with a token.
	FindToken(ctx context.Context, queue, token string) (Job, error)

	// Retry attempts a pending job now, or replays one from the dead-letter queue.
	Retry(ctx context.Context, id string) (Result, error)

	// Skip moves a pending job to the dead-letter queue, which unblocks its key.
	Skip(ctx context.Context, id string) (Result, error)

	// Replay makes jobs in the dead-letter queue pending again, and Purge deletes
	// them. Each takes up to MaxLimit IDs, and ignores those of other jobs.
	Replay(ctx context.Context, queue string, ids []string) (Resolved, error)
	Purge(ctx context.Context, queue string, ids []string) (Resolved, error)

	// Pause prevents a queue's jobs from starting, in every process and across
	// restarts, until Resume. Pushes are still accepted.
	Pause(ctx context.Context, queue string) (Queue, error)
	Resume(ctx context.Context, queue string) (Queue, error)

	// Push stores jobs in order, all or none, within the queue's stored limits.
	// It fails as [later.Queue.PushEach] does.
	Push(ctx context.Context, queue string, batch Batch) (Pushed, error)
}

// Errors that an [Operator] wraps.
var (
	ErrNoQueue = errors.New("no such queue")
	ErrState   = errors.New("the job's state does not allow that")
)
