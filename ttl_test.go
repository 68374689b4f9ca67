package later_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

func TestTTLExpiresJobAndUnblocksKey(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		start := time.Now()
		var ran recorder[time.Duration]
		q := later.Handle(open(t), "q", func(ctx context.Context, n int) error {
			if n == 1 {
				return errFailed
			}
			return ran.handle(ctx, time.Since(start))
		}, later.Ordered(), later.RetryEvery(time.Hour))
		failing := mustPush(t, q, 1, later.TTL(10*time.Second))
		waiting := mustPush(t, q, 2, later.TTL(5*time.Second))
		mustPush(t, q, 3, later.TTL(time.Minute))
		advanceTime(time.Minute)

		assertSlice(t, ran.snapshot(), 10*time.Second)
		assertEqual(t, "the failing job", mustFind(t, q, failing).State, later.Expired)
		assertEqual(t, "the job behind it", mustFind(t, q, waiting).State, later.Expired)
		assertStats(t, q, 0, 2)
	})
}

func TestTTLExpiresJobsDuringOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := fakeReceiver{upAt: time.Now().Add(day), failure: later.Unavailable(errFailed)}
		q := later.Handle(newMemoryBox(t), "q", r.handle)
		mustPushMany(t, q, makeSequence(1000), later.TTL(time.Minute))
		advanceTime(2 * time.Minute)
		assertStats(t, q, 0, 1000)
	})
}

func TestTTLExpiresJobsWhereverTheyWait(t *testing.T) {
	down := func(context.Context, int) error { return later.Unavailable(errFailed) }
	failing := func(context.Context, int) error { return errFailed }
	slow := func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }
	for name, c := range map[string]struct {
		handler     func(context.Context, int) error
		queueOption later.QueueOption
		pauseQueue  bool
	}{
		"for a target that is down": {handler: down, queueOption: later.Workers(32)},
		"for a long backoff":        {handler: failing, queueOption: later.RetryEvery(day)},
		"behind a failing key":      {handler: failing, queueOption: later.Ordered()},
		"for a rate limit":          {handler: failing, queueOption: later.RateLimit(1, day)},
		"for a worker":              {handler: slow, queueOption: later.Workers(1)},
		"in a paused queue":         {handler: failing, queueOption: later.Workers(32), pauseQueue: true},
	} {
		t.Run(name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				box := open(t, later.NoSync())
				q := later.Handle(box, "q", c.handler, c.queueOption, later.Timeout(day))
				mustPush(t, q, 0)
				if c.pauseQueue {
					assertEqual(t, "pause", bridge.GetStore(box).SubmitCommand(t.Context(), "q", store.Command{Kind: store.Pause}), nil)
				}
				advanceTime(10 * time.Second)
				ttl := testutil.SelectByTier(40*time.Second, 5*time.Minute)
				mustPushMany(t, q, makeSequence(1500), later.TTL(ttl))
				advanceTime(ttl - time.Second)
				assertStats(t, q, 1501, 0)
				waitInVirtualTime(t, "all jobs with a TTL have expired", time.Minute, func() bool { return countPending(t, q) == 1 })
				assertStats(t, q, 1, 1500)
			})
		})
	}
}
