// Package store is the contract between Later and the storage of its jobs.
//
// A store provides persistence and ownership. It knows nothing of retries, circuit
// breakers or which job runs next: package scheduler has those rules. A queue is split
// into shards, and all jobs of a key belong to one shard.
//
// # Inbox
//
// A shard's inbox is the sequence of its jobs that are neither parked nor completed,
// ordered by [Seq]. Any process may append to it. One owner at a time reads it in order,
// and commits the outcome of each job: a [Completion] or a [Park]. Starting a job writes
// nothing, so the next owner receives every job whose outcome was not committed.
//
// # Key queues and indexes
//
// A parked job has left the inbox to wait, and is found again through a key queue, an index, or both.
//
// A key queue is the FIFO of the parked jobs of one key. Only its head may run. When the
// head completes, the store puts the next job in [DueIndex].
//
// An index is a named set of parked jobs, sorted by due time. A job is in at most one.
// Normally the head of a key queue is in an index, and the rest are not.
//
// # Fencing
//
// Fencing keeps a former owner from changing a shard. A distributed store gives each
// [ShardAssignment] a fencing token that is greater than all earlier ones, and rejects a
// commit under an older token with [ErrLost]. [Shard.LeaseLost] tells the owner to stop
// before that happens. An embedded store needs no token, because an owner holds its lock
// until it releases the shard or exits.
//
// Package storetest checks a store against this contract.
package store

import (
	"context"
	"errors"
	"time"
)

// A Store holds the jobs of any number of queues, which are created on first use. Its
// methods are safe for concurrent use.
type Store interface {
	// AppendJobs atomically adds pushes to the queue's inbox, in order, and sets each one's ID
	// and Result according to [AdmitPushes]. When it returns nil the jobs are as durable as
	// the store can make them. After an error nothing was stored, unless the error wraps
	// [ErrMaybeStored]. The store retains the payloads; the caller must not change them.
	AppendJobs(ctx context.Context, queue string, limits Limits, pushes []Push) error

	// JoinQueue requests a share of the queue's shards. Those without an owner are in the
	// channel when it returns, and others follow as they are released. When ctx ends the
	// channel is closed, and the caller still owns its shards. It must release each, and is
	// not assigned the same shard again before that.
	JoinQueue(ctx context.Context, queue string, options JoinOptions) (<-chan ShardAssignment, error)

	// ReadUsage returns the queue's usage, in a time that does not depend on its size.
	ReadUsage(ctx context.Context, queue string) (Usage, error)

	// ListQueues describes each queue that was ever appended to or joined, sorted by name. Its
	// time does not depend on the queues' sizes.
	ListQueues(ctx context.Context) ([]Overview, error)

	// FindJob returns a job or its receipt, or [ErrNotFound].
	FindJob(ctx context.Context, queue string, ref JobRef) (Record, error)

	// ListJobs returns a page of records, in a time that depends on the page only.
	ListJobs(ctx context.Context, queue string, query Query) ([]Record, error)

	// SubmitCommand stores command durably, and notifies the queue's owners with
	// [CommandsChanged]. It returns the error of [ValidateCommand].
	SubmitCommand(ctx context.Context, queue string, command Command) error

	// ResolveDeadLetters replays or purges the jobs of [DeadJobs] that ids name, in that
	// order, and returns how many it found. Other IDs are ignored.
	ResolveDeadLetters(ctx context.Context, queue string, resolution Resolution, ids []ID) (int, error)

	// DeleteExpiredReceipts deletes the receipts, and frees the tokens, of jobs that completed
	// before now-retention. It must not block other calls for long.
	DeleteExpiredReceipts(ctx context.Context, queue string, now time.Time, retention time.Duration) error

	// Close frees the store's resources. A shard may still be released afterwards.
	Close() error
}

// Sentinel errors that a store wraps.
var (
	ErrInvalid     = errors.New("invalid argument")
	ErrFull        = errors.New("queue is full")
	ErrTooLarge    = errors.New("job is too large")
	ErrConflict    = errors.New("token was already used for a different job")
	ErrMaybeStored = errors.New("the job may be stored")
	ErrNotFound    = errors.New("no such job")
	ErrNoStore     = errors.New("there is no store")
	ErrLost        = errors.New("shard has another owner")
	ErrDamaged     = errors.New("the stored job is damaged: it fails its checksum")
	ErrClosed      = errors.New("box is closed")
)

// A Resolution says whether to replay or to purge a job in the dead-letter queue.
type Resolution struct {
	// Replay moves the job to the end of the inbox under the same ID, without
	// its attempts, failures, Delay and TTL. Otherwise the job is purged, and
	// leaves a receipt that keeps its state.
	Replay bool
	// Now is the completion time of a purged job's receipt.
	Now time.Time
}

// Usage counts the jobs and bytes that a queue holds.
type Usage struct {
	Pending int   // jobs that have not completed
	Dead    int   // dead, expired and skipped jobs
	Bytes   int64 // the [Job.Size] of both
}

// Add returns the sum of u and delta.
func (u Usage) Add(delta Usage) Usage {
	return Usage{Pending: u.Pending + delta.Pending, Dead: u.Dead + delta.Dead, Bytes: u.Bytes + delta.Bytes}
}

// A Budget limits a read. The read includes the job that reaches either limit, so a budget
// that is not exhausted admits one job of any size.
type Budget struct {
	Jobs  int
	Bytes int
}

// Consume takes one job of the given size from the budget.
func (b *Budget) Consume(size int) {
	b.Jobs--
	b.Bytes -= size
}

// IsExhausted reports whether a read must stop.
func (b Budget) IsExhausted() bool { return b.Jobs <= 0 || b.Bytes <= 0 }
