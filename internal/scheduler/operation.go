package scheduler

import "github.com/later-queue/later/internal/store"

// An OperationKind says what the owner of a shard must do next.
type OperationKind uint8

// The kinds of operation.
const (
	// Wait lasts until the store sends a notification, or [Queue.NextWokenShard] returns the shard.
	Wait OperationKind = iota
	// Commit stores [Operation.Batch].
	Commit
	// Poll reads [Operation.Request].
	Poll
	// Release gives up a paused shard, which has no changes. Only jobs that were handed over,
	// or skipped while they were stuck, may still be running.
	Release
)

// An Operation is the next step for the owner of a shard.
type Operation struct {
	Kind    OperationKind
	Batch   store.CommitBatch
	Request store.PollRequest
}

// commitEffects are the changes to memory that must wait until a commit is durable.
type commitEffects struct {
	leaving          []*Job // are removed from the prefetch window
	laneParks        []lanePark
	nextDue          store.Instant    // the earliest due time added to the due index
	keyQueueAdvanced bool             // a key queue in the store may have a new head
	requeued         bool             // the inbox gains jobs
	waitingStarts    []*Job           // may run: see startAfterCommit
	permits          []CrashIsolation // may be released
}

// NextOperation returns what to do with the shard. The caller retries a Commit
// or a Poll until it succeeds, and then calls [Shard.CompleteOperation].
// Commits and polls alternate while both are needed, so neither starves.
//
// Call [Queue.NextJob] until it returns nil first: a full prefetch window is
// evicted on the assumption that none of its jobs can start.
func (s *Shard) NextOperation(now Now) Operation {
	preferPoll := s.preferPoll
	s.idle, s.preferPoll = false, false
	if !preferPoll || !s.needsPoll(now) {
		if inbox, lanes := s.findBlockedWindows(now); inbox || lanes {
			s.evictWaitingJobs(inbox, lanes, now)
		}
		if s.hasChanges() {
			s.preferPoll = true
			return Operation{Kind: Commit, Batch: s.beginCommit(now)}
		}
	}
	switch {
	case s.needsPoll(now):
		return Operation{Kind: Poll, Request: s.beginPoll(now)}
	case s.isReleasable():
		return Operation{Kind: Release}
	}
	s.idle = true
	return Operation{Kind: Wait}
}

// CompleteOperation records that the last operation succeeded. The result is
// that of a Poll, and is ignored for any other kind.
func (s *Shard) CompleteOperation(result store.PollResult, now Now) {
	switch {
	case s.committing != nil:
		s.completeCommit(now)
	case s.polling:
		s.completePoll(&result, now)
	}
}

// NextWokenShard returns a shard whose [Wait] is over, or nil. It returns a shard once for each Wait.
func (q *Queue) NextWokenShard(now Now) *Shard {
	for _, s := range q.shards {
		if !s.idle {
			continue
		}
		if inbox, lanes := s.findBlockedWindows(now); inbox || lanes || s.hasChanges() || s.needsPoll(now) || s.isReleasable() {
			s.idle = false
			return s
		}
	}
	return nil
}

func (s *Shard) isReleasable() bool { return s.pausedForRebalance && len(s.jobs) == 0 }

func (s *Shard) hasChanges() bool {
	b := &s.batch
	return len(b.Parks)+len(b.Requeues)+len(b.Completions)+len(b.AppliedCommandIDs)+len(b.States) > 0 ||
		s.reportedRevision.targets != s.queue.health.revision.targets
}

func (s *Shard) beginCommit(now Now) store.CommitBatch {
	s.commitSequence++
	batch, effects := s.batch, s.effects
	batch.CommitSequence, batch.Now, batch.Clock = s.commitSequence, now.Wall, now.Tick
	batch.Report = s.buildReport(now)
	if len(batch.Completions) > 0 {
		s.queue.lastCompletion = now.Tick
	}
	effects.requeued = len(batch.Requeues) > 0
	if effects.keyQueueAdvanced { // the store puts the new heads in the due index, at batch.Clock
		effects.nextDue = min(effects.nextDue, now.Tick)
	}
	s.batch = store.CommitBatch{Completions: make([]store.Completion, 0, len(batch.Completions))}
	s.effects = commitEffects{nextDue: store.Never, leaving: make([]*Job, 0, len(effects.leaving))}
	s.committing = &effects
	return batch
}

func (s *Shard) completeCommit(now Now) {
	effects := s.committing
	s.committing = nil
	s.nextDue = min(s.nextDue, effects.nextDue)
	s.inboxHasMore = s.inboxHasMore || effects.requeued
	s.releaseWaitingStarts(effects)
	s.releasePermits(effects)
	s.commitLaneParks(effects.laneParks, now)
	for _, j := range effects.leaving {
		delete(s.jobs, j.Seq)
		if j.keyQueue != nil {
			s.leaveKeyQueue(j, now)
		}
		if j.TTL > 0 && j.isParked { // an expiry scan may have left it out while it was running
			s.expiry.addExpiry(j.ExpiresAt(), now)
		}
		s.queue.releaseJobReferences(j, now)
	}
}

// startAfterCommit makes [Queue.NextJob] return a running job when the next commit is complete.
// That commit has something that must be durable before the job has any effect.
func (s *Shard) startAfterCommit(j *Job) {
	j.awaitsCommit = true
	s.effects.waitingStarts = append(s.effects.waitingStarts, j)
}

// AbandonWaitingStarts makes [Queue.NextJob] return the jobs that wait for a commit, so that the
// caller can finish them. The caller must have cancelled the shard's attempts, because these
// jobs must not run.
func (s *Shard) AbandonWaitingStarts() {
	if s.committing != nil {
		s.releaseWaitingStarts(s.committing)
	}
	s.releaseWaitingStarts(&s.effects)
}

func (s *Shard) releaseWaitingStarts(effects *commitEffects) {
	for _, j := range effects.waitingStarts {
		s.queue.committedJobs.push(j)
	}
	effects.waitingStarts = nil
}
