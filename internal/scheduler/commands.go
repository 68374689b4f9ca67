package scheduler

import (
	"slices"

	"github.com/later-queue/later/internal/store"
)

// computeCommandPollTime returns when the shard needs a poll for commands and expired jobs.
func (s *Shard) computeCommandPollTime(now Now) store.Instant {
	if s.commandsChanged {
		return 0
	}
	return min(s.expiry.computeScanTime(now), s.computeReclaimTime(now))
}

func (s *Shard) beginCommandPoll(now Now) store.PollRequest {
	request := store.PollRequest{Commands: true}
	s.commandsChanged, s.commandPollUptime = false, now.uptime
	if !s.queue.policy.CommandsOnly {
		s.beginExpiryScan(&request, now)
	}
	return request
}

// completeCommandPoll applies the commands. One that is not added to AppliedCommandIDs stays in
// the store, and is read again.
func (s *Shard) completeCommandPoll(result *store.PollResult, now Now) {
	s.setPausedByOperator(result.Commands.Paused)
	commands, appliedCount := result.Commands.Commands, len(s.batch.AppliedCommandIDs)
	cancelled := map[store.Seq]bool{} // the jobs outside the prefetch window that these commands completed
	s.deferredRetryCount = 0
	for i := range commands {
		command := &commands[i]
		if command.Job.State != store.Pending || cancelled[command.Job.Cursor.Seq] || s.applyCommand(command, cancelled, now) {
			s.batch.AppliedCommandIDs = append(s.batch.AppliedCommandIDs, command.ID)
		}
	}
	if len(commands) < store.MaxCommandsPerPoll || len(s.batch.AppliedCommandIDs) == appliedCount {
		s.reclaimRemoteJobs(s.commandPollUptime, now)
	} else {
		s.commandsChanged = true
	}
	s.expireJobs(result, cancelled, now)
}

func (s *Shard) applyCommand(command *store.PendingCommand, cancelled map[store.Seq]bool, now Now) (applied bool) {
	record := &command.Job
	switch j := s.jobs[record.Cursor.Seq]; {
	case j != nil && j.phase == leaving:
		s.commandsChanged = true // read the command again once the job's change is committed
		return false
	case command.Kind == store.ReportAttempt:
		return s.applyAttemptReport(command, j, now)
	case command.Kind == store.Retry && j == nil && isUnreadDelayedJob(record) && s.deferredRetryCount < maxDeferredRetries:
		s.deferredRetryCount++ // only a parked job has a due time to change, so wait until it is parked
		return false
	case command.Kind == store.Retry:
		if s.retryJob(record, j != nil, now); j != nil && !j.isWaiting() {
			j.retryRequested = true
		}
	case j == nil && record.Reason == store.ParkedForHandover:
		return false // it may be running, so wait until this owner or the next has loaded it
	case j == nil:
		s.cancelStoredJob(record, store.Skipped)
		cancelled[record.Cursor.Seq] = true
	case j.isWaiting() || j.stuck:
		s.cancelJob(j, store.Skipped, now)
	case j.skipCommandID == 0 || j.skipCommandID == command.ID:
		j.skipCommandID = command.ID // the key must not advance while the job runs, so wait for the attempt
		return false
	}
	return true
}

// maxDeferredRetries leaves space in a poll for the commands after the deferred ones.
const maxDeferredRetries = store.MaxCommandsPerPoll / 2

// isUnreadDelayedJob takes the record of a job that is not in the prefetch window.
func isUnreadDelayedJob(r *store.Record) bool { return r.Delay > 0 && !r.Parked }

func (s *Shard) setPausedByOperator(paused bool) {
	q := s.queue
	was := q.isPausedByOperator()
	s.pausedByOperator = paused
	switch is := q.isPausedByOperator(); {
	case is && !was:
		q.events = append(q.events, Event{Kind: QueuePaused})
	case was && !is:
		q.events = append(q.events, Event{Kind: QueueResumed})
	}
}

// isPausedByOperator reports whether every shard that this process owns is paused.
func (q *Queue) isPausedByOperator() bool {
	return len(q.shards) > 0 && !slices.ContainsFunc(q.shards, func(s *Shard) bool { return !s.pausedByOperator })
}

// retryJob makes a job due now, ahead of its lane's backlog and outside the retry budget, and
// expedites its target's probe. The job keeps its position in its key queue.
func (s *Shard) retryJob(r *store.Record, inWindow bool, now Now) {
	if !inWindow && r.Index != "" && r.Reason != store.ParkedForHandover {
		s.batch.Parks = append(s.batch.Parks, store.Park{
			History: r.History, Seq: r.Cursor.Seq, Key: r.Key, InKeyQueue: r.InKeyQueue,
			Index: store.DueIndex, Due: now.Tick, Reason: store.ParkedByCommand,
		})
		s.effects.nextDue, s.runnableUntil = min(s.effects.nextDue, now.Tick), now.Tick
	}
	if t := s.queue.targets[r.Target]; t != nil && t.open {
		t.probeEarly, t.retryAfter = true, 0
		s.queue.rescheduleTarget(t, now)
	}
}

var cancellationEvents = map[store.State]EventKind{store.Skipped: JobSkipped, store.Expired: JobExpired}

// cancelJob completes a job of the prefetch window as Skipped or Expired.
func (s *Shard) cancelJob(j *Job, state store.State, now Now) {
	s.queue.emitJobEvent(cancellationEvents[state], j, "", 0)
	s.completeJob(j, state)
	s.queue.rescheduleTarget(j.target, now)
}

// cancelStoredJob is cancelJob for a job that is not in the prefetch window.
func (s *Shard) cancelStoredJob(r *store.Record, state store.State) {
	completion := store.Completion{
		History: r.History, Seq: r.Cursor.Seq, State: state, Key: r.Key, Size: r.FullSize(),
		InKeyQueue: r.InKeyQueue, BehindHead: r.InKeyQueue && r.Index == "",
	}
	s.batch.Completions = append(s.batch.Completions, completion)
	s.effects.keyQueueAdvanced = s.effects.keyQueueAdvanced || completion.AdvancesKeyQueue()
	s.commandsChanged = s.commandsChanged || s.deferredRetryCount > 0 // one of them may be for this job
	s.queue.events = append(s.queue.events, Event{Kind: cancellationEvents[state], Target: r.Target, Job: r.ID, Attempts: r.Attempts})
}
