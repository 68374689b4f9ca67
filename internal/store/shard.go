package store

import (
	"context"
	"math"
	"time"
)

// JoinOptions configure [Store.JoinQueue].
type JoinOptions struct {
	// Profile replaces the queue's stored profile.
	Profile Profile

	// CommandsOnly joins only to apply the commands of shards that have no owner. It does not
	// store Profile, and causes no revocation.
	CommandsOnly bool

	// Exclusive says that all shards must have the same owner.
	Exclusive bool

	// OnError receives transient errors, after which the store retries.
	OnError func(error)

	// OnWarning, if set, receives conditions that need an operator's attention.
	OnWarning func(message string, cause error)
}

// A ShardAssignment makes its receiver the owner of a shard.
type ShardAssignment struct {
	Shard   Shard
	Clock   Instant       // the Clock of the last commit, by any owner
	Indexes []string      // the names of the non-empty indexes
	States  []StateRecord // all of the shard's, in any order; expired ones may be missing

	PreviousOwnerCrashed bool // the last owner is known not to have released the shard
	HasReport            bool // an earlier owner has left a [Report] that is not empty
}

// A Shard is the owner's handle on one part of a queue. The owner makes one
// call at a time, so each poll sees every commit before it.
type Shard interface {
	// Poll reads jobs, and never waits for new ones. It returns each inbox job once per owner.
	// A poll that fails consumes nothing.
	Poll(ctx context.Context, request PollRequest) (PollResult, error)

	// Commit stores batch atomically and durably, or returns an error. After [ErrLost] the
	// owner must stop. After any other error the owner's next call repeats the same commit,
	// which must not be applied twice.
	Commit(ctx context.Context, batch CommitBatch) error

	// Notifications tells the owner when to poll. An append in this process is
	// signalled before it returns or immediately after, never on a timer.
	Notifications() <-chan Notification

	// LeaseLost is closed before the shard can be reassigned without Release. It is nil in a
	// store without leases. Each call checks the clock, so the result is correct even in a
	// process that has just resumed from suspension.
	LeaseLost() <-chan struct{}

	// RevocationRequested is closed when another process should have the shard. The owner
	// releases it when that interrupts no job. It may be nil.
	RevocationRequested() <-chan struct{}

	// Release ends the ownership.
	Release()
}

// An Instant is a value of the owner's clock, which counts nanoseconds like Unix time but
// is monotonic. A store only compares instants.
type Instant int64

// Never is after every other instant.
const Never Instant = math.MaxInt64

// Held is the due time of a job that waits for an operator.
const Held = Never - 2

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns the time from j to i.
func (i Instant) Sub(j Instant) time.Duration { return time.Duration(i - j) }

// DueIndex is the index that a job enters when it becomes the head of a key queue.
const DueIndex = "due"

// A PollRequest selects what [Shard.Poll] reads.
type PollRequest struct {
	// Commands reads the pending commands and, if ExpiredBy is set, the expired jobs. Such a
	// poll reads nothing else.
	Commands  bool
	ExpiredBy time.Time // selects [PollResult.Expired]
	Running   []Seq     // the jobs to leave out of Expired and NextExpiry

	Inbox     Budget // zero to skip the inbox
	Scans     []IndexScan
	ScanBytes int // the byte budget of all Scans, consumed in order
}

// An IndexScan reads the jobs of an index, ordered by due time and then by Seq.
type IndexScan struct {
	Index      string
	From       Instant // if not zero, only jobs due at or after this; not with Descending
	Until      Instant // only jobs due at or before this
	MaxJobs    int
	Descending bool // read backward from Until

	// Exclude lists the jobs that the owner already holds, since a scan does not remove a job
	// from its index. The owner excludes each until it has parked or completed it.
	Exclude []Seq
}

// A PollResult is the result of a [PollRequest].
type PollResult struct {
	Commands PendingCommands

	// Expired has the first [MaxCommandsPerPoll] of the shard's pending jobs, wherever they
	// wait, whose TTL ended at or before [PollRequest.ExpiredBy], without payloads. Jobs that
	// fail their checksum are left out. The read takes time in proportion to its result.
	Expired []Record

	// NextExpiry is the earliest end of a TTL after ExpiredBy, or zero if no job has one. It
	// is undefined if Expired is full.
	NextExpiry time.Time

	Inbox        []Entry
	InboxHasMore bool   // the inbox may hold more than was read
	Pages        []Page // one for each of [PollRequest.Scans]
}

// A Page is the result of an [IndexScan].
type Page struct {
	Entries []Entry

	// NextDue is the due time of the first job that was neither read nor excluded, or Never.
	// If the budget ended the scan, it may be any instant up to Until. It is undefined after a
	// descending scan.
	NextDue Instant
}

// AddEntry handles the next job of an index scan, and reports whether the scan
// continues. If the job is eligible and budget is not exhausted, it appends the
// result of loadEntry and charges it to budget. Otherwise it sets NextDue to due.
// A job is not eligible if it is due after [IndexScan.Until], or was not read in full.
func (p *Page) AddEntry(budget *Budget, due Instant, eligible bool, loadEntry func() Entry) bool {
	if !eligible || budget.IsExhausted() {
		p.NextDue = due
		return false
	}
	entry := loadEntry()
	p.Entries = append(p.Entries, entry)
	budget.Consume(entry.Size())
	return true
}

// An Entry is a pending job as its owner sees it.
type Entry struct {
	Job
	History
	Seq Seq

	// Reason and Due are those of the job's [Park]. They are zero for a job from the inbox.
	Reason ParkReason
	Due    Instant

	// InKeyQueue, for a job from the inbox, says that the key queue of its Key (which may be
	// "") is not empty. For a parked job it says that the job is in that key queue.
	InKeyQueue bool

	// Damaged says that the stored job fails its checksum.
	Damaged bool
}

// A CommitBatch holds the outcomes of polled jobs. A store applies Parks, then Requeues,
// then Completions. A job may be parked more than once and then complete.
//
// The job of a [PendingCommand], or of [PollResult.Expired], that was just read need not
// have been polled. It may complete from any position, and if it is parked it may be parked again.
type CommitBatch struct {
	CommitSequence int64     // numbers an owner's commits from 1, to detect a retry
	Now            time.Time // the completion time
	Clock          Instant

	Parks []Park

	// Requeues move parked jobs that are in no key queue to the end of the inbox, in this
	// order, under a new Seq and without their History and Delay.
	Requeues []Seq

	Completions []Completion

	AppliedCommandIDs []int64 // the [PendingCommand] IDs to delete
	Report            *Report // if set, replaces the shard's report

	// States replace the shard's records of the same names. A commit that has any also
	// deletes the shard's records that expired before Now.
	States []StateRecord
}

// A StateRecord is a small named value that one owner of a shard leaves to the next. It is
// fenced like the rest of a commit, so only the current owner can replace it.
type StateRecord struct {
	Name    string // up to 1 KiB of UTF-8 without NUL
	Value   string // the same
	Expires time.Time
}

// A ParkReason says why a job is parked. The values are a stored format.
type ParkReason string

// The reasons to park a job. A store does not change a reason, not even when it moves
// the head of a key queue to [DueIndex].
const (
	ParkedForDelay    ParkReason = "delay"    // waits for its Delay
	ParkedForKey      ParkReason = "key"      // waits, or waited, for an earlier job of its key
	ParkedForTarget   ParkReason = "target"   // waits for its target or a worker
	ParkedForRetry    ParkReason = "retry"    // failed, and waits for its backoff and the retry budget
	ParkedByCommand   ParkReason = "command"  // an operator made it due
	ParkedRunning     ParkReason = "running"  // was running, or was interrupted
	ParkedForHandover ParkReason = "handover" // a previous owner of the shard still runs it
	ParkedHeld        ParkReason = "held"     // crashes the process, and waits for an operator
)

// A Park moves a job out of the inbox, or replaces its previous Park.
type Park struct {
	History
	Seq Seq
	Key string

	// InKeyQueue adds the job to the key queue of Key, or keeps it there. A key's jobs are
	// first parked in inbox order, and stay in that order.
	InKeyQueue bool

	Index  string // empty for none
	Due    Instant
	Reason ParkReason
}

// A Completion moves a pending job to a final State.
type Completion struct {
	History
	Seq   Seq
	State State
	Key   string
	Size  int // the [Job.Size], which saves the store a read

	// InKeyQueue says that the job is in its key queue, and BehindHead that it is not the
	// head. After all completions of a commit, the new head of each key queue that lost its
	// head enters [DueIndex], due at the commit's Clock.
	InKeyQueue, BehindHead bool
}

// AdvancesKeyQueue reports whether the job is the head of its key queue, so that the next job becomes due.
func (c *Completion) AdvancesKeyQueue() bool { return c.InKeyQueue && !c.BehindHead }

// ComputeUsageDelta returns the change of the queue's usage. A done job frees its
// bytes; any other keeps them in the dead-letter queue.
func (c *Completion) ComputeUsageDelta() Usage {
	if c.State == Done {
		return Usage{Pending: -1, Bytes: -int64(c.Size)}
	}
	return Usage{Pending: -1, Dead: 1}
}
