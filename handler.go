package later

import (
	"context"
	"errors"
	"time"

	"github.com/later-queue/later/internal/engine"
	"github.com/later-queue/later/internal/scheduler"
)

// A Job describes the job that a handler is running.
type Job struct {
	ID     ID
	Queue  string
	Key    string
	Target string
	Token  string
	Pushed time.Time
	Trace  string // what the [Tracer] of its push returned

	// Attempt counts from 1. Attempts that were interrupted by an outage, a shutdown
	// or a crash are not counted, so the same number can occur twice.
	Attempt int
}

// JobFrom returns the job of a handler's context. For any other context it
// returns the zero Job.
func JobFrom(ctx context.Context) Job {
	attempt, ok := engine.AttemptFromContext(ctx)
	if !ok {
		return Job{}
	}
	return newJob(attempt)
}

func newJob(attempt engine.AttemptInfo) Job {
	j := attempt.Job
	return Job{ID: ID(j.ID.String()), Queue: attempt.Queue, Key: j.Key, Target: j.Target, Token: j.Token, Pushed: j.Pushed, Trace: j.Trace, Attempt: attempt.Number}
}

// Permanent marks a handler's error as not retryable. The job becomes dead, and
// the next job of its key starts. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &classifiedError{kind: scheduler.Permanent, err: err}
}

// Refused marks a handler's error as a refusal that may be about the account
// and not the job, such as an HTTP 400. It is [Permanent], except past the fifth
// refusal in a row at the job's [Target] with no success between. Those are plain
// errors, so that a wrong setting does not make a whole backlog dead. Such a job
// becomes dead if it is refused again after another has succeeded there.
// Refused(nil) is nil.
func Refused(err error) error {
	if err == nil {
		return nil
	}
	return &classifiedError{kind: scheduler.Refused, err: err}
}

// Unavailable marks a handler's error as a failure of the job's [Target], which
// did not act on the job. It does not count as an attempt, and starts an outage:
// it opens the target's circuit breaker, unless other jobs there are succeeding
// meanwhile. A plain error never starts an outage. Unavailable(nil) is nil.
//
// During an outage the target's jobs are held, and one at a time runs as a
// probe, which does not count as an attempt. The interval between probes starts
// at 200 ms, and grows to 1/20 of the outage's duration so far, up to 30
// seconds. A new push triggers a probe immediately, at most once a second. The
// first success releases the jobs, and their concurrency doubles from there.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return &classifiedError{kind: scheduler.Unavailable, err: err}
}

// RetryAfter is [Unavailable] for a receiver that has requested a delay: no job
// of the target starts for d, which is capped at one hour. The job is retried
// even if err is nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = errors.New("asked to retry after " + d.String())
	}
	return &classifiedError{kind: scheduler.Unavailable, retryAfter: d, err: err}
}

// A classifiedError is a handler's error with the outcome that it selects.
type classifiedError struct {
	kind       scheduler.OutcomeKind
	retryAfter time.Duration
	err        error
}

func (e *classifiedError) Error() string { return e.err.Error() }

func (e *classifiedError) Unwrap() error { return e.err }

// A timeoutError is an error such as [context.DeadlineExceeded], or one of package net.
type timeoutError interface {
	error
	Timeout() bool
}

func (b *Box) classifyError(err error) scheduler.Outcome {
	if err == nil {
		return scheduler.Outcome{Kind: scheduler.Succeeded}
	}
	select {
	case <-b.closing:
		if errors.Is(err, ErrClosed) { // it cannot succeed before the next run
			return scheduler.Outcome{Kind: scheduler.Interrupted, RetryAfter: b.grace + time.Second}
		}
	default:
	}
	outcome := scheduler.Outcome{Kind: scheduler.Failed, Error: err.Error()}
	if v, ok := errors.AsType[*classifiedError](err); ok {
		outcome.Kind, outcome.RetryAfter = v.kind, v.retryAfter
	}
	if timeout, ok := errors.AsType[timeoutError](err); ok { // the handler's own timeout, which may be shorter
		outcome.TimedOut = timeout.Timeout()
	}
	return outcome
}
