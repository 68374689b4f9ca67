package store

import "time"

// A Record is a job, or its receipt, as a reader sees it.
// A receipt keeps the job's ID, Key, Token, Pushed and Attempts.
type Record struct {
	Job
	History
	State       State
	CompletedAt time.Time // zero while pending

	IsReceipt bool // the job is done or purged, and only its receipt remains

	// Cursor is the record's position in the [RecordSet] that it was read from. For a pending
	// job, Cursor.Seq is always the job's current Seq.
	Cursor PageCursor

	PayloadBytes int  // the length of the payload, even if that was not read
	Damaged      bool // see [Entry.Damaged]; known only if the payload was read

	// How a pending job is parked, if it is. See [Park].
	Parked, InKeyQueue bool
	Index              string
	Due                Instant
	Reason             ParkReason

	// QueuedBehind, for the head of a key queue, counts the other jobs in it. Counting takes
	// linear time, so it stops at the request's MaxQueuedBehind.
	QueuedBehind int
}

// FullSize is the [Job.Size] of the job with its payload.
func (r *Record) FullSize() int { return r.Size() - len(r.Payload) + r.PayloadBytes }

// IsHeld reports whether the job waits for an operator.
func (r *Record) IsHeld() bool { return r.Reason == ParkedHeld }

// A JobRef identifies a job by Token or, if that is empty, by ID.
type JobRef struct {
	ID              ID
	Token           string
	WithPayload     bool // also read the payload
	MaxQueuedBehind int  // the limit of [Record.QueuedBehind]
}

// A PageCursor is a position in a [RecordSet]. The zero PageCursor is before the first record.
type PageCursor struct {
	Seq        Seq
	Tiebreaker int64 // for a store in which Seq is not unique
}

// A RecordSet selects an ordered subset of a queue's records.
type RecordSet uint8

// The pending jobs of a shard are listed in the order of its inbox.
const (
	PendingJobs  RecordSet = iota
	FailingJobs            // the pending ones that have Failures
	InboxJobs              // the pending ones that are not parked
	KeyQueueJobs           // the key queue of [Query.Key]
	DeadJobs               // the dead-letter queue, in the order of first push
	Receipts               // newest first, by push time or by completion time
)

// A Query asks for a page of a [RecordSet].
type Query struct {
	Set    RecordSet
	Key    string
	After  PageCursor
	Budget Budget // a record is charged for its payload only if that is read

	WithPayloads    bool // also read the payloads
	MaxQueuedBehind int  // the limit of [Record.QueuedBehind]
}
