package later_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

// A fakeReceiver takes 10 ms for a request, and returns failure for those that
// start before upAt.
type fakeReceiver struct {
	upAt    time.Time
	failure error

	failed recorder[time.Time]
	served recorder[time.Time]
}

func (r *fakeReceiver) handle(context.Context, int) error {
	now := time.Now()
	if now.Before(r.upAt) {
		r.failed.add(now)
		time.Sleep(10 * time.Millisecond)
		return r.failure
	}
	r.served.add(now)
	time.Sleep(10 * time.Millisecond)
	return nil
}

func pushWithDistinctKeys(t *testing.T, q *later.Queue[int], n int) {
	t.Helper()
	items := make([]later.Item[int], n)
	for i := range items {
		items[i] = later.Item[int]{Value: i, Options: []later.PushOption{later.Key(strconv.Itoa(i))}}
	}
	_, err := q.PushEach(t.Context(), items)
	assertEqual(t, "PushEach", err, nil)
}

func TestOutageSendsFewProbesAndRampsUpConcurrency(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var log logBuffer
		r := fakeReceiver{upAt: time.Now().Add(8 * time.Second), failure: later.Unavailable(errFailed)}
		q := later.Handle(open(t, log.loggerOption(), later.NoSync()), "q", r.handle, later.MaxAttempts(2))
		jobCount := testutil.SelectByTier(1000, 10_000)
		pushWithDistinctKeys(t, q, jobCount)
		advanceTime(15 * time.Second)

		assertStats(t, q, 0, 0)
		assertEqual(t, "jobs served", r.served.len(), jobCount)
		if n := r.failed.len(); n > 80 {
			t.Errorf("%d requests failed during the outage", n)
		}
		served := r.served.snapshot()
		if resumeDelay := served[0].Sub(r.upAt); resumeDelay > 500*time.Millisecond {
			t.Errorf("work resumed %v after the outage", resumeDelay)
		}
		var rounds []int
		for round := range 7 {
			at := served[0].Add(time.Duration(round) * 10 * time.Millisecond)
			rounds = append(rounds, len(slices.DeleteFunc(slices.Clone(served), func(s time.Time) bool { return !s.Equal(at) })))
		}
		assertSlice(t, rounds, 1, 2, 4, 8, 16, 32, 32)
		assertEqual(t, "starts logged", log.countOccurrences("outage started"), 1)
		assertEqual(t, "ends logged", log.countOccurrences("outage ended"), 1)
		if n := log.countOccurrences("\n"); n > 6 {
			t.Errorf("the log has %d lines", n)
		}
	})
}

func TestTwelveHourOutageMakesNoJobDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := fakeReceiver{upAt: time.Now().Add(12 * time.Hour), failure: later.Unavailable(errFailed)}
		q := later.Handle(newMemoryBox(t), "q", r.handle, later.MaxAttempts(3))
		pushWithDistinctKeys(t, q, 2000)
		advanceTime(12*time.Hour + 32*time.Second)

		assertStats(t, q, 0, 0)
		if resumeDelay := r.served.snapshot()[0].Sub(r.upAt); resumeDelay > 30*time.Second {
			t.Errorf("work resumed %v after the outage", resumeDelay)
		}
		if n := r.failed.len(); n > 1600 {
			t.Errorf("%d requests failed during the outage", n)
		}
	})
}

func TestPushTriggersProbeAtMostOncePerSecond(t *testing.T) {
	for name, opts := range map[string][]later.QueueOption{"unordered": nil, "ordered": {later.Ordered()}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := fakeReceiver{upAt: time.Now().Add(time.Hour + 5*time.Second), failure: later.Unavailable(errFailed)}
				q := later.Handle(newMemoryBox(t), "q", r.handle, opts...)
				mustPush(t, q, 0)
				advanceTime(time.Hour)

				before := r.failed.len()
				for range 50 {
					mustPush(t, q, 1)
					advanceTime(100 * time.Millisecond)
				}
				assertEqual(t, "probes in five seconds", r.failed.len()-before, 5)
				mustPush(t, q, 2)
				advanceTime(time.Second)
				assertEqual(t, "time to resume", r.served.snapshot()[0].Sub(r.upAt), 0)
				assertStats(t, q, 0, 0)
			})
		})
	}
}

func TestRetryAfterDelaysWholeTarget(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		start := time.Now()
		var limited, other recorder[time.Duration]
		q := later.Handle(open(t), "q", func(ctx context.Context, n int) error {
			if later.JobFrom(ctx).Target == "other" {
				return other.handle(ctx, time.Since(start))
			}
			if limited.add(time.Since(start)); n == 1 && time.Since(start) == 0 {
				time.Sleep(time.Second)
				return later.RetryAfter(time.Minute, errFailed)
			}
			time.Sleep(2 * time.Second) // job 2 succeeds during the wait, which must not end it
			return nil
		}, later.MaxAttempts(1))

		mustPushMany(t, q, makeSequence(2))
		advanceTime(10 * time.Second)
		mustPush(t, q, 3)
		mustPush(t, q, 4, later.Target("other"))
		advanceTime(time.Minute)
		assertSlice(t, limited.snapshot(), 0, 0, 61*time.Second, 63*time.Second)
		assertSlice(t, other.snapshot(), 10*time.Second)
		assertStats(t, q, 0, 0)
	})
}

func TestRetryAfterClampsDelay(t *testing.T) {
	for requested, expected := range map[time.Duration]time.Duration{1<<63 - 1: time.Hour, -time.Hour: 200 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var attempts recorder[time.Duration]
			mustPush(t, later.Handle(newMemoryBox(t), "q", func(context.Context, int) error {
				if attempts.add(time.Since(start)) == 1 {
					return later.RetryAfter(requested, nil)
				}
				return nil
			}), 1)
			advanceTime(2 * time.Hour)
			assertSlice(t, attempts.snapshot(), 0, expected)
		})
	}
}

func TestFailingJobsDoNotDelayOthers(t *testing.T) {
	for name, isBad := range map[string]func(n int) bool{
		"a few":       func(n int) bool { return n <= 8 },
		"a long run":  func(n int) bool { return n <= 1000 },
		"every other": func(n int) bool { return n%2 == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var good recorder[int]
				q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
					if time.Sleep(time.Millisecond); isBad(n) {
						return errFailed
					}
					return good.handle(ctx, n)
				})
				mustPushMany(t, q, makeSequence(1100))
				advanceTime(5 * time.Second)
				assertSlice(t, slices.Sorted(slices.Values(good.snapshot())), slices.DeleteFunc(makeSequence(1100), isBad)...)
			})
		})
	}
}

func TestJobsThatFailOnceEachFinishPromptly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen [2001]atomic.Bool
		q := later.Handle(newMemoryBox(t), "q", func(_ context.Context, n int) error {
			if !seen[n].Swap(true) {
				return errFailed // as a greylisting mail server would
			}
			return nil
		})
		mustPushMany(t, q, makeSequence(2000))
		advanceTime(10 * time.Second)
		assertStats(t, q, 0, 0)
	})
}

func TestInfrequentJobsSurviveDeclaredOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := fakeReceiver{upAt: time.Now().Add(time.Hour), failure: later.Unavailable(errFailed)}
		q := later.Handle(newMemoryBox(t), "q", r.handle, later.MaxAttempts(10))
		for range 360 {
			mustPush(t, q, 1)
			advanceTime(10 * time.Second)
		}
		advanceTime(31 * time.Second)
		assertStats(t, q, 0, 0)
	})
}

func TestFailuresOfOneKeyDoNotStartOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var good recorder[int]
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
			if n <= 20 {
				return errFailed
			}
			return good.handle(ctx, n)
		}, later.Ordered(), later.MaxAttempts(1))
		mustPushMany(t, q, makeSequence(22))
		synctest.Wait()
		assertSlice(t, good.snapshot(), 21, 22)
		assertStats(t, q, 0, 20)
	})
}

func TestSpuriousUnavailableDoesNotMakeTargetFlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBuffer
		var delayed recorder[int]
		q := later.Handle(newMemoryBox(t, log.loggerOption()), "q", func(ctx context.Context, n int) error {
			if n < 0 {
				return later.Unavailable(errFailed)
			}
			if time.Since(later.JobFrom(ctx).Pushed) > 0 {
				delayed.add(n)
			}
			return nil
		}, later.MaxAttempts(1))
		mustPush(t, q, -1)
		for n := range 3000 {
			advanceTime(20 * time.Millisecond)
			mustPush(t, q, n)
		}
		synctest.Wait()
		assertEqual(t, "outages", log.countOccurrences("outage started"), 1)
		assertSlice(t, delayed.snapshot())
		assertStats(t, q, 1, 0)
	})
}

func TestHungJobDoesNotBlockConcurrencyRampUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		box := openBox(t, dir)
		mustPushMany(t, later.Handle(box, "q", func(context.Context, int) error { return later.Unavailable(errFailed) }), makeSequence(100))
		advanceTime(time.Second)
		closeWithoutDrain(box)

		var started recorder[int]
		q := later.Handle(openBox(t, dir), "q", func(ctx context.Context, n int) error {
			if started.add(n) == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		synctest.Wait()
		assertEqual(t, "jobs started at once after the restart", started.len(), 1)
		advanceTime(time.Second)
		assertStats(t, q, 1, 0)
	})
}

func TestRetryCommandEndsRetryAfter(t *testing.T) {
	for name, commandDelay := range map[string]time.Duration{"while the job runs": time.Second, "after its answer": time.Minute} {
		t.Run(name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var hasAnswered atomic.Bool
				box := open(t, later.NoSync())
				q := later.Handle(box, "q", func(context.Context, int) error {
					if hasAnswered.Swap(true) {
						return nil
					}
					time.Sleep(3 * time.Second)
					return later.RetryAfter(time.Hour, errFailed)
				}, later.Ordered())
				ids := mustPushMany(t, q, makeSequence(20))
				advanceTime(commandDelay)
				_, err := admin.New(box).Retry(t.Context(), string(ids[0]))
				assertEqual(t, "Retry", err, nil)
				waitInVirtualTime(t, "all jobs are done", 3*time.Second, func() bool { return countPending(t, q) == 0 })
			})
		})
	}
}

func TestOutageStartsForJobsThatFailedBeforeSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isDown atomic.Bool
		var requestCount atomic.Int32
		q := later.Handle(newMemoryBox(t), "q", func(_ context.Context, n int) error {
			switch time.Sleep(jobDuration); {
			case isDown.Load():
				requestCount.Add(1)
				return later.Unavailable(errFailed)
			case n < 0:
				return nil
			}
			return errFailed
		})
		pushWithDistinctKeys(t, q, 500)
		advanceTime(10 * time.Second)
		mustPush(t, q, -1)
		advanceTime(time.Second)
		isDown.Store(true)
		advanceTime(10 * time.Minute)
		assertAtMost(t, "requests in the outage", requestCount.Load(), 150)
	})
}

func TestOccasionalUnavailableStartsNoOutageIfJobsDoNotOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBuffer
		q := later.Handle(newMemoryBox(t, log.loggerOption()), "q", func(_ context.Context, n int) error {
			if time.Sleep(2 * time.Millisecond); n%20 >= 18 {
				return later.Unavailable(errFailed)
			}
			return nil
		}, later.RetryEvery(5*time.Second))
		for n := range 800 {
			mustPush(t, q, n)
			advanceTime(5 * time.Millisecond)
		}
		assertEqual(t, "outages", log.countOccurrences("outage started"), 0)
		assertStats(t, q, 80, 0)
	})
}
