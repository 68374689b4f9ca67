package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	// forcedRetryInterval is a little under the 30 s that are promised, to allow for the read.
	forcedRetryInterval = maxProbeInterval - time.Second

	// minRunDuration keeps isolated failures from overriding the backoff of other jobs.
	minRunDuration = time.Second
)

// A failureRun is a period in which a target's attempts failed with plain errors, and none succeeded.
type failureRun struct {
	start, end store.Instant // end is exclusive
	maxDue     store.Instant // the latest end of a backoff that it caused
	jobCount   int
}

func (r *failureRun) includesFailure(at store.Instant) bool { return r.start <= at && at < r.end }

// A recoveryState makes work resume promptly after a run of plain errors, although each job's
// backoff may have reached minutes. It applies only to the default backoff.
//
// During the run, a forced retry ignores the backoff of one job every forcedRetryInterval. When
// a job of the run succeeds, a sweep reads the retry lane's indexes beyond the present, and takes
// the jobs that failed in the run. The retry budget paces it, and it writes nothing.
type recoveryState struct {
	current failureRun // in progress
	ended   failureRun // ended by a success, but none of its own jobs has succeeded yet
	swept   failureRun // of the last sweep

	nextForcedRetry store.Instant
}

// canForceRetries is false if an early retry would override the user's backoff, or use up a limited attempt.
func (q *Queue) canForceRetries() bool { return !q.policy.CustomBackoff && q.policy.MaxAttempts == 0 }

// computeRetryDelay returns the backoff of a job whose attempt was charged, and adds the
// failure to its target's run. previousFailure is the time of the job's failure before.
func (q *Queue) computeRetryDelay(j *Job, previousFailure store.Instant, now Now) time.Duration {
	r, delay := &j.target.recovery, q.policy.Backoff.computeRetryDelay(j.Attempts, q.rng)
	if q.policy.CustomBackoff {
		return delay
	}
	if j.startedAt < r.swept.end { // it was in flight when the target recovered
		delay = q.policy.Backoff.Initial
	}
	if r.current.jobCount == 0 {
		r.current.start = now.Tick
	}
	if r.current.jobCount == 0 || previousFailure < r.current.start {
		r.current.jobCount++
	}
	r.current.maxDue = max(r.current.maxDue, now.Tick.Add(delay))
	if q.canForceRetries() {
		r.nextForcedRetry = max(j.startedAt.Add(forcedRetryInterval), now.Tick.Add(q.policy.Backoff.Initial))
	}
	return delay
}

// endFailureRun records the success of j.
func (q *Queue) endFailureRun(j *Job, now Now) {
	t := j.target
	r := &t.recovery
	if r.current.jobCount == 0 && r.ended.jobCount == 0 {
		return
	}
	if r.ended.maxDue <= now.Tick { // all of its jobs are due anyway
		r.ended = failureRun{}
	}
	run := r.current
	r.current, run.end = failureRun{}, now.Tick
	// A single job that fails among successes keeps its backoff, unless a retry ends the run.
	// A short run counts if it continues an earlier one.
	isLong := run.end.Sub(run.start) >= minRunDuration || r.ended.jobCount > 0
	if isLong && (run.jobCount > 1 || run.jobCount == 1 && j.lane.isRetry) {
		if r.ended.jobCount > 0 {
			run.start, run.maxDue, run.jobCount = r.ended.start, max(run.maxDue, r.ended.maxDue), run.jobCount+r.ended.jobCount
		}
		if r.ended = run; q.canForceRetries() {
			r.nextForcedRetry = now.Tick // finds out whether the run's own jobs succeed too
		}
	}
	if len(j.Failures) > 0 && (r.ended.end == now.Tick || r.ended.includesFailure(getLastFailureTime(&j.History, now))) {
		t.beginSweep(now)
	}
	if r.ended.jobCount == 0 {
		r.nextForcedRetry = store.Never
	}
}

func (t *target) beginSweep(now Now) {
	r := &t.recovery
	previous := r.swept
	r.swept, r.ended = r.ended, failureRun{}
	for i := range t.retry.indexes {
		if t.retry.indexes[i].sweepFrom != 0 { // the previous sweep is unfinished
			r.swept.start, r.swept.maxDue = min(r.swept.start, previous.start), max(r.swept.maxDue, previous.maxDue)
		}
		t.retry.indexes[i].sweepFrom = now.Tick
	}
}

// restoreFailureRun assumes that the retries which a previous owner parked failed in one run.
func (q *Queue) restoreFailureRun(t *target, lastCommit store.Instant, now Now) {
	if q.policy.CustomBackoff || t.isOverflow {
		return
	}
	t.recovery.ended = failureRun{start: 1, end: now.Tick + 1, maxDue: now.Tick.Add(q.policy.Backoff.Max), jobCount: 1}
	if q.canForceRetries() {
		t.recovery.nextForcedRetry = min(t.recovery.nextForcedRetry, min(lastCommit, now.Tick).Add(forcedRetryInterval))
	}
}
