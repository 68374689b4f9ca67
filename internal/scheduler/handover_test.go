package scheduler

import (
	"testing"

	"github.com/later-queue/later/internal/store"
)

func TestSkipWaitsForHandedOverJobInPausedShard(t *testing.T) {
	r := newDriver(t, defaultPolicy, 1)
	s, id := r.shards[0], r.pushJob(0, store.Job{Key: "key"}).ID
	r.runOperations()
	s.scheduler.PauseForRebalance(true, r.now())
	handedOver := s.scheduler.HandOverJobs()[0]
	r.runOperations()

	r.must(s.submitCommand(store.Skip, id))
	r.runOperations()
	s.assertJobState(id, store.Pending)

	r.must(s.submitCommand(store.Pause, store.ID{}))
	r.restart()
	r.runOperations()
	s.assertJobState(id, store.Pending)

	r.must(s.store.SubmitCommand(t.Context(), "q", handedOver.BuildReport(&Outcome{Kind: Failed})))
	s.scheduler.Notify(store.CommandsChanged, r.now())
	r.runOperations()
	s.assertJobState(id, store.Skipped)
}
