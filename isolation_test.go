package later_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/syncutil"
	"github.com/later-queue/later/internal/testutil"
)

// The values of the jobs in these tests.
const (
	badJob = iota
	goodJob
)

// plainFailures are the ways to fail that are charged as an attempt.
var plainFailures = map[string]func(context.Context) error{
	"error": func(context.Context) error { time.Sleep(jobDuration); return errFailed },
	"panic": func(context.Context) error { time.Sleep(jobDuration); panic("bad job") },
}

func TestGoodJobAmongFailingJobsRunsPromptly(t *testing.T) {
	for name, fail := range plainFailures {
		t.Run(name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var done recorder[int]
				q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, n int) error {
					if n != 1000 {
						return fail(ctx)
					}
					return done.handle(ctx, n)
				})
				pushWithDistinctKeys(t, q, 2001)
				waitInVirtualTime(t, "the good job is done", 10*time.Second, func() bool { return done.len() == 1 })
			})
		})
	}
}

func TestGoodJobsRunPromptlyBesideStreamOfFailingJobs(t *testing.T) {
	// One in 40 of the bad jobs hangs, so its retries could come to fill all workers.
	for name, hangEvery := range map[string]int{"errors": 1 << 30, "errors and timeouts": 40} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var waits recorder[time.Duration]
				q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
					switch time.Sleep(jobDuration); {
					case n == 0:
						return waits.handle(ctx, time.Since(later.JobFrom(ctx).Pushed))
					case n%hangEvery == 0:
						<-ctx.Done()
					}
					return errFailed
				})
				for i := 1; i <= 5*600; i++ {
					if mustPush(t, q, i); i%600 == 300 {
						mustPush(t, q, 0)
					}
					advanceTime(100 * time.Millisecond)
				}
				assertEqual(t, "good jobs done", waits.len(), 5)
				assertAtMost(t, "longest time to finish a good job", slices.Max(waits.snapshot()), 2*time.Second)
			})
		})
	}
}

func TestMaxAttemptsHoldsWhenEveryJobFails(t *testing.T) {
	failures := map[string]func(context.Context) error{"timeout": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
	for name, fail := range plainFailures {
		failures[name] = fail
	}
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var callsByAttempt [4]atomic.Int32
				q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, _ int) error {
					callsByAttempt[later.JobFrom(ctx).Attempt].Add(1)
					return fail(ctx)
				}, later.MaxAttempts(3), later.Timeout(5*time.Second))
				pushWithDistinctKeys(t, q, 50)
				waitInVirtualTime(t, "all jobs are dead", time.Hour, func() bool { return countPending(t, q) == 0 })
				assertSlice(t, []int32{callsByAttempt[1].Load(), callsByAttempt[2].Load(), callsByAttempt[3].Load()}, 50, 50, 50)
				assertStats(t, q, 0, 50)
			})
		})
	}
}

// countBusiestSecond returns the most times that lie within one second.
func countBusiestSecond(times []time.Time) (maxCount int) {
	first := 0
	for i, at := range times {
		for at.Sub(times[first]) >= time.Second {
			first++
		}
		maxCount = max(maxCount, i-first+1)
	}
	return maxCount
}

func TestRetryBudgetBoundsFailingBacklogAndRecoveryIsPrompt(t *testing.T) {
	for name, c := range map[string]struct {
		jobCount           int
		downtime           time.Duration
		restart, newPushes bool
	}{
		"3 jobs":                    {jobCount: 3, downtime: time.Hour},
		"200 jobs":                  {jobCount: 200, downtime: time.Hour + 7*time.Second},
		"200 jobs and a restart":    {jobCount: 200, downtime: time.Hour, restart: true},
		"200 jobs and new pushes":   {jobCount: 200, downtime: time.Hour, newPushes: true},
		"more than the budget runs": {jobCount: testutil.SelectByTier(4000, 20_000), downtime: testutil.SelectByTier(20*time.Minute, 2*time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var isUp atomic.Bool
				var failedRetries recorder[time.Time]
				handler := func(ctx context.Context, _ int) (err error) {
					if !isUp.Load() {
						if err = errFailed; later.JobFrom(ctx).Attempt > 1 {
							failedRetries.add(time.Now())
						}
					}
					time.Sleep(jobDuration)
					return err
				}
				box := newMemoryBox(t)
				q := later.Handle(box, "q", handler)
				pushWithDistinctKeys(t, q, c.jobCount)
				advanceTime(c.downtime)
				assertAtMost(t, "retries in the busiest second", countBusiestSecond(failedRetries.snapshot()), 10)
				if c.restart {
					assertEqual(t, "Stop", q.Stop(t.Context()), nil)
					q = later.Handle(box, "q", handler)
				}

				if isUp.Store(true); c.newPushes {
					mustPushMany(t, q, makeSequence(5))
				}
				waitInVirtualTime(t, "all jobs are done", time.Minute, func() bool { return countPending(t, q) == 0 })
			})
		})
	}
}

func TestFailingTargetIsRetriedEvery30Seconds(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		r := fakeReceiver{upAt: time.Now().Add(4 * time.Minute), failure: errFailed}
		q := later.Handle(open(t, later.NoSync()), "q", r.handle, later.Ordered())
		mustPushMany(t, q, makeSequence(10))
		advanceTime(4*time.Minute + 31*time.Second)
		assertStats(t, q, 0, 0)
		attempts, longestGap := append(r.failed.snapshot(), r.served.snapshot()...), time.Duration(0)
		for i := 1; i < len(attempts); i++ {
			longestGap = max(longestGap, attempts[i].Sub(attempts[i-1]))
		}
		assertAtMost(t, "longest gap", longestGap, 30*time.Second)
	})
}

func TestFailingJobKeepsItsBackoffWhileOthersSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var badAttempts atomic.Int32
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
			switch {
			case n == badJob:
				badAttempts.Add(1)
				return errFailed
			case n%5 == 0 && later.JobFrom(ctx).Attempt == 1:
				return errFailed
			}
			return nil
		})
		for n := range 6000 {
			mustPush(t, q, n)
			advanceTime(100 * time.Millisecond)
		}
		assertAtMost(t, "attempts of the bad job in 10 minutes", badAttempts.Load(), 13)
	})
}

func TestCustomBackoffIsNotShortenedByRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := fakeReceiver{upAt: time.Now().Add(30 * time.Minute), failure: errFailed}
		q := later.Handle(newMemoryBox(t), "q", r.handle, later.RetryEvery(time.Hour))
		mustPush(t, q, 1)
		advanceTime(20 * time.Minute)
		mustPushMany(t, q, makeSequence(5))
		advanceTime(59 * time.Minute)
		assertStats(t, q, 5, 0)
		advanceTime(2 * time.Minute)
		assertStats(t, q, 0, 0)
	})
}

func TestOccasionalUnavailableDoesNotSlowHealthyTarget(t *testing.T) {
	for name, failureDuration := range map[string]time.Duration{"slow failures": 100 * time.Millisecond, "instant failures": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var callCount atomic.Uint64
				q := later.Handle(newMemoryBox(t), "q", func(context.Context, int) error {
					if rand.New(rand.NewPCG(callCount.Add(1), 0)).IntN(20) == 0 {
						time.Sleep(failureDuration)
						return later.Unavailable(errFailed)
					}
					time.Sleep(100 * time.Millisecond)
					return nil
				})
				for range 200 * 60 {
					mustPush(t, q, 1)
					time.Sleep(5 * time.Millisecond)
				}
				assertAtMost(t, "pending jobs after a minute", countPending(t, q), 399)
			})
		})
	}
}

func TestProbesAreAtMost30SecondsApartWithLongRetryEvery(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		r := fakeReceiver{upAt: time.Now().Add(5 * time.Second), failure: later.Unavailable(errFailed)}
		q := later.Handle(open(t, later.NoSync()), "q", r.handle, later.RetryEvery(time.Hour))
		pushWithDistinctKeys(t, q, 100)
		waitInVirtualTime(t, "all jobs are done", 40*time.Second, func() bool { return countPending(t, q) == 0 })
	})
}

func TestFailingJobsDoNotKeepCircuitOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var done recorder[int]
		upAt := time.Now().Add(time.Hour)
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
			switch time.Sleep(jobDuration); {
			case time.Now().Before(upAt):
				return later.Unavailable(errFailed)
			case n != 1000:
				return errFailed
			}
			return done.handle(ctx, n)
		})
		pushWithDistinctKeys(t, q, 2001)
		advanceTime(time.Hour)
		waitInVirtualTime(t, "the good job is done", 40*time.Second, func() bool { return done.len() == 1 })
	})
}

func TestRefusalsAreFinalUnlessEveryJobIsRefused(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var isMisconfigured atomic.Bool
		q := later.Handle(open(t, later.NoSync()), "q", func(_ context.Context, n int) error {
			if time.Sleep(jobDuration); n == badJob || isMisconfigured.Load() {
				return later.Refused(errFailed)
			}
			return nil
		}, later.Workers(1))
		for range 10 {
			mustPushMany(t, q, []int{badJob, badJob, goodJob})
		}
		advanceTime(10 * time.Second)
		assertStats(t, q, 0, 20)

		isMisconfigured.Store(true)
		mustPushMany(t, q, append(slices.Repeat([]int{goodJob}, 100), badJob))
		advanceTime(time.Minute)
		assertStats(t, q, 96, 25)

		isMisconfigured.Store(false)
		advanceTime(2 * time.Minute)
		assertStats(t, q, 0, 26) // the bad job was refused again after others had succeeded
	})
}

func TestDeadTargetCannotFillCapacity(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		q := later.Handle(open(t, later.NoSync()), "q", func(context.Context, int) error { return later.Unavailable(errFailed) }, later.Capacity(100))
		for i := range 100 {
			_, err := q.Push(t.Context(), i, later.Target("dead"))
			assertEqual(t, "push "+strconv.Itoa(i)+" is refused", errors.Is(err, later.ErrFull), i >= 90)
		}
		mustPushMany(t, q, makeSequence(10), later.Target("other"))
	})
}

func TestSlowErrorsDoNotDelayFirstAttemptsOfNamedTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits recorder[time.Duration]
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
			if n == goodJob {
				return waits.handle(ctx, time.Since(later.JobFrom(ctx).Pushed))
			}
			syncutil.Sleep(ctx, 5*time.Second)
			return errFailed
		})
		for i := range 600 {
			if mustPush(t, q, badJob, later.Target("a")); i%60 == 30 {
				mustPush(t, q, goodJob, later.Target("a"))
			}
			advanceTime(500 * time.Millisecond)
		}
		assertEqual(t, "good jobs done", waits.len(), 10)
		assertAtMost(t, "longest wait of a good job", slices.Max(waits.snapshot()), 2*time.Second)
	})
}

func TestLongRetryDoesNotDelayOtherRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, duration time.Duration) error {
			if later.JobFrom(ctx).Attempt == 1 {
				return errFailed
			}
			syncutil.Sleep(ctx, duration)
			return nil
		}, later.Workers(4), later.Timeout(time.Hour))
		mustPush(t, q, 20*time.Minute)
		advanceTime(5 * time.Second)
		mustPush(t, q, 0)
		waitInVirtualTime(t, "the short job is done", time.Second, func() bool { return countPending(t, q) == 1 })
	})
}

func TestRecoveryJustAfterRestartReleasesBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const downtime = 20 * time.Minute
		r := fakeReceiver{upAt: time.Now().Add(downtime + 500*time.Millisecond), failure: errFailed}
		box := newMemoryBox(t)
		q := later.Handle(box, "q", r.handle)
		mustPushMany(t, q, makeSequence(1000))
		advanceTime(downtime)
		assertEqual(t, "Stop", q.Stop(t.Context()), nil)
		q = later.Handle(box, "q", r.handle)
		waitInVirtualTime(t, "all jobs are done", time.Minute, func() bool { return countPending(t, q) == 0 })
	})
}
