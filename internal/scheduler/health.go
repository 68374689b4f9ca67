package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// maxFinalRefusals is how many consecutive [Refused] outcomes are taken to be about their jobs.
const maxFinalRefusals = 5

// A failure is slow if it timed out, or took minSlowFailure and twice as long as recent successes.
const minSlowFailure = 5 * time.Second

// targetHealth summarizes the recent outcomes of a target.
type targetHealth struct {
	lastSuccess      store.Instant // when the last successful attempt returned, or zero
	lastSuccessStart store.Instant // the latest start of one
	lastFailure      store.Instant
	lastAnswer       store.Instant // when an attempt last returned without timing out

	// Since the last success.
	failingSince        store.Instant
	consecutiveFailures int
	refusalCount        int
	timedOutJobs        int // consecutive attempts that timed out, not counting retries
	unavailableJobs     int // consecutive Unavailable outcomes, not counting those of one job in a row
	lastUnavailableJob  store.ID

	lastFailureWasSlow bool
	lastRetryFailed    bool
	retriesAreSlow     bool // a job in the retry lane probably failed slowly

	hangingSince store.Instant // if not zero, the target is in the health report
}

func (q *Queue) recordSuccess(j *Job, now Now) {
	t := j.target
	t.lastAnswer, t.lastSuccess, t.lastSuccessStart = now.Tick, now.Tick, max(t.lastSuccessStart, j.startedAt)
	if j.startedAt >= t.failingSince { // an attempt from before says nothing about the account now
		t.refusalCount = 0
	}
	t.consecutiveFailures, t.timedOutJobs, t.unavailableJobs, t.lastFailureWasSlow = 0, 0, 0, false
	if len(j.Failures) > 0 {
		t.budget.depositCredit(retrySuccessCredit, now.Tick)
	} else {
		t.budget.depositCredit(firstSuccessCredit, now.Tick)
	}
	if j.lane.isRetry {
		t.lastRetryFailed, t.retriesAreSlow = false, false
	}
	q.clearHanging(t, now)
	q.endFailureRun(j, now)
	q.updateCircuitAfterSuccess(j, now)
}

func (q *Queue) recordFailure(j *Job, o Outcome, now Now) {
	t := j.target
	if t.consecutiveFailures == 0 && t.refusalCount == 0 {
		t.failingSince = now.Tick
	}
	t.lastFailure = now.Tick
	t.consecutiveFailures++
	if o.Kind != Unavailable {
		t.unavailableJobs = 0
	} else if j.ID != t.lastUnavailableJob {
		t.unavailableJobs, t.lastUnavailableJob = t.unavailableJobs+1, j.ID
	}
	q.recordFailureDuration(j, o, now)
	if j.Metadata.FirstFailedAt == 0 {
		j.Metadata.FirstFailedAt = now.Tick
		// So that a success at this same instant, but earlier, does not count as a later one.
		t.lastSuccessStart = min(t.lastSuccessStart, now.Tick-1)
	}
}

func (q *Queue) recordFailureDuration(j *Job, o Outcome, now Now) {
	t := j.target
	isSlow := o.TimedOut || now.Tick.Sub(j.startedAt) >= max(minSlowFailure, 2*q.recentDurations.peakSuccess)
	t.lastFailureWasSlow = isSlow
	if j.lane.isRetry {
		t.lastRetryFailed, t.retriesAreSlow = true, isSlow
	} else if isSlow && o.Kind != Unavailable {
		t.retriesAreSlow = true
	}
	// A slow Unavailable is a connection that timed out. Other slow errors are answers, and a
	// retry that times out is more likely the job's fault, so neither delays first attempts.
	switch timedOut := o.TimedOut || isSlow && o.Kind == Unavailable; {
	case !timedOut:
		t.lastAnswer, t.timedOutJobs = now.Tick, 0
	case !j.lane.isRetry:
		if t.timedOutJobs++; t.timedOutJobs == 1 {
			q.suspectOtherTargets(now)
		}
	}
}

// isRefusalFinal decides whether a [Refused] outcome is about j, or about the account that all
// of the target's jobs use. previousFailure is the time of j's failure before this one.
func (t *target) isRefusalFinal(j *Job, previousFailure store.Instant) bool {
	t.refusalCount++
	if j.Metadata.Refused {
		return t.lastSuccessStart >= previousFailure
	}
	return t.refusalCount <= maxFinalRefusals
}
