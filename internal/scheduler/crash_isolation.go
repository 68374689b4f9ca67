package scheduler

import (
	"fmt"

	"github.com/later-queue/later/internal/store"
)

// Crash isolation finds a job that kills the process (a poison message).
//
// Nothing is written to start a job, so after a crash any job that was in the
// prefetch window is suspect. A crash marker is committed before a suspect job
// runs, and cleared when its attempt returns. A job whose markers accumulate
// runs alone, and one that still crashes the process is held for an operator.
//
// Permits, which the caller shares between all queues of the process, keep a
// job from being blamed for the crash of another. A job's permit is acquired
// before its marker is written, and released after the marker's removal is committed.
const (
	// maxWindowJobs is more than a prefetch window can hold.
	maxWindowJobs = windowJobs + inboxPageJobs + duePageJobs + maxLaneWindowJobs + lanePageJobs

	exclusiveCrashCount = 2 // from this crash count on, a job runs alone
	holdCrashCount      = 4 // at this crash count, it is held
)

// A CrashIsolation is the kind of permit that a job needs.
type CrashIsolation uint8

// The levels of crash isolation.
const (
	NoIsolation        CrashIsolation = iota // the job is not suspect
	SharedIsolation                          // it may run beside other suspect jobs
	ExclusiveIsolation                       // no other suspect job may run meanwhile
)

// Isolation is the kind of permit that the job's current attempt needs.
func (j *Job) Isolation() CrashIsolation { return j.isolation }

// NeedsPermit reports whether a job from [Queue.NextJob] must not run yet. The
// caller then acquires a permit and calls [Queue.WriteCrashMarker], or else
// finishes the attempt as [Interrupted].
func (j *Job) NeedsPermit() bool { return j.isolation != NoIsolation && !j.hasPermit }

func (q *Queue) mustHoldJob(j *Job) bool {
	return !q.policy.NoCrashIsolation && j.Metadata.CrashCount >= holdCrashCount
}

func (q *Queue) selectIsolation(j *Job, now Now) CrashIsolation {
	switch s, crashCount := j.shard, j.Metadata.CrashCount; {
	case q.policy.NoCrashIsolation:
		return NoIsolation
	case crashCount >= exclusiveCrashCount:
		return ExclusiveIsolation
	case crashCount > 0:
		return SharedIsolation
	case s.suspectJobCount > 0 && j.mayPredateAssignment(now):
		s.suspectJobCount--
		return SharedIsolation
	}
	return NoIsolation
}

// mayPredateAssignment includes a job with a push time in the future, since the clock may have been set back.
func (j *Job) mayPredateAssignment(now Now) bool {
	pushed := now.toInstant(j.Pushed)
	return pushed <= j.shard.assignedAt || pushed > now.Tick
}

// WriteCrashMarker takes over the permit that the caller acquired for j, and
// adds j's crash marker to the next commit. [Queue.NextJob] returns j again
// when that commit is complete.
func (q *Queue) WriteCrashMarker(j *Job, now Now) {
	j.hasPermit = true
	if q.stopped || j.shard.dropped {
		q.FinishAttempt(j, Outcome{Kind: Interrupted}, now)
		return
	}
	j.Metadata.CrashCount++
	j.shard.parkRunningJob(j, now)
	j.shard.startAfterCommit(j)
}

// TakeReleasedPermits returns the permits that were released since the last call.
func (q *Queue) TakeReleasedPermits() []CrashIsolation {
	permits := q.releasedPermits
	q.releasedPermits = nil
	return permits
}

// releasePermitAfterCommit keeps the permit of j until its outcome is durable.
// A crash that another job caused before then would leave j's marker in place.
func (s *Shard) releasePermitAfterCommit(j *Job) {
	switch {
	case !j.hasPermit:
	case s.dropped || !s.hasChanges():
		s.queue.releasedPermits = append(s.queue.releasedPermits, j.isolation)
	default:
		s.effects.permits = append(s.effects.permits, j.isolation)
	}
	j.hasPermit = false
}

func (s *Shard) releasePermits(effects *commitEffects) {
	s.queue.releasedPermits = append(s.queue.releasedPermits, effects.permits...)
	effects.permits = nil
}

// holdCrashingJob parks a ready job until an operator retries it. The lowered
// crash count allows that retry one attempt.
func (q *Queue) holdCrashingJob(j *Job, now Now) {
	message := fmt.Sprintf("the process died the last %d times that this job ran, so it is held until it is retried or skipped", holdCrashCount+1)
	j.addFailure(message, now)
	j.Metadata.CrashCount = holdCrashCount - 1
	q.emitJobEvent(JobHeld, j, "", 0)
	j.shard.parkJob(j, store.DueIndex, store.Held, store.ParkedHeld)
	q.rescheduleTarget(j.target, now)
}
