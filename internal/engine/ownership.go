package engine

import (
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// monitorOwnership handles the loss of the shard's lease, and its revocation.
// It is a goroutine of its own, so that a lost lease cancels the handlers even
// while the shardRunner is blocked in a store call.
//
// A revoked shard is paused, and released when its attempts have returned. Cancelling them
// would repeat their work, and waiting for a slow one would block the shard's other keys. So
// those that still run after handoverDelay are handed over.
func (s *shardRunner) monitorOwnership() {
	leaseLost, revocation := s.store.LeaseLost(), s.store.RevocationRequested()
	var handoverTimer <-chan time.Time
	for {
		select {
		case <-revocation:
			s.updateUnlessDropped(func(now scheduler.Now) { s.scheduler.PauseForRebalance(true, now) })
			revocation, handoverTimer = nil, time.After(handoverDelay)
		case <-handoverTimer:
			s.updateUnlessDropped(func(scheduler.Now) { s.handover.addJobs(s.scheduler.HandOverJobs()) })
			handoverTimer = time.After(handoverDelay)
		case <-leaseLost:
			s.handleLeaseLoss()
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// updateUnlessDropped reports whether it called change.
func (s *shardRunner) updateUnlessDropped(change func(now scheduler.Now)) (called bool) {
	s.queue.update(func(now scheduler.Now) {
		if called = !s.scheduler.IsDropped(); called {
			change(now)
		}
	})
	return called
}

func (s *shardRunner) handleLeaseLoss() {
	if s.dropShard() {
		s.queue.log.logLeaseLoss()
	}
}

// dropShard cancels the shard's attempts and store calls, and discards its
// uncommitted changes. It reports whether this call was the first.
func (s *shardRunner) dropShard() bool {
	return s.updateUnlessDropped(func(now scheduler.Now) {
		s.cancelAttempts(store.ErrLost)
		s.cancel()
		s.queue.scheduler.DropShard(s.scheduler, now)
	})
}

// checkLease cancels the attempts if the lease has expired. A process that
// resumes from a freeze runs its goroutines before its timers, so
// monitorOwnership may not have noticed yet.
func (s *shardRunner) checkLease() {
	// In this order, because Release may close LeaseLost, and comes after handoverLease is set.
	isLost := syncutil.IsClosed(s.store.LeaseLost())
	if handoverLease := s.handoverLease.Load(); handoverLease != nil {
		isLost = handoverLease.CheckExpired()
	}
	if isLost {
		s.cancelAttempts(store.ErrLost)
	}
}
