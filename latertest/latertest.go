// Package latertest tests code that uses Later, without sleeping.
//
// Use it inside [testing/synctest.Test]. The box is a real one on the memory
// store, so ordering, backoff and outages work as in production, but on a fake
// clock that advances instantly:
//
//	synctest.Test(t, func(t *testing.T) {
//		box := latertest.New(t)
//		app := NewApp(box.Box)
//
//		box.Outage("welcome", 3*time.Hour)
//		app.SignUp("ada@example.com")
//		if jobs := latertest.Pushed[User](box, "welcome"); len(jobs) != 1 {
//			t.Fatalf("pushed %v", jobs)
//		}
//		box.RunUntilIdle()
//		// The mail has now been sent.
//	})
package latertest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/codec"
)

// A Box is an in-memory box whose jobs a test can inspect, and whose time and
// outages it can control.
type Box struct {
	*later.Box
	tb    testing.TB
	store *recordingStore

	mu             sync.Mutex
	outageEndTimes map[outageScope]time.Time
}

// An outageScope is a whole queue, or one target of it.
type outageScope struct {
	queue, target string
	allTargets    bool
}

// New returns a box that logs to tb, and is closed by the cleanup of tb. Jobs
// that are still pending then do not fail the test.
func New(tb testing.TB, opts ...later.BoxOption) *Box {
	tb.Helper()
	b := &Box{tb: tb, store: newRecordingStore(), outageEndTimes: map[outageScope]time.Time{}}
	log := slog.New(slog.NewTextHandler(tb.Output(), nil))
	b.Box = bridge.NewBox(b.store, append(append([]later.BoxOption{later.Logger(log)}, opts...), later.Around(b.injectOutage))...)
	tb.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = b.Shutdown(ctx)
	})
	return b
}

// ErrOutage is the error of attempts during [Box.Outage] or [Box.TargetOutage].
var ErrOutage = errors.New("scripted outage")

// Outage simulates an outage of the queue's receiver for d from now. Its jobs
// fail as [later.Unavailable], and its handler is not called. A d of zero ends
// the outage.
func (b *Box) Outage(queue string, d time.Duration) {
	b.setOutage(outageScope{queue: queue, allTargets: true}, d)
}

// TargetOutage is [Box.Outage] for the jobs with one [later.Target].
func (b *Box) TargetOutage(queue, target string, d time.Duration) {
	b.setOutage(outageScope{queue: queue, target: target}, d)
}

func (b *Box) setOutage(s outageScope, d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outageEndTimes[s] = time.Now().Add(d)
}

func (b *Box) injectOutage(ctx context.Context, handler func(context.Context) error) error {
	job, now := later.JobFrom(ctx), time.Now()
	b.mu.Lock()
	down := now.Before(b.outageEndTimes[outageScope{queue: job.Queue, allTargets: true}]) || now.Before(b.outageEndTimes[outageScope{queue: job.Queue, target: job.Target}])
	b.mu.Unlock()
	if down {
		return later.Unavailable(ErrOutage)
	}
	return handler(ctx)
}

// Run advances the fake clock by d, and waits for all work that is due by then.
// Run(0) runs the jobs that are due now.
func (b *Box) Run(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// idleTimeout is how long RunUntilIdle waits for jobs that keep failing.
const idleTimeout = 48 * time.Hour

// RunUntilIdle advances the fake clock until every job that has a handler has
// completed, through any delays, retries and outages. It fails the test if jobs
// are still pending 48 hours after the last simulated outage ended and the last
// of the jobs pushed so far was due.
func (b *Box) RunUntilIdle() {
	b.tb.Helper()
	synctest.Wait()
	timeout := time.After(time.Until(b.findLastScheduledTime()) + idleTimeout)
	for b.store.hasPendingJobs() {
		select {
		case <-b.store.committed:
			synctest.Wait()
		case <-timeout:
			b.tb.Fatalf("latertest: never idle: %s", b.store.describePending())
		}
	}
}

// findLastScheduledTime returns the latest due time or outage end, and at least
// the current time.
func (b *Box) findLastScheduledTime() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	last := b.store.findLastDueTime()
	for _, end := range b.outageEndTimes {
		if end.After(last) {
			last = end
		}
	}
	return last
}

// A Job is a pushed job with its current state.
type Job[T any] struct {
	ID     later.ID
	Value  T
	Key    string
	Target string
	Token  string
	After  time.Duration
	TTL    time.Duration
	State  later.State // empty once its receipt has expired
}

// Pushed returns every job that the queue has stored, in order, whether or not
// it has a handler. It fails the test if a payload does not decode as T.
func Pushed[T any](b *Box, queue string) []Job[T] {
	b.tb.Helper()
	var jobs []Job[T]
	payloadCodec := codec.ForType[T]()
	for _, j := range b.store.listJobs(queue) {
		value, err := payloadCodec.Decode(&j.Job)
		if err != nil {
			b.tb.Fatalf("latertest: job %s of queue %q: %v", j.ID, queue, err)
		}
		jobs = append(jobs, Job[T]{
			ID: later.ID(j.ID.String()), Value: value, Key: j.Key, Target: j.Target, Token: j.Token,
			After: j.Delay, TTL: j.TTL, State: later.State(j.State),
		})
	}
	return jobs
}
