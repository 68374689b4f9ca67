package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// The timeouts that follow a drain, in order.
const (
	cancelTimeout      = 500 * time.Millisecond // for cancelled handlers to return
	finalCommitTimeout = 2 * time.Second        // for the store to take the last commit
	exitTimeout        = 2 * time.Second        // see releaseAfterExitTimeout
)

func (r *queueRunner) beginDrain(ctx context.Context, retryHorizon time.Duration) {
	r.update(func(now scheduler.Now) {
		options := scheduler.DrainOptions{Deadline: store.Never - 1, MaxWait: retryHorizon, Volatile: r.Volatile}
		if deadline, ok := ctx.Deadline(); ok {
			options.Deadline = now.Tick.Add(min(time.Until(deadline), options.Deadline.Sub(now.Tick)))
		}
		r.scheduler.BeginDrain(options, now)
		if r.joined {
			r.leaveQueue()
		}
	})
}

func (r *queueRunner) requestInboxPolls() {
	r.update(func(now scheduler.Now) {
		for s := range r.shards {
			s.Notify(store.JobsAppended, now)
		}
	})
}

func (r *queueRunner) isDrained() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return (r.joined || r.scheduler.IsStopped()) && r.scheduler.IsDrained()
}

// stopScheduling ends the starting of jobs and the assignment of shards, and returns the current shards.
func (r *queueRunner) stopScheduling() []*shardRunner {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduler.Stop()
	if r.timer != nil {
		r.timer.Stop()
	}
	if r.joined {
		r.leaveQueue()
	}
	return slices.Collect(maps.Values(r.shards))
}

// stop cancels the handlers, commits the known outcomes, and releases the shards.
func (r *queueRunner) stop() error {
	shards := r.stopScheduling()
	r.update(func(scheduler.Now) {
		for _, s := range shards {
			s.cancelAttempts(store.ErrClosed)
			s.scheduler.AbandonWaitingStarts()
		}
	})
	waitCtx, cancel := context.WithTimeout(context.Background(), cancelTimeout)
	defer cancel()
	abandonedCount := 0
	for _, s := range shards {
		s.waitForAttempts(waitCtx.Done())
		abandonedCount += s.countRunningAttempts()
	}

	close(r.finalCommit)
	for _, s := range shards {
		s.stopPollRetries()
	}
	defer time.AfterFunc(finalCommitTimeout, r.cancelStoreCalls).Stop()
	for _, s := range shards {
		<-s.ctx.Done()
	}
	r.cancelStoreCalls()
	r.goroutines.Wait()
	r.stopWatchdog()
	r.log.logOmittedCounts()

	r.mu.Lock()
	defer r.mu.Unlock()
	if abandonedCount > 0 {
		return errors.Join(r.finalCommitErr,
			fmt.Errorf("queue %q: handlers that ignore their context and are still running: %d", r.Name, abandonedCount))
	}
	return r.finalCommitErr
}

// releaseAfterExitTimeout keeps a shard whose handlers still run until
// exitTimeout after the shutdown. That normally lets this process exit before
// another starts the same jobs.
func (s *shardRunner) releaseAfterExitTimeout() {
	s.waitForAttempts(s.queue.engine.shutdownDone)
	waitCtx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	s.waitForAttempts(waitCtx.Done())
	s.store.Release()
}
