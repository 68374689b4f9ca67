package scheduler

import (
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	// maxDrainOutage is the longest outage that a drain waits for, unless the store is volatile.
	// A run of minDrainOutageFailures plain errors counts as one here.
	maxDrainOutage         = 2 * time.Second
	minDrainOutageFailures = 10

	// maxSampleAge is how long before a drain an attempt must have ended to predict its durations.
	maxSampleAge = time.Minute

	// drainRetryDelay postpones a retry that is past the drain's horizon.
	drainRetryDelay = 100 * time.Millisecond
)

// DrainOptions say which future work a drain waits for. It always waits for the
// jobs that can run now, and can be expected to end before the deadline.
type DrainOptions struct {
	// Deadline is when running jobs will be cancelled.
	Deadline store.Instant

	// MaxWait bounds the wait for a retry, a delay or a rate limit. It counts from the start
	// of the drain, or from the last completion if that is later. Completions are finite, so
	// a job that always fails cannot prolong the drain.
	MaxWait time.Duration

	// Volatile says that the jobs which are left will be lost. The drain then ignores MaxWait,
	// waits for outages of any length, and starts jobs until the deadline.
	Volatile bool
}

type drainState struct {
	DrainOptions
	start store.Instant
}

// BeginDrain prepares the queue for [Queue.IsDrained].
func (q *Queue) BeginDrain(options DrainOptions, now Now) {
	q.drain = &drainState{DrainOptions: options, start: now.Tick}
}

// IsDraining reports whether [Queue.BeginDrain] was called.
func (q *Queue) IsDraining() bool { return q.drain != nil }

func (q *Queue) computeDrainHorizon() store.Instant {
	if q.drain.Volatile {
		return q.drain.Deadline
	}
	from := max(q.drain.start, q.lastCompletion)
	return from.Add(min(q.drain.MaxWait, q.drain.Deadline.Sub(from)))
}

// computeDrainRetryTime keeps overlapping retries from prolonging a drain past its horizon.
func (q *Queue) computeDrainRetryTime(now Now) store.Instant {
	if q.drain != nil && now.Tick > q.computeDrainHorizon() {
		return now.Tick.Add(drainRetryDelay)
	}
	return 0
}

// IsDrained reports whether all the work that the drain waits for is completed and
// committed. It does not wait for stuck attempts. A stopped queue is drained
// when its other attempts have returned.
func (q *Queue) IsDrained() bool {
	if q.runningCount > q.stuckCount {
		return false
	}
	if q.stopped {
		return true
	}
	until := q.computeDrainHorizon()
	if slices.ContainsFunc(q.shards, func(s *Shard) bool { return !s.isDrained(until) }) {
		return false
	}
	return q.isPausedByOperator() || !slices.ContainsFunc(q.timers, func(t *target) bool {
		return t.hasWork() && t.timerAt <= until && (q.drain.Volatile || !t.hasLongOutage())
	})
}

func (t *target) hasLongOutage() bool {
	if t.open {
		return t.timerAt.Sub(t.openedAt) > maxDrainOutage
	}
	return t.consecutiveFailures >= minDrainOutageFailures && t.timerAt.Sub(t.failingSince) > maxDrainOutage
}

func (s *Shard) isDrained(until store.Instant) bool {
	return !s.hasChanges() && s.committing == nil && !s.polling && !s.commandsChanged &&
		!s.hasUnread(max(until, s.runnableUntil)) && !s.hasScanRequests()
}

// canFinishBeforeDeadline predicts whether a job that starts now ends in time. One that does
// not is cancelled, and repeated by the next owner although it may have had its effect.
func (q *Queue) canFinishBeforeDeadline(now Now) bool {
	if q.drain.Volatile {
		return true
	}
	total := q.drain.Deadline.Sub(q.drain.start)
	var longest time.Duration
	sampleCount, outlierCount := 0, 0 // outliers would not have fitted in the whole drain
	for _, sample := range q.recentDurations.samples {
		if q.drain.start.Sub(sample.endedAt) > maxSampleAge {
			continue
		}
		if sampleCount++; sample.duration+sample.duration/2 > total {
			outlierCount++
		} else {
			longest = max(longest, sample.duration)
		}
	}
	return 2*outlierCount <= sampleCount && longest+longest/2 <= q.drain.Deadline.Sub(now.Tick)
}

// A durationLog has the durations of a queue's recent attempts.
type durationLog struct {
	samples     [32]durationSample // a ring
	count       int
	peakSuccess time.Duration // a maximum of the successful ones, which decays
}

type durationSample struct {
	duration time.Duration
	endedAt  store.Instant
}

func (l *durationLog) addDuration(duration time.Duration, succeeded bool, now Now) {
	l.samples[l.count%len(l.samples)] = durationSample{duration, now.Tick}
	l.count++
	if succeeded {
		l.peakSuccess = max(duration, l.peakSuccess-l.peakSuccess/32)
	}
}

// Stop ends the starting of jobs and the polling of shards, permanently.
// Attempts in progress still finish, and their outcomes are still committed.
func (q *Queue) Stop() { q.stopped = true }

// IsStopped reports whether the queue starts no more jobs, after [Queue.Stop] or near the deadline of a drain.
func (q *Queue) IsStopped() bool { return q.stopped }
