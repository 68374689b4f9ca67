package later

import (
	"errors"
	"time"

	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/scheduler"
)

// An Event describes a push, an attempt or a state change in this process. Kind
// determines which of the other fields are set.
type Event struct {
	Kind   EventKind
	Queue  string
	ID     ID     // empty for a refusal or an outage
	Target string // empty for the queue as a whole

	// Attempt is [Job.Attempt] for [AttemptEnded]. For a job that has completed or
	// is stuck, it is the number of attempts that were counted.
	Attempt  int
	Outcome  Outcome       // of an attempt
	Duration time.Duration // of a push, an attempt, or an outage that has ended
	Age      time.Duration // for an attempt: from the job's push to the attempt's end

	// Err is why a push was refused, or has the message of a handler's error, with
	// secrets masked as in the log.
	Err error
}

// An EventKind is the type of an [Event].
type EventKind string

// The kinds of event.
const (
	JobPushed     EventKind = "pushed"   // once for each job that was stored
	PushRepeated  EventKind = "repeated" // [Once] found an earlier job, whose ID this is
	PushRefused   EventKind = "refused"  // once for each call, however many jobs it had
	AttemptEnded  EventKind = "attempt"  // the job is done if the outcome is [Succeeded]
	JobStuck      EventKind = "stuck"    // its handler is still running after the [Timeout]
	JobDead       EventKind = "dead"
	JobExpired    EventKind = "expired"
	JobSkipped    EventKind = "skipped"
	OutageStarted EventKind = "outage_started"
	OutageEnded   EventKind = "outage_ended"
)

// An Outcome is the result of an attempt.
type Outcome string

// The outcomes of an attempt.
const (
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"      // an error, a panic, a timeout or an unreadable payload
	Rejected    Outcome = "rejected"    // by [Permanent] or [Refused]
	Postponed   Outcome = "postponed"   // by [Unavailable] or [RetryAfter]
	Interrupted Outcome = "interrupted" // the queue stopped, or moved to another process
)

var publicOutcomes = map[scheduler.OutcomeKind]Outcome{
	scheduler.Succeeded:   Succeeded,
	scheduler.Failed:      Failed,
	scheduler.Unreadable:  Failed,
	scheduler.Permanent:   Rejected,
	scheduler.Refused:     Rejected,
	scheduler.Unavailable: Postponed,
	scheduler.Interrupted: Interrupted,
}

// publicEventKinds maps the scheduler's events, except those that AttemptEnded
// already covers.
var publicEventKinds = map[scheduler.EventKind]EventKind{
	scheduler.JobStuck:      JobStuck,
	scheduler.JobDead:       JobDead,
	scheduler.JobExpired:    JobExpired,
	scheduler.JobSkipped:    JobSkipped,
	scheduler.CircuitOpened: OutageStarted,
	scheduler.CircuitClosed: OutageEnded,
}

// Observe registers observer to be called with each [Event] of the box. A box
// can have several observers.
//
// The observer runs on the goroutine in which the event occurred, so it must be
// fast and safe for concurrent use, and must not panic. A job's completion is
// reported just before it is stored, so it may be reported again after a crash.
// A push in a transaction is reported whether or not the transaction commits.
func Observe(observer func(Event)) BoxOption {
	return func(c *boxConfig) error {
		if observer == nil {
			return invalidErrorf("the observer of Observe is nil")
		}
		c.observers = append(c.observers, observer)
		return nil
	}
}

func (b *Box) emitEvent(e Event) {
	for _, observer := range b.observers {
		observer(e)
	}
}

func newMaskedError(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(redact.MaskText(text))
}
