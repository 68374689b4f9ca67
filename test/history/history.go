// Package history decides whether a run of one queue kept Later's promises.
//
// A test records push responses and delivery attempts as they happen. [History.Check]
// compares them with the final contents of the store. Events are ordered by a logical
// clock, so the result does not depend on real time.
package history

import (
	"math"
	"slices"
	"sync"

	"github.com/later-queue/later/internal/store"
)

// A History records one queue. Its zero value is ready, and is safe for concurrent use.
type History struct {
	MaxAttempts int // of the queue, or zero; it limits the [Charged] attempts of a job

	mu         sync.Mutex
	clock      logicalTime
	jobsByName map[string]*jobRecord
	jobs       []*jobRecord
	attempts   []*attemptRecord
	faults     []*faultRecord
}

// A logicalTime is the sequence number of a recorded event.
type logicalTime int64

const never logicalTime = math.MaxInt64

// A Job is what a producer pushes.
type Job struct {
	// Name is unique, and is sent in the payload because the ID is itself under test. Pushes
	// that share a Once token share a name.
	Name string

	Key     string // empty for an unordered job
	Delayed bool   // jobs that are pushed after it may run first
}

type jobRecord struct {
	Job
	pushes        []*pushRecord
	ids           []string // every ID that a producer or receiver observed
	allowedStates map[store.State]logicalTime
	replayTimes   []logicalTime
}

type pushRecord struct {
	calledAt, acceptedAt logicalTime
	refused              bool
}

type attemptRecord struct {
	job                *jobRecord
	replayCount        int // replays of the job before this attempt
	startedAt, endedAt logicalTime
	outcome            Outcome
}

type faultRecord struct {
	Fault
	startedAt, endedAt logicalTime
}

// A PushCall is a push that has no response yet. If it never gets one (ErrMaybeStored or a
// broken connection), the job may be stored at any later time.
type PushCall struct {
	history *History
	job     *jobRecord
	*pushRecord
}

// RecordPush must be called before the job is pushed.
func (h *History) RecordPush(job Job) PushCall {
	p := PushCall{history: h}
	h.recordEvent(func(now logicalTime) {
		p.job, p.pushRecord = h.findOrAddJob(job.Name), &pushRecord{calledAt: now, acceptedAt: never}
		p.job.Job, p.job.pushes = job, append(p.job.pushes, p.pushRecord)
	})
	return p
}

// RecordAccepted must be called after the push has succeeded.
func (p PushCall) RecordAccepted(id string) {
	p.history.recordEvent(func(now logicalTime) {
		p.acceptedAt = now
		p.job.addID(id)
	})
}

// RecordRefused must be called after the push has failed with an error that guarantees
// that nothing was stored.
func (p PushCall) RecordRefused() { p.history.recordEvent(func(logicalTime) { p.refused = true }) }

// An Outcome is the result of an attempt at the receiver.
type Outcome int

// The outcomes. An attempt whose end function is never called counts as Failed.
const (
	Failed Outcome = iota
	Succeeded
	Rejected // a permanent failure, as with later.Permanent
	Charged  // a failure that is known to count toward MaxAttempts
)

func (o Outcome) completesJob() bool { return o == Succeeded || o == Rejected }

// RecordAttempt must be called when a receiver gets a job, and end before the receiver
// responds.
func (h *History) RecordAttempt(name, id string) (end func(Outcome)) {
	a := &attemptRecord{endedAt: never}
	h.recordEvent(func(now logicalTime) {
		a.job, a.startedAt = h.findOrAddJob(name), now
		a.replayCount = len(a.job.replayTimes)
		a.job.addID(id)
		h.attempts = append(h.attempts, a)
	})
	return func(outcome Outcome) {
		h.recordEvent(func(now logicalTime) { a.endedAt, a.outcome = now, outcome })
	}
}

// AllowFinalState must be called before the user lets a job complete undelivered: dead by
// MaxAttempts, expired or skipped. A [Rejected] attempt does not need it.
func (h *History) AllowFinalState(name string, state store.State) {
	h.recordEvent(func(now logicalTime) {
		job := h.findOrAddJob(name)
		if job.allowedStates == nil {
			job.allowedStates = map[store.State]logicalTime{}
		}
		if _, exists := job.allowedStates[state]; !exists {
			job.allowedStates[state] = now
		}
	})
}

// FindJobName returns the name of the job that was observed with id, or "".
func (h *History) FindJobName(id string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, job := range h.jobs {
		if slices.Contains(job.ids, id) {
			return job.Name
		}
	}
	return ""
}

// RecordReplay must be called before a job is replayed, which moves it to the end of its
// key queue.
func (h *History) RecordReplay(name string) {
	h.recordEvent(func(now logicalTime) {
		job := h.findOrAddJob(name)
		job.replayTimes = append(job.replayTimes, now)
	})
}

// A Fault can prevent completions from being stored: a crash, a lost lease, a lost
// response. Without one, a job that has succeeded must not be delivered again.
type Fault struct {
	// MaxRepeats is the maximum number of repeated deliveries that the fault explains.
	MaxRepeats int

	// AllowsStragglers permits one straggler for each key: a request that a former owner had
	// already sent, and that arrives after the next owner has started a later job.
	AllowsStragglers bool
}

// RecordFault must be called before a fault, and endFault once no attempt that the fault
// affects can still start.
func (h *History) RecordFault(kind Fault) (endFault func()) {
	f := &faultRecord{Fault: kind, endedAt: never}
	h.recordEvent(func(now logicalTime) {
		f.startedAt = now
		h.faults = append(h.faults, f)
	})
	return func() { h.recordEvent(func(now logicalTime) { f.endedAt = now }) }
}

func (h *History) recordEvent(apply func(logicalTime)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	apply(h.clock)
}

func (h *History) findOrAddJob(name string) *jobRecord {
	job := h.jobsByName[name]
	if job == nil {
		if h.jobsByName == nil {
			h.jobsByName = map[string]*jobRecord{}
		}
		job = &jobRecord{Job: Job{Name: name}}
		h.jobsByName[name], h.jobs = job, append(h.jobs, job)
	}
	return job
}
