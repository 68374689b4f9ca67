package later_test

import (
	"context"
	"fmt"
	"math/rand/v2"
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

func TestKeyWaitsForRetriesOfPreviousJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var handled recorder[string]
		q := later.Handle(open(t), "q", func(ctx context.Context, n int) error {
			attempt := later.JobFrom(ctx).Attempt
			if handled.add(fmt.Sprintf("%d.%d", n, attempt)); n == 3 && attempt <= 2 {
				return errFailed
			}
			return nil
		})
		mustPushMany(t, q, makeSequence(5), later.Key("k"))
		advanceTime(time.Second)
		assertSlice(t, handled.snapshot(), "1.1", "2.1", "3.1", "3.2", "3.3", "4.1", "5.1")
		assertStats(t, q, 0, 0)
	})
}

func TestKeyAdvancesOnlyAfterCompletionIsStored(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		reader := later.Producer[int](box, "q")
		ids := mustPushMany(t, reader, makeSequence(50))
		var states recorder[later.State]
		later.Handle(box, "q", func(ctx context.Context, n int) error {
			if n > 1 {
				before, _ := reader.Find(ctx, ids[n-2])
				states.add(before.State)
			}
			return nil
		}, later.Ordered())
		synctest.Wait()
		assertSlice(t, states.snapshot(), slices.Repeat([]later.State{later.Done}, 49)...)
	})
}

func TestKeyOrderHoldsUnderLoadAndFailures(t *testing.T) {
	const keys = 12
	jobsPerKey := testutil.SelectByTier(40, 150)
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var done [keys]recorder[int]
		var running [keys]atomic.Int32
		var attempts atomic.Uint64
		q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, n int) error {
			key, _ := strconv.Atoi(later.JobFrom(ctx).Key)
			if running[key].Add(1) > 1 {
				t.Errorf("two jobs of key %d run concurrently", key)
			}
			defer running[key].Add(-1)
			rng := rand.New(rand.NewPCG(1, attempts.Add(1)))
			time.Sleep(time.Duration(rng.IntN(3)) * time.Millisecond)
			switch rng.IntN(40) {
			case 0:
				panic("injected panic")
			case 1:
				return later.Unavailable(errFailed)
			case 2, 3:
				return errFailed
			}
			done[key].add(n)
			return nil
		}, later.Workers(8))

		var producers sync.WaitGroup
		for key := range keys {
			producers.Go(func() {
				for _, n := range makeSequence(jobsPerKey) {
					if _, err := q.Push(t.Context(), n, later.Key(strconv.Itoa(key))); err != nil {
						t.Error(err)
					}
				}
			})
		}
		producers.Wait()
		advanceTime(2 * time.Minute)
		for key := range keys {
			assertSlice(t, done[key].snapshot(), makeSequence(jobsPerKey)...)
		}
	})
}

func TestKeyOrderHoldsAcrossOutageAndRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		jobCount := testutil.SelectByTier(1000, 10_000)
		var online atomic.Bool
		var handled recorder[int]
		startBox := func() (*later.Box, *later.Queue[int]) {
			box := openBox(t, dir, later.NoSync())
			return box, later.Handle(box, "laps", func(ctx context.Context, n int) error {
				if !online.Load() {
					return later.Unavailable(errFailed)
				}
				return handled.handle(ctx, n)
			}, later.Ordered())
		}

		box, q := startBox()
		for laps := range slices.Chunk(makeSequence(jobCount), jobCount/100) {
			mustPushMany(t, q, laps)
			advanceTime(time.Second)
		}
		assertEqual(t, "Close", box.Close(), nil)

		_, q = startBox()
		advanceTime(time.Minute)
		assertStats(t, q, jobCount, 0)
		online.Store(true)
		advanceTime(4 * time.Second)
		assertSlice(t, handled.snapshot(), makeSequence(jobCount)...)
	})
}

func TestKeyBacklogDoesNotDelayOtherKeys(t *testing.T) {
	for name, faultyHandler := range map[string]func(context.Context) error{
		"failing": func(context.Context) error { return errFailed },
		"hung":    func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"slow":    func(ctx context.Context) error { time.Sleep(100 * time.Millisecond); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			jobs := testutil.SelectByTier(1000, 5000)
			if name == "failing" {
				jobs = testutil.SelectByTier(2000, 100_000)
			}
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var waits recorder[time.Duration]
				q := later.Handle(open(t), "q", func(ctx context.Context, _ int) error {
					job := later.JobFrom(ctx)
					if job.Key == "bad" {
						return faultyHandler(ctx)
					}
					waits.add(time.Since(job.Pushed))
					return nil
				}, later.Capacity(200_000))
				mustPushMany(t, q, makeSequence(jobs), later.Key("bad"))
				for i := range 10 {
					mustPush(t, q, i, later.Key("good"))
					advanceTime(333 * time.Millisecond)
				}
				assertSlice(t, waits.snapshot(), make([]time.Duration, 10)...)
			})
		})
	}
}
