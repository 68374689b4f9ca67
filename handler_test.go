package later_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

type pointerError struct{ text string }

func (e *pointerError) Error() string { return e.text }

func TestWorkerSurvivesHandlerErrorPanicAndTimeout(t *testing.T) {
	for cause, faultyHandler := range map[string]func(context.Context) error{
		"it failed":          func(context.Context) error { return errFailed },
		"panic: boom":        func(context.Context) error { panic("boom") },
		"nil pointer":        func(context.Context) error { return (*pointerError)(nil) },
		"runtime.Goexit":     func(context.Context) error { runtime.Goexit(); return nil },
		"timed out after 1s": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(cause, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log logBuffer
				var handled recorder[int]
				q := later.Handle(newMemoryBox(t, log.loggerOption()), "q", func(ctx context.Context, n int) error {
					if n == 1 && later.JobFrom(ctx).Attempt == 1 {
						return faultyHandler(ctx)
					}
					return handled.handle(ctx, n)
				}, later.Workers(1), later.Timeout(time.Second))
				mustPushMany(t, q, makeSequence(2))
				advanceTime(2 * time.Second)
				assertSlice(t, handled.snapshot(), 2, 1)
				if log.countOccurrences(cause) == 0 {
					t.Fatalf("the log does not contain %q", cause)
				}
			})
		})
	}
}

func TestStuckHandlerIsReportedAndBlocksOnlyItsKey(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var log logBuffer
		var started recorder[string]
		release := make(chan struct{})
		q := later.Handle(open(t, log.loggerOption()), "q", func(_ context.Context, s string) error {
			if started.add(s) == 1 {
				<-release
				return errFailed
			}
			return nil
		}, later.Workers(1), later.Timeout(time.Second))

		id := mustPush(t, q, "stuck", later.Key("a"))
		mustPush(t, q, "behind", later.Key("a"))
		mustPush(t, q, "other", later.Key("b"))
		advanceTime(time.Minute)
		assertSlice(t, started.snapshot(), "stuck", "other")
		assertEqual(t, "reports", log.countOccurrences("job is stuck"), 1)
		assertError(t, errors.New(mustFind(t, q, id).Failures[0].Error), nil, "stuck")

		close(release)
		advanceTime(time.Second)
		assertSlice(t, started.snapshot(), "stuck", "other", "stuck", "behind")
	})
}

func TestSuccessAfterTimeoutCompletesJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var handled recorder[int]
		q := later.Handle(open(t), "q", func(ctx context.Context, n int) error {
			time.Sleep(5 * time.Second)
			return handled.handle(ctx, n)
		}, later.Timeout(time.Second), later.Ordered())
		mustPushMany(t, q, makeSequence(3))
		advanceTime(time.Minute)
		assertSlice(t, handled.snapshot(), 1, 2, 3)
	})
}

func TestWorkersLimitsConcurrency(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var running atomic.Int32
		q := later.Handle(open(t), "q", func(context.Context, int) error {
			running.Add(1)
			defer running.Add(-1)
			time.Sleep(time.Second)
			return nil
		}, later.Workers(7))
		mustPushMany(t, q, makeSequence(70))
		for range 10 {
			advanceTime(time.Second / 2)
			assertEqual(t, "running", running.Load(), 7)
			advanceTime(time.Second / 2)
		}
		assertStats(t, q, 0, 0)
	})
}

func TestJobFromDescribesJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		jobs := make(chan later.Job, 1)
		q := later.Handle(open(t), "mail", func(ctx context.Context, _ int) error {
			jobs <- later.JobFrom(ctx)
			return nil
		})
		id := mustPush(t, q, 1, later.Key("k"), later.Target("host"), later.Once("token"))
		job := <-jobs
		assertEqual(t, "age", time.Since(job.Pushed), 0)
		assertEqual(t, "job", job, later.Job{ID: id, Queue: "mail", Key: "k", Target: "host", Token: "token", Attempt: 1, Pushed: job.Pushed})
		assertEqual(t, "job outside a handler", later.JobFrom(t.Context()), later.Job{})
	})
}

func TestActionsRunInOrderUntilEachSucceeds(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var handled recorder[string]
		actions := later.Actions(open(t), "actions")
		mustPush(t, actions, func(context.Context) error {
			if handled.add("first") < 3 {
				return errFailed
			}
			return nil
		})
		mustPush(t, actions, func(ctx context.Context) error { return handled.handle(ctx, "second") })
		synctest.Wait()
		assertSlice(t, handled.snapshot(), "first")
		advanceTime(time.Second)
		assertSlice(t, handled.snapshot(), "first", "first", "first", "second")

		_, err := actions.Push(t.Context(), nil)
		assertError(t, err, later.ErrInvalid, "nil")
	})
}

func TestLazyHandlerContextKeepsDeadlineAndIsCanceledOnReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		contexts := make(chan context.Context, 1)
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, readDeadline bool) error {
			start := time.Now()
			time.Sleep(time.Second)
			if !readDeadline {
				contexts <- ctx
			} else if deadline, _ := ctx.Deadline(); deadline.Sub(start) != time.Minute {
				t.Errorf("the deadline is %v after the start, expected a minute", deadline.Sub(start))
			}
			return nil
		}, later.Ordered())
		mustPush(t, q, true)
		mustPush(t, q, false)
		ctx := <-contexts
		synctest.Wait()
		if !errors.Is(ctx.Err(), context.Canceled) {
			t.Errorf("after its handler returned, the context's error is %v", ctx.Err())
		}
	})
}

func TestJobStartsImmediately(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		started := make(chan time.Time)
		q := later.Handle(open(t), "q", func(context.Context, int) error {
			started <- time.Now()
			return nil
		})
		// Fake time passes only if something waits on a timer.
		for i := range 20 {
			pushed := time.Now()
			mustPush(t, q, i, later.Key(strconv.Itoa(i%2)))
			assertEqual(t, "time to the handler", (<-started).Sub(pushed), 0)
			advanceTime(time.Duration(i) * 7 * time.Millisecond)
		}
	})
}

func TestUnhandledQueueWaitsForProcessWithHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		old, updated := openBox(t, dir), openBox(t, dir)
		var oldHandled, newHandled recorder[string]
		later.Handle(old, "mail", oldHandled.handle)
		synctest.Wait()

		sms := later.Producer[string](updated, "sms")
		id := mustPush(t, sms, "text")
		mail := later.Handle(updated, "mail", newHandled.handle)
		mustPush(t, mail, "first")
		advanceTime(time.Minute)
		assertSlice(t, oldHandled.snapshot(), "first")
		assertEqual(t, "attempts", mustFind(t, sms, id).Attempts, 0)

		assertEqual(t, "Close", old.Close(), nil)
		mustPush(t, mail, "second")
		advanceTime(100 * time.Millisecond)
		later.Handle(updated, "sms", newHandled.handle)
		synctest.Wait()
		assertSlice(t, newHandled.snapshot(), "second", "text")
	})
}
