package admin

import "time"

// An Explanation answers "why is this stuck?".
type Explanation struct {
	At      time.Time `json:"at"`
	Queue   Queue     `json:"queue"`
	Key     string    `json:"key,omitempty"`
	Stuck   bool      `json:"stuck"`
	Summary string    `json:"summary"` // one sentence
	Causes  []Cause   `json:"causes"`  // most severe first
}

// A Cause is one thing that blocks jobs or needs an operator.
type Cause struct {
	Kind CauseKind `json:"kind"`
	Text string    `json:"text"` // in plain words, without the times and the failure below

	Since   time.Time `json:"since,omitzero"`
	Last    *Failure  `json:"last,omitempty"` // the latest failure
	NextTry time.Time `json:"next_try,omitzero"`
	Target  string    `json:"target,omitempty"`
	Job     *Job      `json:"job,omitempty"`

	// Group is set for a [CauseJob] of a whole queue. Job is then an example, which Last and
	// NextTry describe, and Since is when the first job began to fail with this error.
	Group *ErrorGroup `json:"group,omitempty"`

	Fixes []Fix `json:"fixes"`
}

// An ErrorGroup describes the failing jobs whose last errors are equal except for IDs, numbers,
// addresses and quoted values. Different status codes make different groups.
type ErrorGroup struct {
	Error    string `json:"error"`    // with "…" for each part that differs between the jobs
	Count    int    `json:"count"`    // of jobs
	Blocking int    `json:"blocking"` // the jobs that have others waiting behind them

	Targets     []string `json:"targets"` // the five named targets with the most jobs
	TargetCount int      `json:"target_count"`

	// More says that not all failing jobs were read, so the counts are lower bounds.
	More bool `json:"more,omitempty"`
}

// A CauseKind is the machine-readable type of a cause.
type CauseKind string

// The kinds of cause.
const (
	CausePaused     CauseKind = "paused"
	CauseUnhandled  CauseKind = "unhandled"
	CauseOutage     CauseKind = "outage"
	CauseHanging    CauseKind = "hanging"
	CauseJob        CauseKind = "job"         // one that keeps failing, or several with the same error
	CauseMoreErrors CauseKind = "more_errors" // failing jobs that no CauseJob covers
	CauseFull       CauseKind = "full"
	CauseBacklog    CauseKind = "backlog" // nothing fails, but jobs wait
	CauseDead       CauseKind = "dead"
)

// A Fix is a suggested remedy for a cause.
type Fix struct {
	Text string `json:"text"`

	// Verb and Arg, if set, make the command "later VERB ARG". The verb is
	// retry, skip or show for a job's ID, or resume, replay, purge or jobs for a queue.
	Verb string `json:"verb,omitempty"`
	Arg  string `json:"arg,omitempty"`

	// State, Target and Error are the [Filter] of the verb jobs.
	State  string `json:"state,omitempty"`
	Target string `json:"target,omitempty"`
	Error  string `json:"error,omitempty"`
}
