package admin

import "time"

// The names in JSON are those of the API and of "later --json".

// Status is the status of all queues at one time.
type Status struct {
	At     time.Time `json:"at"`
	Queues []Queue   `json:"queues"`
}

// A Queue is the status of one queue.
type Queue struct {
	Name   string `json:"name"`
	Health Health `json:"health"`

	Pending int   `json:"pending"` // every unfinished job
	Dead    int   `json:"dead"`    // dead, expired and skipped jobs
	Done    int64 `json:"done"`    // a counter since the queue was created
	Bytes   int64 `json:"bytes"`

	// Oldest is the due time of the longest-waiting job that is due.
	Oldest time.Time `json:"oldest,omitzero"`

	Paused  bool `json:"paused"`
	Handled bool `json:"handled"` // every shard has a running handler
	Full    bool `json:"full"`    // it refuses pushes, whatever its health

	TargetsDown int      `json:"targets_down"`
	Outages     []Outage `json:"outages"` // only the longest-lasting ones

	// Each process reports a bounded number of hanging targets, so TargetsHanging is a lower bound.
	TargetsHanging int             `json:"targets_hanging"`
	Hanging        []HangingTarget `json:"hanging"` // the longest-lasting first

	// Failing counts the pending jobs that have failed, and whose target is not down. With
	// MoreFailing it is a lower bound: a [Status] reads 500 jobs, and an [Explanation] 2,000.
	Failing     int  `json:"failing"`
	MoreFailing bool `json:"more_failing,omitempty"`

	Settings Settings `json:"settings,omitzero"`
}

// Health summarizes a queue's status.
type Health string

// A queue has the first of these that applies.
const (
	Paused    Health = "paused"
	Idle      Health = "idle"      // nothing is pending
	Unhandled Health = "unhandled" // no process handles it
	Down      Health = "down"      // a target is down
	Hanging   Health = "hanging"   // a target does not answer
	Failing   Health = "failing"   // a job has failed, and is being retried
	Working   Health = "working"
)

// Stuck reports whether a queue in this health may need an operator.
func (h Health) Stuck() bool { return h != Idle && h != Working }

// Settings are those of the queue's latest handler.
type Settings struct {
	Format        string `json:"format"` // of payloads: see [later.Format]
	Ordered       bool   `json:"ordered"`
	Workers       int    `json:"workers"`
	RateLimit     string `json:"rate_limit,omitempty"` // such as "10/1s"
	Capacity      int    `json:"capacity"`
	CapacityBytes int64  `json:"capacity_bytes"`
	MaxJobSize    int    `json:"max_job_size"`
}

// An Outage is a target that is down.
type Outage struct {
	Target    string    `json:"target"` // empty for the queue as a whole
	Since     time.Time `json:"since"`
	Probes    int       `json:"probes"`
	Last      Failure   `json:"last"`
	NextProbe time.Time `json:"next_probe,omitzero"`
}

// A HangingTarget has attempts that have run for much longer than usual, and none that succeeds.
type HangingTarget struct {
	Target  string    `json:"target"` // empty for the queue as a whole
	Since   time.Time `json:"since"`
	Running int       `json:"running"` // attempts, in the process that reported the most
}

// A Failure is one failed attempt.
type Failure struct {
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}

// A State is a stage of a job's life cycle.
type State string

// The states of a job. A [Filter] also takes StateFailing.
const (
	StatePending State = "pending"
	StateDone    State = "done"
	StateDead    State = "dead"
	StateExpired State = "expired"
	StateSkipped State = "skipped"

	StateFailing State = "failing" // pending, and has failed
)

// A Job is a job or its receipt.
type Job struct {
	ID     string `json:"id"`
	Queue  string `json:"queue"`
	State  State  `json:"state"`
	Key    string `json:"key,omitempty"`
	Target string `json:"target,omitempty"`
	Token  string `json:"token,omitempty"`

	Pushed  time.Time `json:"pushed"`
	Expires time.Time `json:"expires,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`

	Attempts int       `json:"attempts"`
	Failures []Failure `json:"failures,omitempty"` // the last few, oldest first

	// What a pending job waits for, and until when if that is known.
	Waits   Wait      `json:"waits,omitempty"`
	NextTry time.Time `json:"next_try,omitzero"`

	// Behind counts the jobs of its key that wait for it. With MoreBehind it is a
	// lower bound: one response counts at most 1,000 jobs in total. It is not set
	// in a [Result], nor in a [Page] except an unfiltered one of failing jobs.
	Behind     int  `json:"behind,omitempty"`
	MoreBehind bool `json:"more_behind,omitempty"`

	// Kept reports that the store has the payload, so a completed job can be replayed.
	Kept         bool     `json:"kept"`
	PayloadBytes int      `json:"payload_bytes"`
	Payload      *Payload `json:"payload,omitempty"` // only from Show
	Damaged      bool     `json:"damaged,omitempty"` // only from Show
}

// A Wait is what a pending job waits for.
type Wait string

// What a job can wait for.
const (
	WaitWorker Wait = "worker" // it is running, or about to
	WaitDelay  Wait = "delay"
	WaitRetry  Wait = "retry"
	WaitTarget Wait = "target" // which is down, slow or rate-limited
	WaitKey    Wait = "key"    // an earlier job of its key

	WaitOperator    Wait = "operator"     // it seems to crash the process
	WaitRetryBudget Wait = "retry_budget" // its retry is due: it is running, or waits for its target's retry budget
	WaitHandover    Wait = "handover"     // it is still running in the process that owned its shard before
)

// A Payload is a job's payload prepared for display: secrets are masked, and a
// long one is truncated. It is still untrusted input.
type Payload struct {
	Text   string `json:"text"`
	Binary bool   `json:"binary,omitempty"` // Text has the body in hexadecimal
	Cut    bool   `json:"cut,omitempty"`
}

// A Filter selects jobs of one queue.
type Filter struct {
	// State is StatePending by default. StateDead selects the whole dead-letter
	// queue, and StateDone every receipt, newest first.
	State  State
	Key    string
	Target string
	Error  string // a substring of one of the job's failures, in any letter case

	After string // the Next of the previous page
	Limit int    // the page size: DefaultLimit by default, MaxLimit at most

	// Scan bounds the jobs examined for one page: DefaultScan by default, MaxScan at most.
	Scan int
}

// The bounds of a [Filter].
const (
	DefaultLimit = 50
	MaxLimit     = 1000
	DefaultScan  = 1000
	MaxScan      = 100_000
)

// A Page is one page of a job listing. If Next is set, more jobs may follow,
// even if the filter matched none on this page.
type Page struct {
	Jobs    []Job  `json:"jobs"`
	Next    string `json:"next,omitempty"`
	Scanned int    `json:"scanned"`
}

// A Result is the outcome of Retry or Skip.
type Result struct {
	// Applied is false if the command is stored and waits for the job's handler.
	Applied bool   `json:"applied"`
	Text    string `json:"text"` // in plain words
	Job     Job    `json:"job"`  // after the command
}

// Resolved is the outcome of Replay or Purge.
type Resolved struct {
	Jobs int `json:"jobs"`
}
