package engine

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// A Simulator is a store that also controls the engine's sources of
// nondeterminism, so that a run can be replayed. See test/simulation.
type Simulator interface {
	WallClock() time.Time
	Seed() uint64 // of the scheduler's jitter

	// These delay goroutines that would race, so that they run one at a time.
	DelayShardRunner(store.Shard)
	DelayWorker(*store.Job)
}

func (s *shardRunner) delayForSimulation() {
	if simulator := s.queue.simulator; simulator != nil {
		simulator.DelayShardRunner(s.store)
	}
}

func (a *attempt) delayForSimulation() {
	if simulator := a.shard.queue.simulator; simulator != nil {
		simulator.DelayWorker(&a.job.Job)
	}
}
