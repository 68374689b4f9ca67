package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later/internal/store"
)

// An Outcome is the result of an attempt. The JSON keys are a stored format: see [AttemptReport].
type Outcome struct {
	Kind       OutcomeKind   `json:"kind"`
	Error      string        `json:"error,omitempty"`
	RetryAfter time.Duration `json:"retry_after_ns,omitempty"` // the delay before the next attempt, if Unavailable or Interrupted
	TimedOut   bool          `json:"timed_out,omitempty"`
}

// An OutcomeKind classifies an [Outcome]. The values are a stored format.
type OutcomeKind uint8

// The kinds of outcome.
const (
	Succeeded   OutcomeKind = iota
	Failed                  // a retryable error, which is always charged as an attempt
	Unavailable             // the handler reported that the target is down; never charged
	Permanent               // an error that is not retryable
	Unreadable              // the payload could not be decoded, so the handler was not called
	Interrupted             // Later cancelled the attempt, which is not charged
	Refused                 // Permanent, unless the target seems to refuse every job: see isRefusalFinal
)

// FinishAttempt records the outcome of a job from [Queue.NextJob].
func (q *Queue) FinishAttempt(j *Job, o Outcome, now Now) {
	s := j.shard
	q.runningCount--
	s.runningCount--
	if j.stuck {
		q.stuckCount--
	}
	if j.detached {
		q.detached.add(j, -1)
	} else {
		q.releaseWorker(j, now)
	}
	if o.Kind != Interrupted {
		q.recentDurations.addDuration(now.Tick.Sub(j.startedAt), o.Kind == Succeeded, now)
	}
	switch {
	case j.phase != running: // it was handed over, or skipped while it was stuck
	case s.dropped:
		j.setPhase(leaving)
		q.releaseJobReferences(j, now)
	default:
		q.applyOutcome(j, o, now)
	}
	s.releasePermitAfterCommit(j)
	q.rescheduleTarget(j.target, now)
}

func (q *Queue) releaseWorker(j *Job, now Now) {
	t := j.target
	q.busy.add(j, -1)
	if t.busy.add(j, -1); t.busy.jobs == 0 {
		q.clearHanging(t, now)
	}
	if t.uncommittedStart == j {
		t.uncommittedStart = nil
	}
	j.releaseSlot()
	t.endAttempt(j)
}

// applyOutcome completes or parks a job whose attempt has returned.
func (q *Queue) applyOutcome(j *Job, o Outcome, now Now) {
	j.Metadata.CrashCount, j.Metadata.HandoverToken = 0, 0
	switch {
	case o.Kind == Succeeded:
		q.recordSuccess(j, now)
		j.Attempts++
		j.shard.completeJob(j, store.Done)
	case j.skipCommandID != 0:
		j.shard.cancelJob(j, store.Skipped, now)
	case o.Kind == Interrupted:
		j.shard.parkJob(j, store.DueIndex, now.Tick.Add(o.RetryAfter), store.ParkedRunning)
	default:
		q.handleFailure(j, o, now)
	}
}

func (q *Queue) handleFailure(j *Job, o Outcome, now Now) {
	t, previousFailure := j.target, getLastFailureTime(&j.History, now)
	o.Error = j.addFailure(o.Error, now)
	q.recordFailure(j, o, now)

	var delay time.Duration
	if o.Kind == Unavailable {
		if q.updateCircuitAfterUnavailable(j, o, now) {
			q.parkInLane(j, &t.first, now.Tick+1, now) // behind all jobs that have not been attempted
			return
		}
		delay = q.policy.Backoff.computeProbeInterval(now.Tick.Sub(j.Metadata.FirstFailedAt))
	} else {
		q.updateCircuitAfterError(j, now)
		j.Attempts++
		isFinal := o.Kind == Permanent || o.Kind == Refused && t.isRefusalFinal(j, previousFailure)
		if isFinal || q.policy.MaxAttempts > 0 && j.Attempts >= q.policy.MaxAttempts {
			q.emitJobEvent(JobDead, j, o.Error, 0)
			j.shard.completeJob(j, store.Dead)
			return
		}
		j.Metadata.Refused = o.Kind == Refused
		delay = q.computeRetryDelay(j, previousFailure, now)
	}
	q.emitJobEvent(JobRetrying, j, o.Error, delay)
	q.parkInLane(j, &t.retry, now.Tick.Add(delay), now)
}

// ReportStuck records that a job's handler ignores its timeout. The job blocks its key
// until [Queue.FinishAttempt], but gives up its worker.
func (q *Queue) ReportStuck(j *Job, message string, now Now) {
	j.stuck = true
	q.stuckCount++
	if q.detached.jobs < maxDetachedJobs && q.detached.bytes < maxDetachedBytes {
		j.detached = true
		q.detached.add(j, +1)
		q.releaseWorker(j, now)
		j.isProbe = false
	}
	if j.phase == running && !j.shard.dropped {
		j.Metadata.CrashCount = 0
		q.emitJobEvent(JobStuck, j, j.addFailure(message, now), 0)
		q.recordFailure(j, Outcome{Kind: Failed, TimedOut: true}, now)
		if j.skipCommandID != 0 {
			j.shard.cancelJob(j, store.Skipped, now)
		} else {
			j.shard.parkRunningJob(j, now)
		}
	}
	j.shard.releasePermitAfterCommit(j)
	q.rescheduleTarget(j.target, now)
}

const (
	maxStoredFailures = 3
	maxErrorBytes     = 1024
)

// addFailure adds a failure to the job's history, and returns text as it is stored: at
// most maxErrorBytes of the input, as valid UTF-8 without NUL.
func (j *Job) addFailure(text string, now Now) string {
	text = strings.Clone(text[:min(len(text), maxErrorBytes)])
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
	recent := j.Failures[max(0, len(j.Failures)-maxStoredFailures+1):]
	// Copied, because a commit in progress may be reading the old slice.
	j.Failures = append(slices.Clip(recent), store.Failure{At: now.Wall, Error: text})
	return text
}
