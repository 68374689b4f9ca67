package later_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

func TestFullQueueRefusesImmediatelyAndDropsNoJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		release := make(chan struct{})
		var handled recorder[int]
		q := later.Handle(open(t), "mail", func(ctx context.Context, n int) error {
			<-release
			return handled.handle(ctx, n)
		}, later.Capacity(3), later.Ordered())

		start := time.Now()
		mustPushMany(t, q, makeSequence(2))
		_, err := q.PushMany(t.Context(), []int{8, 9})
		assertError(t, err, later.ErrFull, `"mail"`)
		mustPush(t, q, 3)
		_, err = q.Push(t.Context(), 9)
		assertError(t, err, later.ErrFull, "capacity of 3")
		assertEqual(t, "time spent pushing", time.Since(start), 0)

		close(release)
		synctest.Wait()
		mustPush(t, q, 4)
		synctest.Wait()
		assertSlice(t, handled.snapshot(), 1, 2, 3, 4)
	})
}

func TestCapacityBytesLimitsQueueSize(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		q := later.Producer[[]byte](open(t), "q", later.CapacityBytes(10_000))
		mustPush(t, q, make([]byte, 6000))
		_, err := q.Push(t.Context(), make([]byte, 6000))
		assertError(t, err, later.ErrFull, "bytes")
		assertStats(t, q, 1, 0)
	})
}
