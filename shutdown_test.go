package later_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func TestCloseDrainsAndThenRefusesPushes(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		jobCount := testutil.SelectByTier(100, 1000)
		var handled recorder[int]
		q := later.Handle(box, "q", func(ctx context.Context, n int) error {
			if n == jobCount/2 && later.JobFrom(ctx).Attempt < 3 {
				return errFailed
			}
			return handled.handle(ctx, n)
		}, later.Ordered())
		mustPushMany(t, q, makeSequence(jobCount))

		start := time.Now()
		assertEqual(t, "Close", box.Close(), nil)
		assertSlice(t, handled.snapshot(), makeSequence(jobCount)...)
		if elapsed := time.Since(start); elapsed > time.Second {
			t.Fatalf("Close took %v, which is longer than the work", elapsed)
		}

		_, err := q.Push(t.Context(), 1)
		assertError(t, err, later.ErrClosed, "closed")
		assertError(t, later.Handle(box, "late", handled.handle).Err(), later.ErrClosed, "closed")
		assertEqual(t, "a second Close", box.Close(), nil)
	})
}

func TestCloseRunsEveryAcceptedPush(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		var handled recorder[int]
		q := later.Handle(box, "q", handled.handle)

		var accepted atomic.Int64
		pushesStarted := make(chan struct{})
		var producers sync.WaitGroup
		for range 8 {
			producers.Go(func() {
				for range 2000 {
					if _, err := q.Push(t.Context(), 1); err != nil {
						if !errors.Is(err, later.ErrClosed) {
							t.Error(err)
						}
						return
					}
					if accepted.Add(1) == 100 {
						close(pushesStarted)
					}
				}
			})
		}
		<-pushesStarted
		assertEqual(t, "Close", box.Close(), nil)
		producers.Wait()
		assertEqual(t, "jobs run", handled.len(), int(accepted.Load()))
	})
}

func TestCloseAcceptsPushesFromHandlers(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		var handled recorder[int]
		second := later.Handle(box, "second", handled.handle)
		first := later.Handle(box, "first", func(ctx context.Context, n int) error {
			time.Sleep(time.Second)
			_, err := second.Push(ctx, n)
			return err
		})
		mustPush(t, first, 7)
		assertEqual(t, "Close", box.Close(), nil)
		assertSlice(t, handled.snapshot(), 7)
	})
}

func TestCloseReportsUnfinishedJobsOfMemoryBox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newMemoryBox(t)
		mustPushMany(t, later.Handle(box, "down", func(context.Context, int) error { return later.Unavailable(errFailed) }), makeSequence(4))
		mustPushMany(t, later.Producer[int](box, "unhandled"), makeSequence(2))
		mustPush(t, later.Actions(box, "actions"), func(context.Context) error { return errFailed })

		start := time.Now()
		err := box.Close()
		assertError(t, err, nil, "7 jobs")
		if unfinished, ok := errors.AsType[*later.UnfinishedError](err); !ok || unfinished.Jobs != 7 {
			t.Fatalf("got %#v", err)
		}
		if elapsed := time.Since(start); elapsed < 9*time.Second || elapsed > 10*time.Second {
			t.Fatalf("Close took %v, expected about the Grace of 10s", elapsed)
		}
	})
}

func TestCloseReportsUnfinishedActionsOfDiskBox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newDiskBox(t)
		mustPush(t, later.Actions(box, "actions"), func(context.Context) error { return errFailed })
		assertError(t, box.Close(), nil, "1 job in memory")
	})
}

func TestShutdownOfDiskBoxDoesNotWaitForOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newDiskBox(t)
		q := later.Handle(box, "q", func(context.Context, int) error { return later.Unavailable(errFailed) })
		mustPush(t, q, 1)
		mustPush(t, q, 2, later.After(time.Hour))
		advanceTime(time.Minute)

		start := time.Now()
		assertEqual(t, "Shutdown", box.Shutdown(context.Background()), nil)
		assertEqual(t, "time to shut down", time.Since(start), 0)
	})
}

func TestCloseFinishesShortJobsAndDoesNotCountCanceledAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		box := openBox(t, dir)
		var done recorder[time.Duration]
		q := later.Handle(box, "q", func(ctx context.Context, work time.Duration) error {
			select {
			case <-time.After(work):
				return done.handle(ctx, work)
			case <-ctx.Done():
				return later.Permanent(ctx.Err()) // must be ignored, because Close canceled the attempt
			}
		}, later.MaxAttempts(1))
		mustPush(t, q, time.Second)
		mustPushMany(t, q, []time.Duration{30 * time.Second, 2 * time.Second}, later.Key("k"))

		start := time.Now()
		assertEqual(t, "Close", box.Close(), nil)
		assertEqual(t, "time to close", time.Since(start), 10*time.Second)
		assertSlice(t, done.snapshot(), time.Second)

		var resumed recorder[time.Duration]
		later.Handle(openBox(t, dir), "q", func(ctx context.Context, work time.Duration) error {
			return resumed.handle(ctx, work*time.Duration(later.JobFrom(ctx).Attempt))
		})
		synctest.Wait()
		assertSlice(t, resumed.snapshot(), 30*time.Second, 2*time.Second)
	})
}

func TestCloseReturnsWhileHandlerIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		box := openBox(t, dir, later.Grace(time.Second))
		release := make(chan struct{})
		defer close(release)
		q := later.Handle(box, "q", func(_ context.Context, n int) error {
			if n == 1 {
				<-release
			}
			return nil
		})
		mustPushMany(t, q, makeSequence(3))
		assertError(t, box.Close(), nil, "still running: 1")

		var handled recorder[int]
		later.Handle(openBox(t, dir), "q", handled.handle)
		advanceTime(time.Second)
		assertSlice(t, handled.snapshot()) // the old process still has time to exit
		advanceTime(2 * time.Second)
		assertSlice(t, handled.snapshot(), 1)
	})
}

func TestCloseDoesNotCountAttemptThatFailsWithErrClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		box := openBox(t, dir)
		var attempts recorder[int]
		next := later.Producer[int](box, "next")
		mustPush(t, later.Handle(box, "q", func(_ context.Context, n int) error {
			attempts.add(n)
			time.Sleep(time.Second)
			_, err := next.Push(context.Background(), n)
			return err
		}, later.MaxAttempts(1)), 1)
		assertEqual(t, "Close", box.Close(), nil)
		assertSlice(t, attempts.snapshot(), 1)
		assertStats(t, later.Producer[int](openBox(t, dir), "q"), 1, 0)
	})
}

func TestShutdownDoesNotWaitForLockedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		box := openBox(t, dir, later.Grace(time.Second))
		mustPush(t, later.Handle(box, "q", func(context.Context, int) error {
			time.Sleep(time.Millisecond)
			return nil
		}), 1)
		synctest.Wait()
		other, err := sql.Open("sqlite", filepath.Join(dir, "later.db"))
		assertEqual(t, "Open", err, nil)
		defer func() { _ = other.Close() }()
		tx, err := other.BeginTx(t.Context(), nil)
		assertEqual(t, "BeginTx", err, nil)
		defer func() { _ = tx.Rollback() }()
		_, err = tx.ExecContext(t.Context(), "UPDATE queues SET id = id")
		assertEqual(t, "BEGIN", err, nil)

		start := time.Now()
		assertError(t, box.Close(), nil, "will run again")
		if elapsed := time.Since(start); elapsed > 4*time.Second {
			t.Fatalf("Close took %v", elapsed)
		}
	})
}

func TestShutdownWithoutDeadlineRunsEveryReadyJob(t *testing.T) {
	const grace = 20 * time.Millisecond
	jobCount := testutil.SelectByTier(300, 1500)
	failFirstAttempt := func(every int) func(context.Context, int) bool {
		return func(ctx context.Context, n int) bool { return n%every == 0 && later.JobFrom(ctx).Attempt == 1 }
	}
	for name, c := range map[string]struct {
		keyCount int
		fails    func(context.Context, int) bool
		option   later.QueueOption
	}{
		"one parked key":   {1, failFirstAttempt(jobCount + 1), later.Workers(8)},
		"retries in keys":  {4, failFirstAttempt(16), later.Workers(8)},
		"many parked keys": {jobCount * 2 / 5, failFirstAttempt(7), later.Workers(1)},
		"rate limit":       {jobCount, failFirstAttempt(jobCount + 1), later.RateLimit(100, time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				box := newDiskBox(t, later.NoSync(), later.Grace(grace))
				var done recorder[int]
				q := later.Handle(box, "q", func(ctx context.Context, n int) error {
					time.Sleep(5 * time.Millisecond)
					if c.fails(ctx, n) {
						return errFailed
					}
					return done.handle(ctx, n)
				}, later.RetryEvery(time.Millisecond), c.option)
				var items []later.Item[int]
				for _, n := range makeSequence(jobCount) {
					items = append(items, later.Item[int]{Value: n, Options: []later.PushOption{later.Key(strconv.Itoa(n % c.keyCount))}})
				}
				_, err := q.PushEach(t.Context(), items)
				assertEqual(t, "PushEach", err, nil)

				assertEqual(t, "Shutdown", box.Shutdown(context.Background()), nil)
				assertEqual(t, "jobs done", done.len(), jobCount)
			})
		})
	}
}

func TestShutdownWithoutDeadlineReturnsWhileJobsKeepFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newDiskBox(t, later.Grace(time.Second))
		q := later.Handle(box, "q", func(context.Context, int) error { return errFailed }, later.RetryEvery(300*time.Millisecond))
		mustPushMany(t, q, makeSequence(3))

		start := time.Now()
		assertEqual(t, "Shutdown", box.Shutdown(context.Background()), nil)
		if elapsed := time.Since(start); elapsed < 800*time.Millisecond || elapsed > time.Second {
			t.Fatalf("Shutdown took %v, expected about the Grace of 1s", elapsed)
		}
	})
}

func TestCloseStartsOnlyJobsThatCanFinishInTime(t *testing.T) {
	for _, c := range []struct {
		minDuration, maxDuration time.Duration
		jobCount, minDone        int
	}{
		{700 * time.Millisecond, 700 * time.Millisecond, 1000, 400},
		{300 * time.Millisecond, 1100 * time.Millisecond, 1000, 350},
		{4 * time.Second, 4 * time.Second, 1000, 64},
		{10 * time.Millisecond, 10 * time.Millisecond, 1000, 1000},
	} {
		synctest.Test(t, func(t *testing.T) {
			box := newDiskBox(t, later.NoSync())
			var doneCount, cancelledCount atomic.Int32
			q := later.Handle(box, "q", func(ctx context.Context, n int) error {
				select {
				case <-time.After(c.minDuration + (c.maxDuration-c.minDuration)*time.Duration(n*37%100)/99):
					doneCount.Add(1)
				case <-ctx.Done():
					cancelledCount.Add(1)
				}
				return ctx.Err()
			})
			mustPushMany(t, q, makeSequence(c.jobCount))
			synctest.Wait()
			assertEqual(t, "Close", box.Close(), nil)
			assertEqual(t, "cancelled jobs", cancelledCount.Load(), 0)
			if done := int(doneCount.Load()); done < c.minDone {
				t.Errorf("%+v: %d jobs were done", c, done)
			}
		})
	}
}

func TestCloseDrainsShortJobsAfterLongOne(t *testing.T) {
	for _, idleTime := range []time.Duration{time.Second, 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			box := newDiskBox(t, later.NoSync())
			var done recorder[time.Duration]
			q := later.Handle(box, "q", func(ctx context.Context, duration time.Duration) error {
				time.Sleep(duration)
				return done.handle(ctx, duration)
			}, later.Workers(4))
			mustPushMany(t, q, []time.Duration{7 * time.Second, time.Millisecond})
			advanceTime(7*time.Second + idleTime)
			mustPushMany(t, q, slices.Repeat([]time.Duration{10 * time.Millisecond}, 100))
			assertEqual(t, "Close", box.Close(), nil)
			assertEqual(t, "jobs done", done.len(), 102)
		})
	}
}
