package engine

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestHandoverLeaseHoldsForManyJobsOnSlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobCount = 60
		h := startHarness(t, 1, jobCount, func(ctx context.Context) {
			if time.Sleep(time.Minute); ctx.Err() != nil {
				t.Error("a handler was cancelled")
			}
		})
		defer h.assertCleanShutdown()
		h.commandLatency = 100 * time.Millisecond
		for i := range jobCount {
			h.pushJob(0, store.Job{Key: strconv.Itoa(i), Payload: []byte("job")})
		}
		synctest.Wait()
		close(h.revocation)
		h.assertStartedAfter(3*time.Minute, slices.Repeat([]string{"job"}, jobCount)...)
	})
}
