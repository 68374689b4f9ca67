// Package scheduler holds Later's rules: order, retries, circuit breakers and limits.
//
// It is a state machine with no I/O, locks, goroutines or clock. The caller
// passes the time in, asks what to do, and reports the result:
//
//	Queue.NextJob        the job to start            Queue.FinishAttempt      its outcome
//	Shard.NextOperation  the store call to make      Shard.CompleteOperation  its result
//
// A shard has at most one operation in progress. Other calls may be made meanwhile.
//
// Memory holds a bounded prefetch window of jobs for each shard. A job that
// cannot run soon is parked in the store and removed from memory. Two
// invariants keep the order of a key through that, and through any crash:
//
//   - The parked jobs of a key are older than its jobs in the inbox.
//   - Of the parked jobs of a key, the first and no other is in an index.
//
// Each target has two lanes, one for first attempts and one for retries, and
// the workers serve all lanes round robin. Work that is likely to fail also
// needs a slot of a bulkhead, so it cannot occupy all workers.
package scheduler

import (
	"math/rand/v2"
	"slices"

	"github.com/later-queue/later/internal/store"
)

// Bounds on memory that do not depend on the policy.
const (
	// maxDetachedJobs and maxDetachedBytes bound the stuck attempts that give up
	// their worker. Further ones keep it, or they would accumulate without limit.
	maxDetachedJobs  = 1024
	maxDetachedBytes = 64 << 20

	// No job starts while the running jobs have maxRunningBytes. A named target may use half.
	maxRunningBytes = 128 << 20
)

// A Queue schedules the jobs of one queue's shards onto its workers.
type Queue struct {
	policy Policy
	rng    *rand.Rand
	shards []*Shard

	stopped         bool
	drain           *drainState // nil until [Queue.BeginDrain]
	lastCompletion  store.Instant
	recentDurations durationLog

	runningJobs  jobList    // in the order of their starts
	runningCount int        // attempts that have not returned
	stuckCount   int        // those of them that outlived their timeout
	busy         jobCounter // those that occupy a worker
	detached     jobCounter // those that do not

	targets          map[string]*target
	overflow         [overflowBucketCount]*target // created on first use
	hasNamedTargets  bool                         // if set, targets share the workers: see canStartJob
	readyLanes       laneQueue                    // have a ready job; served round robin
	throttledTargets []*target                    // have work, and their share of the workers: see rescheduleThrottledTargets
	timers           timerHeap
	bulkheads        bulkheads
	rateLimitResume  store.Instant // see restoreRateLimits

	committedJobs   fifo[*Job]       // waited for a commit before they could run
	releasedPermits []CrashIsolation // for [Queue.TakeReleasedPermits]

	health healthReport
	events []Event
}

// New returns a queue with no shards. The seed determines its jitter.
func New(policy Policy, seed uint64) *Queue {
	return &Queue{
		policy:    policy,
		rng:       rand.New(rand.NewPCG(seed, seed)),
		targets:   map[string]*target{},
		bulkheads: newBulkheads(policy.Workers),
		health:    healthReport{nextHangCheck: store.Never},
	}
}

// NextJob returns a job to start now, or nil. Call it until it returns nil
// after every call that changes the queue, and at [Queue.NextTimer].
// The caller must check [Job.NeedsPermit] before it runs the job.
func (q *Queue) NextJob(now Now) *Job {
	for q.committedJobs.len() > 0 {
		if j := q.committedJobs.pop(); q.confirmStart(j, now) {
			return j
		}
	}
	if q.stopped {
		return nil
	}
	q.fireTimers(now)
	q.rescheduleThrottledTargets(now)
	for skipped := 0; ; {
		if q.assignSlots(now); skipped >= q.readyLanes.len() || !q.hasFreeWorker() {
			return nil
		}
		l := q.readyLanes.pop()
		j := l.ready.first
		if j == nil || q.computeStartTime(l, now) > now.Tick || !q.hasSlot(l, q.selectBulkhead(l, now)) ||
			l.slot != nil && !q.canStartJob(l.target) {
			l.inReadyLanes = false
			q.rescheduleTarget(l.target, now)
			continue
		}
		q.readyLanes.push(l)
		switch {
		case j.isExpired(now):
			j.shard.cancelJob(j, store.Expired, now)
		case !q.canStartJob(l.target):
			skipped++
		case q.mustHoldJob(j):
			q.holdCrashingJob(j, now)
		case q.drain != nil && !q.canFinishBeforeDeadline(now):
			q.Stop()
			return nil
		default:
			if q.startJob(j, now); !j.awaitsCommit {
				return j
			}
		}
	}
}

// confirmStart reports whether a job that waited for a commit goes to the caller now. If not, it
// is interrupted, or waits for another commit.
func (q *Queue) confirmStart(j *Job, now Now) bool {
	j.awaitsCommit = false
	switch s, isStale := j.shard, j.hasStaleRateRecord(now); {
	case s.dropped:
	case j.isExpired(now) || s.pausedByOperator || isStale && q.stopped:
		q.FinishAttempt(j, Outcome{Kind: Interrupted}, now)
		return false
	case isStale:
		q.writeRateRecord(j, now)
		s.startAfterCommit(j)
		return false
	}
	q.restartRateLimitInterval(j.target, now)
	return true
}

func (q *Queue) hasFreeWorker() bool {
	return q.busy.jobs < q.policy.Workers && q.busy.bytes < maxRunningBytes
}

// canStartJob reports whether t may have another job running. With named
// targets, t takes a worker only while it holds fewer than are free, so a slow
// target leaves at least as many workers as it occupies. If the result is false,
// t has a running job.
func (q *Queue) canStartJob(t *target) bool {
	if t.busy.jobs == 0 {
		return true
	}
	return t.busy.jobs < t.concurrencyLimit &&
		(!q.hasNamedTargets || t.busy.jobs < q.policy.Workers-q.busy.jobs && t.busy.bytes < maxRunningBytes/2)
}

// rescheduleThrottledTargets resumes the targets whose share has grown because jobs of other
// targets ended. Each has a running job, so there are no more of them than workers.
func (q *Queue) rescheduleThrottledTargets(now Now) {
	for i := len(q.throttledTargets) - 1; i >= 0 && q.hasFreeWorker(); i-- {
		if t := q.throttledTargets[i]; q.canStartJob(t) {
			q.throttledTargets, t.isThrottled = slices.Delete(q.throttledTargets, i, i+1), false
			q.rescheduleTarget(t, now)
		}
	}
}

func (q *Queue) startJob(j *Job, now Now) {
	l, t := j.lane, j.target
	j.setPhase(running)
	j.startedAt, j.isolation = now.Tick, q.selectIsolation(j, now)
	j.slot, l.slot = l.slot, nil
	q.busy.add(j, +1)
	t.busy.add(j, +1)
	q.runningCount++
	j.shard.runningCount++

	t.preferRetry = !l.isRetry
	if l.isRetry {
		t.budget.withdrawRetry(now.Tick)
	}
	t.beginAttempt(j)
	q.recordTargetStart(t, now)
	q.consumeRateLimit(j, now)
	q.health.nextHangCheck = min(q.health.nextHangCheck, now.Tick.Add(q.computeHangThreshold()))
	q.rescheduleTarget(t, now)
	if j.isFromOverflow() {
		q.rescheduleTarget(j.source.target, now)
	}
}

func (q *Queue) fireTimers(now Now) {
	for len(q.timers) > 0 && q.timers[0].timerAt <= now.Tick {
		q.rescheduleTarget(q.timers[0], now)
	}
	if q.health.nextHangCheck <= now.Tick {
		q.findHangingTargets(now)
	}
}

// NextTimer returns the instant at which the passing of time alone next gives
// the queue something to do, or [store.Never].
func (q *Queue) NextTimer(now Now) store.Instant {
	if q.stopped {
		return store.Never
	}
	at := q.health.nextHangCheck
	if len(q.timers) > 0 {
		at = min(at, q.timers[0].timerAt)
	}
	for _, s := range q.shards {
		// What is already due waits for the shard's operation in progress, or for
		// space in the prefetch window, which the next start or completion frees.
		for _, shardAt := range [...]store.Instant{s.nextDue, s.computeReadAheadTime(), s.computeCommandPollTime(now)} {
			if shardAt > now.Tick && shardAt < store.Held {
				at = min(at, shardAt)
			}
		}
	}
	return at
}
