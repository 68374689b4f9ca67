package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	// Unavailable does not open the circuit within successWindow of a success at a busy target,
	// unless more than maxIgnoredUnavailable jobs in a row have reported it.
	successWindow         = time.Second
	maxIgnoredUnavailable = 8

	// maxProbeErrors is how many consecutive probes must fail with other errors to close the
	// circuit. The target is then reachable, and those errors must not delay other jobs.
	maxProbeErrors = 2

	minPushProbeInterval  = time.Second // between the probes that pushes trigger
	maxRetryAfter         = time.Hour   // caps the delay that a receiver can request
	limitIncreaseInterval = time.Second // see raiseConcurrencyLimit
)

// A circuitBreaker is the circuit breaker of a target, which [Unavailable] opens. An open circuit
// is what users know as an outage: the target's jobs are parked, and one at a time is sent as a
// probe (the half-open state). Plain errors never open it.
type circuitBreaker struct {
	open       bool
	generation int // counts the changes of open, to identify stale outcomes

	openedAt        store.Instant
	failedProbes    int
	probeErrorCount int // consecutive ones that failed, but not with Unavailable
	lastProbeError  store.Failure

	nextProbe     store.Instant
	probeEarly    bool          // a push, a command or a late success overrides nextProbe
	nextPushProbe store.Instant // when a push may next set probeEarly
	retryAfter    store.Instant // requested by the receiver; only an operator overrides it

	probing        bool          // a probe is running
	probeNewest    bool          // the next scan takes the newest job, not the oldest
	newestUnprobed store.Instant // the rank of the newest parked job that has not been a probe
}

func (b *circuitBreaker) getNextProbeTime() store.Instant {
	if b.probeEarly {
		return b.retryAfter
	}
	return max(b.retryAfter, b.nextProbe)
}

// computeProbeTime returns when a job of l may be the probe. Only one lane at a time is
// eligible, and they alternate if both have work.
func (t *target) computeProbeTime(l *lane, now Now) store.Instant {
	useRetry := t.first.ready.first == nil &&
		(t.retry.ready.first != nil || !t.first.hasWork() || t.failedProbes%2 == 1 && t.retry.computeWorkTime() <= now.Tick)
	if t.probing || l.isRetry != useRetry {
		return store.Never
	}
	return t.getNextProbeTime()
}

// needsProbeJob reports whether a probe is due, and no job is ready to be it.
func (t *target) needsProbeJob(now Now) bool {
	return !t.probing && t.first.ready.first == nil && t.retry.ready.first == nil && now.Tick >= t.getNextProbeTime()
}

// expediteProbe lets a new job bring the next probe forward.
func (q *Queue) expediteProbe(j *Job, now Now) {
	if t := j.target; t.open && j.Delay == 0 && now.toInstant(j.Pushed) > t.openedAt && now.Tick >= t.nextPushProbe {
		t.probeEarly, t.probeNewest = true, true
		t.nextPushProbe = now.Tick.Add(max(minPushProbeInterval, q.policy.Backoff.computeProbeInterval(0)))
	}
}

func (b *circuitBreaker) beginAttempt(j *Job) {
	j.breakerGeneration, j.isProbe = b.generation, b.open
	if b.open {
		b.probing, b.probeEarly = true, false
	}
}

// endAttempt leaves j.isProbe set only if j is the probe of the current outage.
func (b *circuitBreaker) endAttempt(j *Job) {
	if j.isProbe = j.isProbe && j.breakerGeneration == b.generation; j.isProbe {
		b.probing = false
	}
}

func (q *Queue) updateCircuitAfterSuccess(j *Job, now Now) {
	switch t := j.target; {
	case !t.open:
		q.setConcurrencyLimit(t, t.concurrencyLimit+1, now) // slow start: one per success doubles it per round trip
	case j.isProbe && now.Tick >= t.retryAfter:
		q.closeCircuit(t, now)
	default:
		t.probeEarly = true // it started before the circuit opened, so only a probe can close it
	}
}

// updateCircuitAfterError handles any failure other than [Unavailable].
func (q *Queue) updateCircuitAfterError(j *Job, now Now) {
	if t := j.target; j.isProbe {
		t.probeEarly = true
		if t.probeErrorCount++; t.probeErrorCount >= maxProbeErrors && now.Tick >= t.retryAfter {
			q.closeCircuit(t, now)
		}
	}
}

// updateCircuitAfterUnavailable reports whether j has to wait for the circuit. If not, the
// outcome is taken to concern j alone.
func (q *Queue) updateCircuitAfterUnavailable(j *Job, o Outcome, now Now) bool {
	t, backoff := j.target, q.policy.Backoff
	switch {
	case j.isProbe:
		t.failedProbes++
		t.probeErrorCount = 0
		interval := backoff.computeProbeInterval(now.Tick.Sub(t.openedAt))
		t.nextProbe = max(now.Tick.Add(min(backoff.Initial, time.Second)), j.startedAt.Add(interval))
	case t.open:
	case o.RetryAfter > 0:
		q.openCircuit(t, o, now)
	case j.breakerGeneration != t.generation: // a stale outcome of an outage that is over
		return true
	case t.areOthersSucceeding(j, now):
		return false
	default:
		q.openCircuit(t, o, now)
	}
	t.lastProbeError = store.Failure{At: now.Wall, Error: o.Error}
	q.health.revision.probes++
	if j.retryRequested { // the answer is to a request from before the operator's command
		t.probeEarly = true
	} else if o.RetryAfter > 0 {
		t.retryAfter = max(t.retryAfter, now.Tick.Add(min(o.RetryAfter, maxRetryAfter)))
		t.nextProbe = t.retryAfter
		q.parkReadyJobs(t, now)
	}
	return true
}

// areOthersSucceeding reports whether the target is evidently up, although j found it unavailable.
func (t *target) areOthersSucceeding(j *Job, now Now) bool {
	switch {
	case t.unavailableJobs > maxIgnoredUnavailable:
		return false
	case t.lastSuccessStart >= j.Metadata.FirstFailedAt: // j kept failing while a later attempt succeeded
		return true
	case t.lastSuccess > j.startedAt:
		return true
	default:
		isBusy := t.busy.jobs > 0 || t.budget.hasCredit(now.Tick)
		return isBusy && t.lastSuccess != 0 && now.Tick.Sub(t.lastSuccess) < successWindow
	}
}

func (q *Queue) openCircuit(t *target, cause Outcome, now Now) {
	q.events = append(q.events, Event{Kind: CircuitOpened, Target: t.name, Error: cause.Error})
	t.circuitBreaker = circuitBreaker{
		open:           true,
		generation:     t.generation + 1,
		openedAt:       now.Tick,
		nextProbe:      now.Tick.Add(q.policy.Backoff.computeProbeInterval(0)),
		newestUnprobed: t.newestUnprobed,
	}
	q.health.addOpenTarget(t)
	q.parkReadyJobs(t, now)
}

func (q *Queue) closeCircuit(t *target, now Now) {
	q.events = append(q.events, Event{Kind: CircuitClosed, Target: t.name, Duration: now.Tick.Sub(t.openedAt)})
	t.circuitBreaker = circuitBreaker{generation: t.generation + 1, newestUnprobed: t.newestUnprobed}
	q.health.removeOpenTarget(t)
	q.setConcurrencyLimit(t, t.busy.jobs+2, now) // attempts from before the outage may still hang
}

func (q *Queue) parkReadyJobs(t *target, now Now) {
	for _, l := range [...]*lane{&t.first, &t.retry} {
		for l.ready.first != nil {
			q.parkReadyJob(l.ready.first, now)
		}
	}
}

func (q *Queue) setConcurrencyLimit(t *target, limit int, now Now) {
	t.concurrencyLimit, t.nextLimitIncrease = min(limit, q.policy.Workers), now.Tick.Add(limitIncreaseInterval)
}

// raiseConcurrencyLimit doubles a limit that slow or failing jobs have occupied for
// limitIncreaseInterval, and returns when to check again.
func (q *Queue) raiseConcurrencyLimit(t *target, now Now) store.Instant {
	if t.busy.jobs < t.concurrencyLimit || t.concurrencyLimit >= q.policy.Workers {
		return store.Never
	}
	if now.Tick >= t.nextLimitIncrease {
		q.setConcurrencyLimit(t, 2*t.concurrencyLimit, now)
	}
	return t.nextLimitIncrease
}
