package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
)

// A Shard is the scheduler's state for one shard that this process owns.
type Shard struct {
	queue *Queue

	// The prefetch window.
	jobs        map[store.Seq]*Job
	keyQueues   map[string]*keyQueue
	inboxWindow jobCounter // waiting jobs from the inbox and the due index
	laneWindow  jobCounter // waiting jobs from the lanes' indexes
	remoteJobs  jobList

	runningCount       int // attempts that have not returned
	pausedForRebalance bool
	pausedByOperator   bool
	dropped            bool

	commandsChanged    bool // the store may have new commands
	deferredRetryCount int  // retry commands that wait for a delayed job to be read
	expiry             expiryState
	reportedRevision   reportRevision // of the last report that was committed

	assignedAt      store.Instant
	suspectJobCount int // how many more jobs from before assignedAt may have crashed the previous owner

	// Where the store may have jobs to read.
	inboxHasMore  bool
	nextDue       store.Instant // the due index, from this instant on
	scanQueue     laneQueue     // the indexes of these lanes
	unreadSince   store.Instant // since when the first two have had unread jobs without a break, or Never
	lastInboxPoll store.Instant

	// runnableUntil is the latest due time of the unread jobs that are known to
	// be runnable. A drain reads the due index at least that far.
	runnableUntil store.Instant

	// The next commit.
	batch          store.CommitBatch
	effects        commitEffects
	commitSequence int64

	// The operation in progress.
	idle              bool // the last operation was Wait
	preferPoll        bool // the last operation was Commit
	committing        *commitEffects
	polling           bool
	pollRequest       store.PollRequest
	scans             []scanState   // one for each of pollRequest.Scans
	commandPollUptime time.Duration // when the last poll for commands began
}

// AddShard starts scheduling a shard.
func (q *Queue) AddShard(assignment store.ShardAssignment, now Now) *Shard {
	s := &Shard{
		queue:           q,
		jobs:            map[store.Seq]*Job{},
		keyQueues:       map[string]*keyQueue{},
		assignedAt:      now.Tick,
		inboxHasMore:    true,
		commandsChanged: true,
		expiry:          expiryState{nextScan: store.Never, unscannedSince: store.Never},
		nextDue:         store.Never,
		unreadSince:     now.Tick,
		effects:         commitEffects{nextDue: store.Never},
	}
	q.shards = append(q.shards, s)
	if q.policy.CommandsOnly {
		s.pausedForRebalance = true
		return s
	}
	if assignment.PreviousOwnerCrashed {
		s.suspectJobCount = maxWindowJobs + q.policy.Workers
	}
	if assignment.HasReport {
		s.reportedRevision.targets = -1 // so that the first commit replaces that report
	}
	q.restoreRateLimits(assignment, now)
	for _, index := range assignment.Indexes {
		targetCount := len(q.targets)
		l := q.findLane(index)
		if l == nil {
			s.nextDue = 0
			continue
		}
		t := l.target
		if l.isRetry {
			q.restoreFailureRun(t, assignment.Clock, now)
		} else if t.newestUnprobed = now.Tick; len(q.targets) > targetCount {
			q.setConcurrencyLimit(t, 1, now) // it may have been down
		}
		l.addIndex(s, 0)
		q.rescheduleTarget(t, now)
	}
	return s
}

// DropShard discards a shard and its uncommitted changes. Its running jobs must
// still be passed to [Queue.FinishAttempt], to free their workers.
func (q *Queue) DropShard(s *Shard, now Now) {
	s.dropped = true
	q.shards = slices.DeleteFunc(q.shards, func(other *Shard) bool { return other == s })
	s.AbandonWaitingStarts()
	for _, effects := range [...]*commitEffects{&s.effects, s.committing} {
		if effects != nil {
			s.releasePermits(effects)
			for _, park := range effects.laneParks {
				park.lane.uncommittedParks--
			}
		}
	}
	for _, j := range s.listJobsBySeq() {
		if j.phase != running {
			j.setPhase(leaving)
			q.releaseJobReferences(j, now)
		}
	}
	targets := slices.SortedFunc(maps.Values(q.targets), func(a, b *target) int { return cmp.Compare(a.name, b.name) })
	for _, t := range append(targets, q.overflow[:]...) {
		if t != nil {
			t.first.removeIndex(s)
			t.retry.removeIndex(s)
			q.rescheduleTarget(t, now)
		}
	}
}

// IsDropped reports whether the shard was passed to [Queue.DropShard].
func (s *Shard) IsDropped() bool { return s.dropped }

// RunningCount is the number of the shard's attempts that have not returned.
func (s *Shard) RunningCount() int { return s.runningCount }

// PauseForRebalance stops or resumes the starting of the shard's jobs. Once the running jobs of a
// paused shard have ended or are handed over, and that is committed, its next operation is [Release].
func (s *Shard) PauseForRebalance(paused bool, now Now) {
	s.pausedForRebalance = paused
	s.evictIfPaused(now)
}

func (s *Shard) evictIfPaused(now Now) {
	if s.isPaused() {
		s.evictWaitingJobs(true, true, now)
	}
	for s.pausedForRebalance && s.remoteJobs.first != nil {
		s.parkJob(s.remoteJobs.first, store.DueIndex, handoverDue, store.ParkedForHandover)
	}
}

// Notify records a notification from the store.
func (s *Shard) Notify(flags store.Notification, now Now) {
	if flags&store.JobsAppended != 0 {
		s.inboxHasMore, s.unreadSince = true, min(s.unreadSince, now.Tick)
		s.expiry.unscannedSince = min(s.expiry.unscannedSince, now.Tick)
	}
	s.commandsChanged = s.commandsChanged || flags&store.CommandsChanged != 0
}

// listJobsBySeq returns the prefetch window in a deterministic order.
func (s *Shard) listJobsBySeq() []*Job {
	return slices.SortedFunc(maps.Values(s.jobs), func(a, b *Job) int { return cmp.Compare(a.Seq, b.Seq) })
}
