package scheduler

import (
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	"github.com/later-queue/later/internal/store"
)

// The prefixes of the lanes' index names, which are a stored format.
const (
	firstIndexPrefix         = "target:"
	retryIndexPrefix         = "retry:"
	overflowFirstIndexPrefix = "overflow:"
	overflowRetryIndexPrefix = "overflow-retry:"
)

const (
	// A target that has parked jobs stays in memory. Beyond maxTargets, further targets park
	// theirs in overflow buckets, which are selected by hash and are served like targets. A
	// target that has succeeded, or has not failed, gets lanes of its own up to twice that number,
	// so that it does not wait behind the jobs of unhealthy ones.
	maxTargets          = 20_000
	overflowBucketCount = 64

	// failureRetention is how long the state of an idle target that failed is kept, so that
	// infrequent jobs count toward the same outage and the same retry budget.
	failureRetention = time.Hour
)

// A target is the unit of circuit breaking, retry budgets, concurrency limits and rate limits.
// It stays in memory only while it has jobs or a timer.
type target struct {
	name       string
	isOverflow bool // it only has parked jobs of other targets
	refCount   int  // its jobs in any prefetch window

	first, retry lane
	preferRetry  bool // the retry lane is next if both wait for the rate limit

	busy              jobCounter
	concurrencyLimit  int           // bounds busy; rises gradually after an outage (slow start)
	nextLimitIncrease store.Instant // when concurrencyLimit doubles, if it is reached
	nextStart         store.Instant // the earliest start that the rate limit allows
	uncommittedStart  *Job          // waits for its rate-limit record; further ones would all start with it
	recordedStart     store.Instant // the time in that record
	isThrottled       bool          // it is in Queue.throttledTargets

	targetHealth
	circuitBreaker
	budget   retryBudget
	recovery recoveryState

	timerAt   store.Instant // Never unless it is in Queue.timers
	heapIndex int
}

func (q *Queue) newTarget(name string) *target {
	t := &target{name: name, concurrencyLimit: q.policy.Workers, timerAt: store.Never}
	t.first.target, t.retry.target, t.retry.isRetry = t, t, true
	t.recovery.nextForcedRetry = store.Never
	return t
}

func (q *Queue) getOrCreateTarget(name string) *target {
	t := q.targets[name]
	if t == nil {
		t = q.newTarget(name)
		q.targets[name] = t
		q.hasNamedTargets = q.hasNamedTargets || name != ""
	}
	return t
}

func (q *Queue) getOverflowBucket(number uint64) *target {
	number %= overflowBucketCount
	if q.overflow[number] == nil {
		q.overflow[number] = q.newTarget(strconv.FormatUint(number, 10))
		q.overflow[number].isOverflow = true
	}
	return q.overflow[number]
}

// findLane returns the lane whose index has the given name, or nil for the due index.
func (q *Queue) findLane(index string) *lane {
	kind, name, _ := strings.Cut(index, ":")
	bucket, _ := strconv.ParseUint(name, 10, 64)
	switch kind + ":" {
	case firstIndexPrefix:
		return &q.getOrCreateTarget(name).first
	case retryIndexPrefix:
		return &q.getOrCreateTarget(name).retry
	case overflowFirstIndexPrefix:
		return &q.getOverflowBucket(bucket).first
	case overflowRetryIndexPrefix:
		return &q.getOverflowBucket(bucket).retry
	default:
		return nil
	}
}

// hasOwnIndexes reports whether t parks its jobs in its own lanes, and not in an overflow bucket.
func (q *Queue) hasOwnIndexes(t *target) bool {
	return len(q.targets) <= maxTargets || t.first.hasBacklog() || t.retry.hasBacklog() ||
		(t.lastSuccess != 0 || t.consecutiveFailures == 0) && len(q.targets) <= 2*maxTargets
}

func (t *target) hasWork() bool { return t.first.hasWork() || t.retry.hasWork() }

// rescheduleTarget must follow every change to t. It puts each lane in the ready queue or in
// a bulkhead's queue, requests scans of their indexes, and sets t's timer.
func (q *Queue) rescheduleTarget(t *target, now Now) {
	a, b := &t.first, &t.retry
	if t.preferRetry {
		a, b = b, a
	}
	timerAt := q.raiseConcurrencyLimit(t, now)
	timerAt = min(timerAt, q.rescheduleLane(a, now), q.rescheduleLane(b, now))
	if q.hasNamedTargets && !t.isThrottled && t.hasWork() && !q.canStartJob(t) {
		q.throttledTargets, t.isThrottled = append(q.throttledTargets, t), true
	}
	if t.refCount == 0 && t.busy.jobs == 0 && !t.hasWork() {
		timerAt = q.evictIdleTarget(t, now)
	}
	q.timers.setTimer(t, timerAt)
}

// evictIdleTarget deletes a target that has no jobs, or returns when it may be deleted.
func (q *Queue) evictIdleTarget(t *target, now Now) store.Instant {
	if t.isOverflow || q.targets[t.name] != t {
		return store.Never
	}
	retainUntil := t.nextStart.Add(maxRateSlack) // a new target would get the slack again, and exceed the rate limit
	if len(q.targets) <= maxTargets/2 {
		retainUntil = max(retainUntil, t.lastSuccess.Add(successWindow))
		if t.lastFailure != 0 {
			retainUntil = max(retainUntil, t.lastFailure.Add(failureRetention))
		}
	}
	if now.Tick < retainUntil {
		return retainUntil
	}
	delete(q.targets, t.name)
	if t.open {
		q.health.removeOpenTarget(t)
	}
	return store.Never
}

func hashName(name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // never fails
	return hash.Sum64()
}
