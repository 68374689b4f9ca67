package later_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/syncutil"
	"github.com/later-queue/later/internal/testutil"
)

func TestTargetCannotOccupyAllWorkers(t *testing.T) {
	for name, faultyHandler := range map[string]func(context.Context) error{
		"hanging": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"slow":    func(ctx context.Context) error { time.Sleep(300 * time.Millisecond); return ctx.Err() },
		"down":    func(context.Context) error { return later.Unavailable(errFailed) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var waits recorder[time.Duration]
				q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, _ int) error {
					job := later.JobFrom(ctx)
					if job.Target == "bad" {
						return faultyHandler(ctx)
					}
					return waits.handle(ctx, time.Since(job.Pushed))
				}, later.Timeout(5*time.Second))
				mustPushMany(t, q, makeSequence(testutil.SelectByTier(1000, 3000)), later.Target("bad"))
				for i := range 20 {
					mustPush(t, q, i, later.Target("good"))
					advanceTime(777 * time.Millisecond)
				}
				assertSlice(t, waits.snapshot(), make([]time.Duration, 20)...)
			})
		})
	}
}

func TestProbesOfHungTargetsLeaveWorkersIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Int32
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, _ int) error {
			hanging.Add(1)
			defer hanging.Add(-1)
			<-ctx.Done()
			return later.Unavailable(ctx.Err())
		}, later.Timeout(time.Second))
		for target := range 100 {
			mustPushMany(t, q, makeSequence(10), later.Target(strconv.Itoa(target)))
		}
		advanceTime(30*time.Second + time.Millisecond)
		assertEqual(t, "workers that probe", hanging.Load(), 32/5)
	})
}

func TestHealthyTargetRecoversPromptlyBesideHangingTargets(t *testing.T) {
	for name, wrap := range map[string]func(error) error{"plain timeouts": func(err error) error { return err }, "declared outages": later.Unavailable} {
		for _, c := range []struct {
			hangDuration  time.Duration
			haveSucceeded bool
		}{{3 * time.Minute, false}, {10 * time.Minute, true}, {2 * time.Hour, true}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					var failNext atomic.Bool
					q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
						if n == badJob {
							<-ctx.Done()
							return wrap(ctx.Err())
						}
						if time.Sleep(jobDuration); failNext.Swap(false) {
							return later.Unavailable(errFailed)
						}
						return nil
					})
					if c.haveSucceeded {
						pushToEachTarget(t, q, goodJob, 1000, 1)
						advanceTime(10 * time.Second)
					}
					pushToEachTarget(t, q, badJob, 1000, 2)
					advanceTime(c.hangDuration)

					failNext.Store(true)
					mustPushMany(t, q, slices.Repeat([]int{goodJob}, 20), later.Target("healthy"))
					waitInVirtualTime(t, "the healthy target's jobs are done", 29*time.Second, func() bool { return countPending(t, q) == 2000 })
				})
			})
		}
	}
}

func TestJobThatTimesOutDoesNotDelayItsTargetBesideHangingTargets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
			if n == badJob {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		pushToEachTarget(t, q, badJob, 100, 5)
		advanceTime(20 * time.Minute)
		mustPush(t, q, badJob, later.Target("healthy"))
		advanceTime(10 * time.Minute)
		mustPush(t, q, goodJob, later.Target("healthy"))
		waitInVirtualTime(t, "the good job is done", time.Second, func() bool { return countPending(t, q) == 501 })
	})
}

func TestHangingTargetsLeaveThreeQuartersOfWorkersOnceEachHasTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var doneCount atomic.Int32
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, _ int) error {
			if strings.HasSuffix(later.JobFrom(ctx).Target, "0") {
				<-ctx.Done()
			} else if syncutil.Sleep(ctx, time.Second) {
				doneCount.Add(1)
			}
			return ctx.Err()
		})
		pushToEachTarget(t, q, goodJob, 1000, 10)
		advanceTime(6 * time.Minute)
		doneCount.Store(0)
		advanceTime(time.Minute)
		assertAtMost(t, "jobs short of the rate of 32 workers", 32*60-doneCount.Load(), 32*60/4)
	})
}

var failingTargetCount = flag.Int("failing-targets", 21_000, "the number of failing targets beside a healthy one")

func TestHealthyTargetKeepsItsRateBesideAnyNumberOfFailingTargets(t *testing.T) {
	for name, failure := range map[string]error{"down": later.Unavailable(errFailed), "failing": errFailed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			targetCount := *failingTargetCount
			synctest.Test(t, func(t *testing.T) {
				var isUp atomic.Bool
				var done recorder[int]
				q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, n int) error {
					if time.Sleep(jobDuration); n == goodJob {
						return done.handle(ctx, n)
					} else if !isUp.Load() {
						return failure
					}
					return nil
				})
				pushToEachTarget(t, q, badJob, targetCount, 1)
				advanceTime(time.Duration(targetCount) * jobDuration / 16) // every job has had an attempt

				// Alone, a named target would take 2,000 × 50 ms / 16 workers = 6.25 s.
				mustPushMany(t, q, slices.Repeat([]int{goodJob}, 2000), later.Target("healthy"))
				waitInVirtualTime(t, "the healthy target's jobs are done", 10*time.Second, func() bool { return done.len() == 2000 })

				if isUp.Store(true); testutil.IsFullTier() {
					waitInVirtualTime(t, "all jobs are done", 15*time.Minute, func() bool { return countPending(t, q) == 0 })
				}
			})
		})
	}
}

func TestNewTargetDoesNotWaitForBacklogOfBusyTargets(t *testing.T) {
	for name, c := range map[string]struct{ targetCount, jobsBehind int }{
		"32 targets": {32, 0}, "32 targets and jobs behind it": {32, 2000}, "3 targets": {3, 2000}, "the default target": {0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var done recorder[int]
				q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, n int) error {
					if syncutil.Sleep(ctx, 2*time.Second) && n == goodJob {
						return done.handle(ctx, n)
					}
					return nil
				})
				pushBacklog := func(jobCount int) {
					if c.targetCount == 0 {
						mustPushMany(t, q, make([]int, jobCount))
					} else {
						pushToEachTarget(t, q, 0, c.targetCount, jobCount/c.targetCount)
					}
				}
				pushBacklog(testutil.SelectByTier(3000, 10_000))
				mustPush(t, q, goodJob, later.Target("new"))
				pushBacklog(c.jobsBehind)
				waitInVirtualTime(t, "the new target's job is done", 10*time.Second-jobDuration, func() bool { return done.len() == 1 })
			})
		})
	}
}

func TestRunningJobsAreBoundedInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		q := later.Handle(newMemoryBox(t), "q", func(context.Context, []byte) error {
			running.Add(1)
			time.Sleep(time.Second)
			return nil
		})
		mustPushMany(t, q, slices.Repeat([][]byte{make([]byte, 16<<20)}, 12))
		synctest.Wait()
		assertEqual(t, "running jobs of 16 MiB", running.Load(), 8)
		advanceTime(2 * time.Second)
		assertStats(t, q, 0, 0)
	})
}
