package scheduler

import (
	"slices"

	"github.com/later-queue/later/internal/store"
)

// A lane holds one kind of a target's work: its first attempts, or its retries. Its jobs are
// ready in memory, or parked in an index of the same name in each shard. That index is sorted
// by push time for first attempts, and by the end of the backoff for retries.
type lane struct {
	target  *target
	isRetry bool

	ready            jobList
	loadedCount      int         // the jobs that were read from its indexes and still wait
	indexes          []laneIndex // one for each shard that may have jobs in it
	uncommittedParks int

	inReadyLanes bool
	slot         *bulkhead // granted for its next start
	awaitedSlot  *bulkhead // it is in this bulkhead's queue
}

// A laneIndex is what is known of a lane's index in one shard.
type laneIndex struct {
	shard         *Shard
	nextDue       store.Instant // when its first unread job may be read
	sweepFrom     store.Instant // if not zero, the part that a sweep has yet to read: see recoveryState
	scanRequested bool
}

func (l *lane) getIndexName() string {
	switch t := l.target; {
	case t.isOverflow && l.isRetry:
		return overflowRetryIndexPrefix + t.name
	case t.isOverflow:
		return overflowFirstIndexPrefix + t.name
	case l.isRetry:
		return retryIndexPrefix + t.name
	default:
		return firstIndexPrefix + t.name
	}
}

func (l *lane) hasBacklog() bool { return len(l.indexes) > 0 || l.uncommittedParks > 0 }

func (l *lane) hasWork() bool { return l.ready.first != nil || l.hasBacklog() }

func (l *lane) findIndex(s *Shard) *laneIndex {
	for i := range l.indexes {
		if l.indexes[i].shard == s {
			return &l.indexes[i]
		}
	}
	return nil
}

// addIndex records that the lane's index in s has a job that may be read from due on.
func (l *lane) addIndex(s *Shard, due store.Instant) *laneIndex {
	index := l.findIndex(s)
	if index == nil {
		l.indexes = append(l.indexes, laneIndex{shard: s, nextDue: store.Never})
		index = &l.indexes[len(l.indexes)-1]
	}
	if index.nextDue = min(index.nextDue, due); !l.isRetry {
		index.nextDue = 0
	}
	return index
}

func (l *lane) removeIndex(s *Shard) {
	l.indexes = slices.DeleteFunc(l.indexes, func(index laneIndex) bool { return index.shard == s })
}

func (index *laneIndex) getReadTime() store.Instant {
	if index.sweepFrom != 0 {
		return 0
	}
	return index.nextDue
}

// computeWorkTime returns when the lane has a job to start, whatever the state of its target.
func (l *lane) computeWorkTime() store.Instant {
	if l.ready.first != nil {
		return 0
	}
	at := store.Never
	for i := range l.indexes {
		at = min(at, l.indexes[i].getReadTime())
	}
	if l.isRetry && len(l.indexes) > 0 {
		at = min(at, l.target.recovery.nextForcedRetry)
	}
	return at
}

// computeStartTime returns when the lane may start a job, or Never if that depends on an event.
func (q *Queue) computeStartTime(l *lane, now Now) store.Instant {
	t := l.target
	if t.uncommittedStart != nil {
		return store.Never
	}
	at := max(l.computeWorkTime(), t.nextStart, q.rateLimitResume)
	if t.open {
		at = max(at, t.computeProbeTime(l, now))
	}
	if l.isRetry {
		at = max(at, t.budget.computeNextRetry(now.Tick), q.computeDrainRetryTime(now))
	}
	return at
}

// rescheduleLane returns when to reschedule the lane if no event does so first.
func (q *Queue) rescheduleLane(l *lane, now Now) store.Instant {
	startTime := store.Never
	if l.hasWork() {
		startTime = q.computeStartTime(l, now)
	}
	if startTime > now.Tick {
		l.releaseSlot()
		return startTime
	}
	if !q.acquireSlot(l, now) {
		return store.Never
	}
	if l.ready.first != nil && !l.inReadyLanes {
		l.inReadyLanes = true
		q.readyLanes.push(l)
	}
	return q.requestScans(l, now)
}

// requestScans refills a lane that can start a job, and returns when another of its indexes is due.
func (q *Queue) requestScans(l *lane, now Now) store.Instant {
	t, nextDue := l.target, store.Never
	// Scan only if t can start a job now. Otherwise a full prefetch window would load and
	// evict the same jobs for as long as t hangs.
	if len(l.indexes) == 0 || !q.canStartJob(t) || l.loadedCount >= min(q.computePrefetchLimit(l, now), q.policy.Workers) {
		return nextDue
	}
	earliest := &l.indexes[0]
	// The offset spreads the probes of an outage over the shards.
	for i := range l.indexes {
		index := &l.indexes[(i+t.failedProbes)%len(l.indexes)]
		if index.nextDue < earliest.nextDue {
			earliest = index
		}
		if index.getReadTime() > now.Tick {
			nextDue = min(nextDue, index.nextDue)
			continue
		}
		if t.open && l.ready.first != nil {
			return store.Never
		}
		if index.shard.requestScan(l, index); t.open {
			return store.Never
		}
	}
	if l.isRetry && l.ready.first == nil && t.recovery.nextForcedRetry <= now.Tick {
		earliest.shard.requestScan(l, earliest)
	}
	return nextDue
}

// overflowPrefetchJobs bounds the waiting jobs of an overflow lane. Each may have a target of its own.
const overflowPrefetchJobs = 4

// computePrefetchLimit returns about how many of the lane's jobs can start soon, and at least one.
func (q *Queue) computePrefetchLimit(l *lane, now Now) int {
	t := l.target
	limit := q.policy.RateLimit.capToStartsWithin(rateLimitLookahead, lanePageJobs)
	switch {
	case t.isOverflow:
		return overflowPrefetchJobs
	case t.open || l.slot != nil:
		return 1
	case l.isRetry:
		limit = min(limit, t.budget.countAvailableRetries(now.Tick))
	}
	if t.concurrencyLimit < q.policy.Workers {
		limit = min(limit, 8*t.concurrencyLimit)
	}
	return max(limit, 1)
}

// offerToLane takes a job that no other job of its key blocks. The job becomes ready, or is
// parked if it could not start soon or would overtake the older jobs of its lane.
func (q *Queue) offerToLane(j *Job, now Now) {
	l, t := j.lane, j.target
	switch {
	case j.isExpired(now):
		j.shard.cancelJob(j, store.Expired, now)
		return
	case t.open && !t.needsProbeJob(now),
		j.isFromOverflow() && t.nextStart > now.Tick.Add(rateLimitLookahead),
		!t.open && j.source == nil && l.hasBacklog() && j.Reason != store.ParkedByCommand:
		q.parkReadyJob(j, now)
	default:
		j.setPhase(ready)
	}
	q.rescheduleTarget(t, now)
}

// parkReadyJob parks a job that only waits for its turn, in its original position.
func (q *Queue) parkReadyJob(j *Job, now Now) {
	due := now.toInstant(j.Pushed)
	if j.lane.isRetry {
		due = min(j.Due, now.Tick)
	}
	q.parkInLane(j, j.lane, due, now)
}

func (q *Queue) parkInLane(j *Job, l *lane, due store.Instant, now Now) {
	t, reason := j.target, store.ParkedForTarget
	if l.isRetry {
		reason = store.ParkedForRetry
	}
	switch {
	case !q.hasOwnIndexes(t):
		// The target's state may be evicted, so the due time has to carry its wait.
		notBefore := t.nextStart
		if t.open {
			notBefore = max(notBefore, t.retryAfter, now.Tick.Add(maxProbeInterval))
		}
		bucket := q.getOverflowBucket(hashName(t.name))
		if l.isRetry || notBefore > now.Tick {
			l, due = &bucket.retry, max(due, notBefore, now.Tick)
		} else {
			l, due = &bucket.first, now.Tick
		}
	case !l.isRetry && due <= now.Tick:
		t.newestUnprobed = max(t.newestUnprobed, due)
	}
	l.uncommittedParks++
	j.shard.effects.laneParks = append(j.shard.effects.laneParks, lanePark{l, due, getLastFailureTime(&j.History, now)})
	j.shard.parkJob(j, l.getIndexName(), due, reason)
}

// A lanePark is an uncommitted addition to the index of a lane.
type lanePark struct {
	lane          *lane
	due, failedAt store.Instant
}
