package scheduler

import (
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestJobExpiresAfterSlowClockIsCorrected(t *testing.T) {
	r := newDriver(t, defaultPolicy, 1)
	id := r.pushJob(0, store.Job{TTL: time.Minute, Delay: time.Hour}).ID
	r.clockSkew = -24 * time.Hour
	r.runOperations()

	r.clockSkew = 0
	r.runFor(2*time.Minute, func(*Job) Outcome { return Outcome{Kind: Succeeded} })
	r.shards[0].assertJobState(id, store.Expired)
}

func TestDeferredRetryIsAppliedWhenItsJobExpires(t *testing.T) {
	r := newDriver(t, defaultPolicy, 1)
	s := r.shards[0]
	r.must(s.submitCommand(store.Retry, r.pushJob(0, store.Job{TTL: time.Second, Delay: time.Hour}).ID))
	r.elapsed += time.Minute
	r.runOperations()

	result, err := s.handle.Poll(t.Context(), store.PollRequest{Commands: true})
	if r.must(err); len(result.Commands.Commands) != 0 {
		t.Errorf("%d commands are pending, expected none", len(result.Commands.Commands))
	}
}
