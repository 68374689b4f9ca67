package scheduler

import (
	"slices"
	"testing"

	"github.com/later-queue/later/internal/store"
)

func TestParkedJobStartsWhenOtherTargetsFreeWorkers(t *testing.T) {
	policy := defaultPolicy
	policy.Workers = 4
	r := newDriver(t, policy, 1)
	for _, target := range []string{"slow", "a", "b", "c", "slow"} {
		r.pushJob(0, store.Job{Target: target})
		r.runOperations()
	}
	r.shards[0].scheduler.evictWaitingJobs(true, true, r.now())
	r.runOperations()

	for _, j := range slices.Clone(r.running[1:]) {
		r.finishAttempt(j, Outcome{Kind: Succeeded})
		r.runOperations()
	}
	if len(r.running) != 2 {
		t.Errorf("%d jobs are running on 4 workers, expected both jobs of the slow target", len(r.running))
	}
}
