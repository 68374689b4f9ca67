package later_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func TestRateLimitAppliesPerTarget(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		jobCount := testutil.SelectByTier(300, 1000)
		starts := map[string]*recorder[time.Time]{"a": {}, "b": {}}
		q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, _ int) error {
			return starts[later.JobFrom(ctx).Target].handle(ctx, time.Now())
		}, later.RateLimit(100, time.Second))
		mustPushMany(t, q, makeSequence(jobCount), later.Target("a"))
		mustPushMany(t, q, makeSequence(jobCount), later.Target("b"))
		advanceTime(time.Duration(jobCount)*10*time.Millisecond + 200*time.Millisecond)

		assertStats(t, q, 0, 0)
		for target, startTimes := range starts {
			times := startTimes.snapshot()
			for i := 100; i < len(times); i++ {
				if span := times[i].Sub(times[i-100]); span < time.Second {
					t.Fatalf("target %s had 101 starts in %v", target, span)
				}
			}
		}
	})
}

func TestRateLimitStartsOldestJobFirst(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var started recorder[int]
		q := later.Handle(open(t, later.NoSync()), "q", started.handle, later.RateLimit(10, time.Second))
		mustPushMany(t, q, makeSequence(5000))
		seconds := testutil.SelectByTier(60, 600)
		for i := range 12 * seconds {
			mustPush(t, q, 5001+i)
			advanceTime(time.Second / 12)
		}
		order := started.snapshot()
		assertSlice(t, order, makeSequence(len(order))...)
		assertAtMost(t, "starts short of the limit", 10*seconds-len(order), seconds/10)
	})
}

func TestRateLimitHoldsAcrossRestarts(t *testing.T) {
	for _, c := range []struct {
		count                   int
		period, restartInterval time.Duration
	}{{2, 24 * time.Hour, time.Minute}, {2, 24 * time.Hour, 5 * time.Hour}, {4, time.Second, 70 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			var starts recorder[time.Time]
			for range 30 {
				box := openBox(t, dir, later.NoSync())
				q := later.Handle(box, "q", func(ctx context.Context, _ int) error { return starts.handle(ctx, time.Now()) }, later.RateLimit(c.count, c.period))
				mustPush(t, q, 1)
				uptime := min(c.restartInterval, time.Second)
				advanceTime(uptime)
				closeWithoutDrain(box)
				advanceTime(c.restartInterval - uptime)
			}
			times := starts.snapshot()
			if expected := 1 + int(29*c.restartInterval/(c.period/time.Duration(c.count)+c.restartInterval)); len(times) < expected {
				t.Errorf("%+v: %d jobs started, expected at least %d", c, len(times), expected)
			}
			for i := c.count; i < len(times); i++ {
				if span := times[i].Sub(times[i-c.count]); span < c.period {
					t.Errorf("%+v: %d jobs started within %v", c, c.count+1, span)
				}
			}
		})
	}
}

func TestRetriesAndFirstAttemptsShareRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts recorder[int]
		q := later.Handle(newMemoryBox(t), "q", func(ctx context.Context, _ int) error {
			attempts.add(later.JobFrom(ctx).Attempt)
			return errFailed
		}, later.RateLimit(4, time.Second))
		mustPushMany(t, q, makeSequence(2000))
		advanceTime(100 * time.Second)
		firstCount := len(slices.DeleteFunc(attempts.snapshot(), func(attempt int) bool { return attempt > 1 }))
		if total := attempts.len(); total < 390 || firstCount < 180 || firstCount > 220 {
			t.Errorf("%d of %d attempts were first attempts, expected about 200 of 400", firstCount, total)
		}
	})
}
