package reload

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
)

func TestRetryFailingJobsRetriesEveryPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobCount := 2*pageBudget.Jobs + 1
		box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
		defer func() { _ = box.Close() }()
		var isCorrected atomic.Bool
		queue := later.Handle(box, "q", func(context.Context, int) error {
			if isCorrected.Load() {
				return nil
			}
			return errors.New("wrong URL")
		}, later.RetryEvery(time.Hour))
		if _, err := queue.PushMany(t.Context(), make([]int, jobCount)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)

		isCorrected.Store(true)
		if retriedCount, err := (jobRetrier{bridge.GetStore(box), "q"}).retryFailingJobs(t.Context(), nil); err != nil || retriedCount != jobCount {
			t.Errorf("retried %d jobs (%v), expected %d", retriedCount, err, jobCount)
		}
		time.Sleep(5 * time.Second)
		if stats, err := queue.Stats(t.Context()); err != nil || stats.Pending != 0 {
			t.Errorf("got %+v, %v, expected no pending job", stats, err)
		}
	})
}
