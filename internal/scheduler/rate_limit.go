package scheduler

import (
	"strconv"
	"strings"
	"time"

	"github.com/later-queue/later/internal/store"
)

// RateLimit limits a target to Count starts in any span of Period. The zero value is no limit.
// Starts are evenly spaced, so the time of a target's last start is all of its state.
type RateLimit struct {
	Count  int
	Period time.Duration
}

const (
	maxRateSlack = 10 * time.Millisecond

	// From minStoredInterval between starts on, each start is committed before the job runs, in a
	// state record whose value is its Unix time in nanoseconds. The name is a stored format.
	minStoredInterval = time.Second
	rateStatePrefix   = "rate:"

	// The recorded time is ahead by an allowance for the commit, which grows if that is too slow.
	minCommitAllowance = 250 * time.Millisecond
	maxCommitAllowance = time.Minute
)

// computeInterval returns the time between starts. Timers fire late, so up to slack of
// lateness is recovered, and the interval is widened by the same amount to stay within the limit.
func (r RateLimit) computeInterval() (interval, slack time.Duration) {
	n := time.Duration(r.Count)
	slack = min(r.Period/100, maxRateSlack)
	return (r.Period + slack + n - 1) / n, slack
}

// capToStartsWithin caps n at about the number of starts that fit in d, and at least one.
func (r RateLimit) capToStartsWithin(d time.Duration, n int) int {
	if r.Count == 0 {
		return n
	}
	return int(min(float64(n), 1+float64(r.Count)*float64(d)/float64(r.Period)))
}

// consumeRateLimit records the start of j.
func (q *Queue) consumeRateLimit(j *Job, now Now) {
	if q.policy.RateLimit.Count == 0 {
		return
	}
	t := j.target
	interval, slack := q.policy.RateLimit.computeInterval()
	t.nextStart = max(t.nextStart, q.rateLimitResume, now.Tick.Add(-slack)).Add(interval)
	if interval < minStoredInterval {
		return
	}
	q.writeRateRecord(j, now)
	if j.isolation == NoIsolation { // a suspect job waits for its crash marker, which is committed no sooner
		j.shard.startAfterCommit(j)
	}
}

// writeRateRecord adds an upper bound on the start time of j to the next commit.
func (q *Queue) writeRateRecord(j *Job, now Now) {
	t, allowance := j.target, min(max(2*now.Tick.Sub(j.startedAt), minCommitAllowance), maxCommitAllowance)
	t.uncommittedStart, t.recordedStart = j, now.Tick.Add(allowance)
	interval, _ := q.policy.RateLimit.computeInterval()
	start := now.Wall.Add(allowance)
	state := store.StateRecord{Name: rateStatePrefix + t.name, Value: strconv.FormatInt(start.UnixNano(), 10), Expires: start.Add(interval)}
	// Every shard gets the record, because the next owner may be assigned any of them first.
	for _, s := range q.shards {
		s.batch.States = append(s.batch.States, state)
	}
}

// hasStaleRateRecord reports whether j would start later than its record says, so that the
// next owner could start the following job too early.
func (j *Job) hasStaleRateRecord(now Now) bool {
	return j.target.uncommittedStart == j && now.Tick > j.target.recordedStart
}

// restartRateLimitInterval accounts for a job that starts later than consumeRateLimit assumed.
func (q *Queue) restartRateLimitInterval(t *target, now Now) {
	if q.policy.RateLimit.Count > 0 {
		interval, slack := q.policy.RateLimit.computeInterval()
		t.nextStart, t.uncommittedStart = max(t.nextStart, now.Tick.Add(interval-slack)), nil
		q.rescheduleTarget(t, now)
	}
}

// restoreRateLimits keeps a restart or a takeover from resetting the limits. A short interval
// needs no records: all targets wait for one interval after the previous owner's last activity.
func (q *Queue) restoreRateLimits(assignment store.ShardAssignment, now Now) {
	if q.policy.RateLimit.Count == 0 {
		return
	}
	interval, _ := q.policy.RateLimit.computeInterval()
	if interval < minStoredInterval {
		lastActivity := min(assignment.Clock, now.Tick)
		if assignment.PreviousOwnerCrashed {
			lastActivity = now.Tick
		}
		q.rateLimitResume = max(q.rateLimitResume, lastActivity.Add(interval))
	}
	for _, state := range assignment.States {
		name, isRateState := strings.CutPrefix(state.Name, rateStatePrefix)
		if lastStart, err := strconv.ParseInt(state.Value, 10, 64); isRateState && err == nil {
			t := q.getOrCreateTarget(name)
			t.nextStart = max(t.nextStart, min(now.toInstant(time.Unix(0, lastStart)), now.Tick).Add(interval))
			q.rescheduleTarget(t, now)
		}
	}
}
