package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// An Event is a state change for the log and for observers.
type Event struct {
	Kind     EventKind
	Target   string
	Job      store.ID
	Attempts int
	Error    string
	Duration time.Duration // of an outage, or until a retry
}

// An EventKind identifies an [Event].
type EventKind uint8

// The kinds of event.
const (
	JobRetrying EventKind = iota
	JobStuck
	JobHeld
	JobDead
	JobExpired
	JobSkipped
	CircuitOpened
	CircuitClosed
	QueuePaused
	QueueResumed
)

// TakeEvents returns the events since the last call.
func (q *Queue) TakeEvents() []Event {
	events := q.events
	q.events = nil
	return events
}

func (q *Queue) emitJobEvent(kind EventKind, j *Job, text string, d time.Duration) {
	q.events = append(q.events, Event{Kind: kind, Target: j.Target, Job: j.ID, Attempts: j.Attempts, Error: text, Duration: d})
}
