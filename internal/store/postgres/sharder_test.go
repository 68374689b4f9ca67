package postgres

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestSharderUsesRoundRobinOnlyForBulkPushesAtLowRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sharder
		assertRunCount := func(jobCount int, hasBulkPush bool, expected int) {
			t.Helper()
			jobs := slices.Repeat([]*store.Push{{}}, jobCount)
			if actual := len(slices.Compact(s.assignHashes(jobs, hasBulkPush))); actual != expected {
				t.Errorf("%d jobs, hasBulkPush %t: got %d runs, expected %d", jobCount, hasBulkPush, actual, expected)
			}
		}
		assertRunCount(60, false, 1)
		assertRunCount(roundRobinJobsPerSecond, true, roundRobinJobsPerSecond)
		assertRunCount(4*keylessRunLength, true, 4)
		time.Sleep(time.Second)
		assertRunCount(60, true, 60)
	})
}
