package scheduler

import (
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestJobIsSuspectAfterCrashAlthoughClockWasSetBack(t *testing.T) {
	r := newDriver(t, defaultPolicy, 1)
	s := r.shards[0]
	r.pushJob(0, store.Job{})
	r.queue, r.clock, r.clockSkew = New(defaultPolicy, 1), Clock{}, -24*time.Hour
	s.scheduler = r.queue.AddShard(store.ShardAssignment{PreviousOwnerCrashed: true}, r.now())
	if r.runOperations(); !r.running[0].NeedsPermit() {
		t.Error("the job starts without a crash marker")
	}
}
