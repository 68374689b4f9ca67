package scheduler

import (
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestJobThatWaitedForCommitIsCheckedAgain(t *testing.T) {
	for name, change := range map[string]func(*driver){
		"expired in a stopped queue": func(r *driver) {
			r.queue.Stop()
			r.elapsed += time.Minute
		},
		"paused": func(r *driver) { r.shards[0].scheduler.setPausedByOperator(true) },
	} {
		t.Run(name, func(t *testing.T) {
			policy := defaultPolicy
			policy.RateLimit = RateLimit{Count: 1, Period: time.Hour}
			r := newDriver(t, policy, 1)
			r.onCommit = func(*driverShard, store.CommitBatch) { change(r) }
			r.onStart = func(*Job) { t.Error("the job started") }
			id := r.pushJob(0, store.Job{TTL: time.Second}).ID
			r.runOperations()
			r.shards[0].assertJobState(id, store.Pending)
		})
	}
}

func TestSlowCommitDoesNotBatchRateLimitedStarts(t *testing.T) {
	policy := defaultPolicy
	policy.RateLimit = RateLimit{Count: 1, Period: time.Second}
	r := newDriver(t, policy, 1)
	for range 5 {
		r.pushJob(0, store.Job{})
	}
	r.onCommit = func(*driverShard, store.CommitBatch) {
		r.onCommit = func(*driverShard, store.CommitBatch) {}
		for range 10 {
			r.elapsed += time.Second
			r.dispatchJobs()
		}
	}
	if r.runOperations(); len(r.running) != 1 {
		t.Errorf("%d jobs started at the same instant, expected 1", len(r.running))
	}
}

func TestRateLimitCountsFromDelayedStartAfterRestart(t *testing.T) {
	policy := defaultPolicy
	policy.RateLimit = RateLimit{Count: 1, Period: 5 * time.Second}
	r := newDriver(t, policy, 1)
	r.pushJob(0, store.Job{})
	r.onCommit = func(*driverShard, store.CommitBatch) {
		r.onCommit = func(*driverShard, store.CommitBatch) {}
		r.elapsed += 10 * time.Second
	}
	if r.runOperations(); len(r.running) != 1 {
		t.Fatalf("%d jobs started, expected 1", len(r.running))
	}
	r.restart()
	if r.runOperations(); len(r.running) != 0 {
		t.Error("a second attempt started at the same instant")
	}
}
