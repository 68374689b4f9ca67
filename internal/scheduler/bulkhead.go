package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	// freshJobAge is how long after its push a job may use the express bulkhead.
	freshJobAge = 5 * time.Second

	// recentFailureAge is how long after its first failure a target has priority for a slot.
	recentFailureAge = time.Minute

	// maxExpressFailures is how many consecutive fast failures leave a target likely to recover.
	maxExpressFailures = 3
)

// A bulkhead is a share of the workers for attempts that are likely to fail. Each such attempt
// needs one of its slots, so the remaining workers stay free for healthy work.
type bulkhead struct {
	limit, used int

	// The lanes that wait for a slot. The classes take turns, so a lane in a short queue does
	// not wait behind a long one, and none starves.
	waiting      [waitClassCount]fifo[*lane]
	waitingCount int
	turn         int
}

// The wait classes of a bulkhead.
const (
	promising       = iota // see isPromising
	recentlyFailing        // it has been failing fast, for a short time
	longFailing
	waitClassCount
)

type bulkheads struct {
	failing    bulkhead // probes, and retries while those fail
	hanging    bulkhead // the same if they fail slowly; and first attempts of named targets that time out
	unverified bulkhead // first attempts of named targets that may have begun to hang too
	express    bulkhead // for a promising lane that would wait in one of the others; it has no queue

	// Targets often begin to hang together. So from the first timeout of one until suspectUntil,
	// a target that has not answered since suspectSince is unverified.
	suspectSince, suspectUntil store.Instant

	// Until sharedUntil, targets other than lastTarget count as having work.
	lastTarget  string
	sharedUntil store.Instant
}

// newBulkheads gives hanging and express a quarter of the workers together, and leaves an eighth
// that neither hanging nor unverified can take.
func newBulkheads(workers int) bulkheads {
	hanging := max(1, workers/5)
	return bulkheads{
		failing:    bulkhead{limit: max(1, workers/4)},
		hanging:    bulkhead{limit: hanging},
		unverified: bulkhead{limit: max(1, workers-hanging-max(1, workers/8))},
		express:    bulkhead{limit: max(1, workers/4-hanging)},
	}
}

// computeTimeoutSpan is long enough for attempts that start now to time out, and for the next ones to start.
func (q *Queue) computeTimeoutSpan() time.Duration { return 2*q.policy.Timeout + time.Second }

// suspectOtherTargets records the first timeout of a target.
func (q *Queue) suspectOtherTargets(now Now) {
	b := &q.bulkheads
	if now.Tick >= b.suspectUntil {
		b.suspectSince = now.Tick
	}
	b.suspectUntil = now.Tick.Add(q.computeTimeoutSpan())
}

func (q *Queue) recordTargetStart(t *target, now Now) {
	if b := &q.bulkheads; t.name != b.lastTarget {
		b.lastTarget, b.sharedUntil = t.name, now.Tick.Add(q.computeTimeoutSpan())
	}
}

// selectBulkhead returns the bulkhead in which the lane's next attempt needs a slot, or nil.
func (q *Queue) selectBulkhead(l *lane, now Now) *bulkhead {
	b := &q.bulkheads
	switch t := l.target; {
	case t.isOverflow:
		return nil // its jobs get their slots through their own targets
	case t.open && t.lastFailureWasSlow, !t.open && l.isRetry && t.retriesAreSlow:
		return &b.hanging
	case t.open, l.isRetry && (t.lastRetryFailed || q.hasNamedTargets && t.lastSuccess == 0):
		return &b.failing
	case l.isRetry || !q.hasNamedTargets:
		return nil
	case t.timedOutJobs > 0 && (t.name != b.lastTarget || now.Tick < b.sharedUntil):
		return &b.hanging
	case t.timedOutJobs == 0 && now.Tick < b.suspectUntil && t.lastAnswer < b.suspectSince:
		return &b.unverified
	default:
		return nil
	}
}

// hasSlot reports whether the lane holds what the result of selectBulkhead requires, and no more.
func (q *Queue) hasSlot(l *lane, required *bulkhead) bool {
	return l.slot == required || required != nil && l.slot == &q.bulkheads.express
}

// isPromising reports whether the lane's next attempt will probably not hang, although it needs a slot.
func (l *lane) isPromising(now Now) bool {
	t := l.target
	if t.open || l.isRetry {
		return !t.lastFailureWasSlow && !t.retriesAreSlow && t.lastFailure != 0 && t.consecutiveFailures <= maxExpressFailures
	}
	// One timeout may be the fault of that job.
	return t.timedOutJobs <= 1 && l.ready.first != nil && now.Wall.Sub(l.ready.first.Pushed) < freshJobAge
}

// acquireSlot reports whether the lane has the slot that it needs, if any. If not, the lane is
// rescheduled when a slot is assigned to it, or when its target may start a job.
func (q *Queue) acquireSlot(l *lane, now Now) bool {
	b := q.selectBulkhead(l, now)
	switch {
	case b == nil:
		l.releaseSlot()
		return true
	case !q.canStartJob(l.target):
		l.releaseSlot()
		return false
	case q.hasSlot(l, b):
		return true
	}
	if express := &q.bulkheads.express; (b.used >= b.limit || b.waitingCount > 0) && express.used < express.limit && l.isPromising(now) {
		b = express
	} else if b == l.awaitedSlot {
		return false
	}
	l.releaseSlot()
	if b.used < b.limit && b.waitingCount == 0 {
		b.used++
		l.slot = b
		return true
	}
	l.awaitedSlot = b
	b.waiting[l.classifyWait(now)].push(l)
	b.waitingCount++
	return false
}

func (l *lane) classifyWait(now Now) int {
	switch t := l.target; {
	case l.isPromising(now), l.isRetry && t.consecutiveFailures <= 1 && !t.lastRetryFailed:
		return promising
	case t.consecutiveFailures > 0 && !t.lastFailureWasSlow && now.Tick.Sub(t.failingSince) < recentFailureAge:
		return recentlyFailing
	default:
		return longFailing
	}
}

// releaseSlot gives up an unused slot, or the wait for one. The entry in the bulkhead's
// queue is discarded when its turn comes.
func (l *lane) releaseSlot() {
	if l.slot != nil {
		l.slot.used--
	}
	l.slot, l.awaitedSlot = nil, nil
}

func (j *Job) releaseSlot() {
	if j.slot != nil {
		j.slot.used--
		j.slot = nil
	}
}

// assignSlots gives the free slots to waiting lanes.
func (q *Queue) assignSlots(now Now) {
	for _, b := range [...]*bulkhead{&q.bulkheads.failing, &q.bulkheads.hanging, &q.bulkheads.unverified} {
		for b.waitingCount > 0 && b.used < b.limit {
			if l := b.popWaitingLane(); l.awaitedSlot == b {
				b.used++
				l.slot, l.awaitedSlot = b, nil
				q.rescheduleTarget(l.target, now)
			}
		}
	}
}

// popWaitingLane takes the newest promising lane, and the oldest of another class. When many
// targets fail together all look promising at first, and a later one must not wait for them.
func (b *bulkhead) popWaitingLane() *lane {
	b.waitingCount--
	for {
		b.turn = (b.turn + 1) % (2 * waitClassCount)
		switch waiting := &b.waiting[b.turn%waitClassCount]; {
		case waiting.len() == 0:
		case b.turn == promising: // every other turn, so that the oldest does not starve
			return waiting.popLast()
		default:
			return waiting.pop()
		}
	}
}
