package scheduler

import "github.com/later-queue/later/internal/store"

// A keyQueue is the in-memory part of the FIFO queue of one key. Only its head may run,
// and the next job becomes the head when the head's completion is committed.
//
// Once parked is set, the store's key queue defines the order: this one holds at most its
// first job, and jobs read from the inbox are parked behind it.
type keyQueue struct {
	head    *Job
	blocked jobList
	parked  bool

	// refCount counts the key's jobs in the prefetch window. It keeps parked set until the
	// parks are committed, because a poll cannot report them before.
	refCount int
}

// isOrdered reports whether j belongs to a key queue.
func (s *Shard) isOrdered(j *Job) bool { return j.Key != "" || s.queue.policy.Ordered }

func (s *Shard) scheduleInboxJob(j *Job, now Now) {
	switch {
	case j.Delay > 0 && !j.Damaged:
		// Parked even if it is already due, because parked jobs may be due earlier.
		s.parkJob(j, store.DueIndex, min(now.toInstant(j.Pushed), now.Tick).Add(j.Delay), store.ParkedForDelay)
		s.commandsChanged = s.commandsChanged || s.deferredRetryCount > 0
	case !s.isOrdered(j):
		s.queue.offerToLane(j, now)
	default:
		switch queue := s.joinKeyQueue(j); {
		case queue.parked:
			s.parkJob(j, "", 0, store.ParkedForKey)
		case queue.head != nil:
			j.setPhase(blocked)
		default:
			queue.head = j
			s.queue.offerToLane(j, now)
		}
	}
}

func (s *Shard) scheduleIndexedJob(j *Job, now Now) {
	if j.InKeyQueue {
		s.joinKeyQueue(j).head = j
	}
	switch {
	case j.Reason == store.ParkedForHandover:
		s.watchRemoteJob(j, now)
	case !j.InKeyQueue && j.Delay > 0 && s.isOrdered(j):
		// A delayed job joins its key when it is due, after the jobs pushed meanwhile.
		s.batch.Requeues = append(s.batch.Requeues, j.Seq)
		s.removeAfterCommit(j)
	default:
		s.queue.offerToLane(j, now)
	}
}

func (s *Shard) joinKeyQueue(j *Job) *keyQueue {
	queue := s.keyQueues[j.Key]
	if queue == nil {
		queue = &keyQueue{parked: j.InKeyQueue}
		s.keyQueues[j.Key] = queue
	}
	queue.refCount++
	j.keyQueue = queue
	return queue
}

// leaveKeyQueue is called once the completion or the park of j is committed.
func (s *Shard) leaveKeyQueue(j *Job, now Now) {
	queue := j.keyQueue
	if queue.refCount--; queue.refCount == 0 {
		delete(s.keyQueues, j.Key)
	}
	if queue.head != j {
		return
	}
	if queue.head = queue.blocked.first; queue.head != nil {
		s.queue.offerToLane(queue.head, now)
	}
}

// parkJob moves j to an index of the store (none if index is empty), and the jobs blocked
// behind it to the store's key queue.
func (s *Shard) parkJob(j *Job, index string, due store.Instant, reason store.ParkReason) {
	s.removeAfterCommit(j)
	s.parkWithSuccessors(j, index, due, reason)
	if index == store.DueIndex {
		s.effects.nextDue = min(s.effects.nextDue, due)
	}
}

// parkRunningJob parks j but keeps it in the prefetch window. Its successors can then be
// parked without breaking the invariant that parked jobs are the key's oldest.
func (s *Shard) parkRunningJob(j *Job, now Now) {
	if j.index == "" {
		j.index = store.DueIndex
	}
	s.parkWithSuccessors(j, j.index, now.Tick, store.ParkedRunning)
}

func (s *Shard) parkWithSuccessors(j *Job, index string, due store.Instant, reason store.ParkReason) {
	s.appendPark(j, index, due, reason)
	if queue := j.keyQueue; queue != nil {
		queue.parked = true
		for next := queue.blocked.first; next != nil; next = queue.blocked.first {
			s.removeAfterCommit(next)
			s.appendPark(next, "", 0, store.ParkedForKey)
		}
	}
}

func (s *Shard) appendPark(j *Job, index string, due store.Instant, reason store.ParkReason) {
	j.isParked = true
	s.batch.Parks = append(s.batch.Parks, store.Park{
		History: j.History, Seq: j.Seq, Key: j.Key, InKeyQueue: j.keyQueue != nil, Index: index, Due: due, Reason: reason,
	})
}

// evictJob parks a job that is blocked or ready.
func (s *Shard) evictJob(j *Job, now Now) {
	switch {
	case j.phase == ready:
		s.queue.parkReadyJob(j, now)
		s.queue.rescheduleTarget(j.target, now)
	case j.keyQueue.head.phase == ready:
		s.evictJob(j.keyQueue.head, now)
	case j.keyQueue.head.phase == running:
		s.parkRunningJob(j.keyQueue.head, now)
	default:
		// The head has completed, and that is committed no later than this park.
		s.parkJob(j.keyQueue.blocked.first, store.DueIndex, now.Tick, store.ParkedForKey)
		s.runnableUntil = now.Tick
	}
}

// completeJob ends j in the given state. Its key advances when that is committed.
func (s *Shard) completeJob(j *Job, state store.State) {
	j.isParked = false
	inKeyQueue := j.keyQueue != nil && j.keyQueue.parked
	s.batch.Completions = append(s.batch.Completions, store.Completion{
		History: j.History, Seq: j.Seq, State: state, Key: j.Key, InKeyQueue: inKeyQueue, Size: j.Size(),
	})
	s.effects.keyQueueAdvanced = s.effects.keyQueueAdvanced || inKeyQueue
	if j.skipCommandID != 0 {
		s.batch.AppliedCommandIDs = append(s.batch.AppliedCommandIDs, j.skipCommandID)
		s.commandsChanged = true // commands beyond the last page may be unread
	}
	s.removeAfterCommit(j)
}

func (s *Shard) removeAfterCommit(j *Job) {
	j.setPhase(leaving)
	s.effects.leaving = append(s.effects.leaving, j)
}
