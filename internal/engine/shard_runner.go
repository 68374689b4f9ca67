package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/lease"
	"github.com/later-queue/later/internal/syncutil"
)

// A shardRunner makes the store calls of one shard, one at a time, so that
// each poll sees every commit before it.
type shardRunner struct {
	queue     *queueRunner
	store     store.Shard
	scheduler *scheduler.Shard // guarded by queue.mu

	ctx    context.Context // of store calls; ends when the shard is dropped
	cancel context.CancelFunc

	pollRetryCtx    context.Context // ends when a failed poll would delay the final commit
	stopPollRetries context.CancelFunc

	attemptsCtx    context.Context // the parent of the handlers' contexts
	cancelAttempts context.CancelCauseFunc

	// handoverLease replaces the store's lease once the shard is released with attempts running.
	handoverLease atomic.Pointer[lease.Lease]
	handover      handover // guarded by queue.mu

	wake             signal // ends a [scheduler.Wait]
	attemptsReturned signal // the last attempt of a stopped or dropped shard has returned
}

func (r *queueRunner) startShard(assignment store.ShardAssignment) {
	s := r.addShard(assignment)
	if s == nil {
		r.goroutines.Go(assignment.Shard.Release)
		return
	}
	r.goroutines.Go(s.run)
	r.goroutines.Go(s.monitorOwnership)
}

// addShard returns nil if the queue is stopped.
func (r *queueRunner) addShard(assignment store.ShardAssignment) (s *shardRunner) {
	// Without parked jobs or state records no due time depends on the previous owner's clock, so
	// an offset that it had need not be inherited.
	if len(assignment.Indexes)+len(assignment.States) > 0 {
		r.mu.Lock()
		r.clock.Resume(assignment.Clock)
		r.mu.Unlock()
	}
	r.update(func(now scheduler.Now) {
		if r.scheduler.IsStopped() {
			return
		}
		s = &shardRunner{queue: r, store: assignment.Shard, scheduler: r.scheduler.AddShard(assignment, now), wake: newSignal(), attemptsReturned: newSignal()}
		s.ctx, s.cancel = context.WithCancel(r.storeCtx)
		s.pollRetryCtx, s.stopPollRetries = context.WithCancel(s.ctx)
		s.attemptsCtx, s.cancelAttempts = context.WithCancelCause(context.Background())
		r.shards[s.scheduler] = s
	})
	return s
}

func (s *shardRunner) run() {
	r := s.queue
	releasable, err := s.performOperations()
	if errors.Is(err, store.ErrLost) {
		s.handleLeaseLoss()
	}
	if releasable {
		s.releaseWithHandover()
	} else {
		s.dropShard()
		// If the shard were assigned again now, a job could start while it still runs.
		s.waitForAttempts(r.finalCommit)
		if s.countRunningAttempts() == 0 {
			s.store.Release()
		} else {
			go s.releaseAfterExitTimeout()
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.shards, s.scheduler)
}

// performOperations is the shard's I/O loop. It returns when the shard is to be
// released, when it is lost, and after the final commit.
func (s *shardRunner) performOperations() (releasable bool, err error) {
	r := s.queue
	s.delayForSimulation()
	var result *store.PollResult // of the previous operation, if that succeeded
	var flags store.Notification
	for {
		// Read before the batch is taken, so that it has every earlier outcome.
		isFinal := syncutil.IsClosed(r.finalCommit)
		operation, err := s.takeOperation(result, flags)
		if err != nil || operation.Kind == scheduler.Release {
			return err == nil, err
		}
		result, flags = &store.PollResult{}, 0
		switch operation.Kind {
		case scheduler.Commit:
			err = s.commitBatch(operation.Batch)
		case scheduler.Poll:
			*result, err = s.pollJobs(operation.Request)
			if err != nil && !errors.Is(err, store.ErrLost) && !r.Policy.CommandsOnly {
				result, err = nil, nil // the retries were stopped for the final commit
			}
		default:
			flags = s.waitForWork()
		}
		if err != nil || isFinal {
			return false, err
		}
	}
}

// takeOperation reports the result of the previous operation and the store's
// notifications to the scheduler, and returns the next operation.
func (s *shardRunner) takeOperation(result *store.PollResult, flags store.Notification) (operation scheduler.Operation, err error) {
	r := s.queue
	var attempts []*attempt
	r.update(func(now scheduler.Now) {
		if s.scheduler.IsDropped() {
			err = store.ErrLost
			return
		}
		if result != nil {
			s.scheduler.CompleteOperation(*result, now)
		}
		select {
		case more := <-s.store.Notifications():
			flags |= more
		default:
		}
		s.scheduler.Notify(flags, now)
		attempts = r.collectAttempts(now) // NextOperation requires that no job can start
		s.notifyIfAttemptsReturned()      // the scheduler may have interrupted a job that waited for the commit
		operation = s.scheduler.NextOperation(now)
	})
	r.startWorkers(attempts)
	return operation, err
}

func (s *shardRunner) commitBatch(batch store.CommitBatch) error {
	r := s.queue
	err := r.retryStoreCall(s.ctx, "store what became of jobs", func() error { return s.store.Commit(s.ctx, batch) })
	if err == nil || errors.Is(err, store.ErrLost) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.scheduler.IsDropped() { // the lease was lost during the call
		return store.ErrLost
	}
	r.setFinalCommitError(err)
	return err
}

// setFinalCommitError makes stop return err. The caller holds mu.
func (r *queueRunner) setFinalCommitError(err error) {
	r.finalCommitErr = fmt.Errorf("queue %q: jobs that ended will run again, as that could not be stored: %w", r.Name, err)
}

func (s *shardRunner) pollJobs(request store.PollRequest) (result store.PollResult, err error) {
	err = s.queue.retryStoreCall(s.pollRetryCtx, "read jobs", func() (err error) {
		result, err = s.store.Poll(s.ctx, request)
		return err
	})
	return result, err
}

// waitForWork returns the notification that ended the wait, if one did.
func (s *shardRunner) waitForWork() (flags store.Notification) {
	select {
	case <-s.wake:
	case flags = <-s.store.Notifications():
	case <-s.queue.finalCommit:
	case <-s.ctx.Done():
	}
	s.delayForSimulation()
	return flags
}

// waitForAttempts waits until no attempt of the shard is running, or cancel is closed.
// The queue must be stopped or the shard dropped.
func (s *shardRunner) waitForAttempts(cancel <-chan struct{}) {
	for s.countRunningAttempts() > 0 && !syncutil.IsClosed(cancel) {
		select {
		case <-s.attemptsReturned:
		case <-cancel:
		}
	}
	s.attemptsReturned.notify() // passes the signal on to any other waiter
}

func (s *shardRunner) countRunningAttempts() int {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	return s.scheduler.RunningCount()
}
