package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// An attempt is one call of a handler.
type attempt struct {
	shard       *shardRunner
	job         *scheduler.Job
	number      int
	needsPermit bool // the worker acquires that, and a later attempt runs the job

	startedAt time.Duration // the queueRunner's uptime
	timeout   lazyTimeout

	// Guarded by queueRunner.mu.
	watched       bool
	watchdogIndex int
}

func (a *attempt) buildInfo() AttemptInfo {
	return AttemptInfo{Queue: a.shard.queue.Name, Job: &a.job.Job, Number: a.number}
}

// takeAttempt returns an attempt that a worker must run, or nil. The caller holds mu.
func (r *queueRunner) takeAttempt(now scheduler.Now) *attempt {
	job := r.scheduler.NextJob(now)
	if job == nil {
		return nil
	}
	a := &attempt{shard: r.shards[job.Shard()], job: job, number: job.Attempts + 1, needsPermit: job.NeedsPermit()}
	if !a.needsPermit {
		r.watchAttempt(a)
	}
	return a
}

func (r *queueRunner) startWorkers(attempts []*attempt) {
	for _, a := range attempts {
		go r.runWorker(a)
	}
}

var goexitOutcome = scheduler.Outcome{Kind: scheduler.Failed, Error: "the handler called runtime.Goexit"}

// runWorker runs a, and then further attempts for as long as one can start.
// Reusing the goroutine saves a context switch for each job.
func (r *queueRunner) runWorker(a *attempt) {
	defer func() {
		if a == nil {
			return
		}
		if next := r.finishAttempt(a, goexitOutcome); next != nil {
			go r.runWorker(next)
		}
	}()
	for a != nil {
		if a.needsPermit {
			a = r.acquirePermit(a)
		} else {
			a = r.finishAttempt(a, r.callHandler(a))
		}
	}
}

// finishAttempt records the outcome of a, and returns the worker's next attempt.
func (r *queueRunner) finishAttempt(a *attempt, outcome scheduler.Outcome) (next *attempt) {
	finish := func(now scheduler.Now) {
		r.scheduler.FinishAttempt(a.job, outcome, now)
		a.shard.notifyIfAttemptsReturned()
		next = r.takeAttempt(now)
	}
	var isHandedOver bool
	r.update(func(now scheduler.Now) {
		r.watchdog.removeAttempt(a)
		if isHandedOver = a.job.IsHandedOver(); !isHandedOver {
			finish(now)
		}
	})
	if isHandedOver { // the attempt counts as running until then, so that a drain waits for the report
		a.shard.reportOutcome(a.job, outcome)
		r.update(finish)
	}
	return next
}

// notifyIfAttemptsReturned wakes waitForAttempts. The caller holds queue.mu.
func (s *shardRunner) notifyIfAttemptsReturned() {
	if s.scheduler.RunningCount() == 0 && (s.queue.scheduler.IsStopped() || s.scheduler.IsDropped()) {
		s.attemptsReturned.notify()
	}
}

// maxMaskedBytes exceeds the length of a stored error, so that a URL is masked before it is truncated.
const maxMaskedBytes = 2048

func (r *queueRunner) callHandler(a *attempt) (outcome scheduler.Outcome) {
	a.delayForSimulation()
	if a.shard.checkLease(); a.shard.attemptsCtx.Err() != nil {
		return scheduler.Outcome{Kind: scheduler.Interrupted}
	}
	var ctx context.Context = (*handlerContext)(a)
	defer a.timeout.cancelContext()
	if r.Observer != nil {
		var endAttempt func(scheduler.Outcome)
		ctx, endAttempt = r.Observer.BeginAttempt(ctx, a.buildInfo())
		defer func() { endAttempt(outcome) }()
	}
	if a.job.Damaged {
		return scheduler.Outcome{Kind: scheduler.Unreadable, Error: store.ErrDamaged.Error()}
	}

	defer func() {
		if value := recover(); value != nil {
			outcome = scheduler.Outcome{Kind: scheduler.Failed, Error: fmt.Sprint("panic: ", value)}
			r.log.logPanic(a.job.ID, debug.Stack())
		}
		switch {
		case outcome.Kind == scheduler.Succeeded:
		case a.shard.attemptsCtx.Err() != nil:
			outcome = scheduler.Outcome{Kind: scheduler.Interrupted}
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			outcome.TimedOut = true
			outcome.Error = fmt.Sprintf("timed out after %v: %s", r.Policy.Timeout, outcome.Error)
		}
		outcome.Error = redact.MaskText(outcome.Error[:min(len(outcome.Error), maxMaskedBytes)])
	}()
	outcome = goexitOutcome // overwritten if Handle returns or panics
	return r.Handle(ctx, &a.job.Job)
}
