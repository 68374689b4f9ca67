package simulation

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/test/history"
)

// A lease is one ownership of a shard. It wraps the memory store's shard with latency,
// faults and fencing.
type lease struct {
	store.Shard
	sim    *simulator
	shard  *shard
	member *member
	name   string

	lost, revoked chan struct{}

	assignedAt       time.Time
	pausedAt         time.Time // since when its owner knows of a pause
	lastCommitFailed bool
	hasHungHandler   bool   // one of its handlers has ignored its context
	endFault         func() // set once it is lost
}

// lostCompletionsFault allows any job to repeat. checkStartInvariants verifies that no job
// repeats after its completion was stored.
var lostCompletionsFault = history.Fault{MaxRepeats: math.MaxInt}

func (l *lease) LeaseLost() <-chan struct{} { return l.lost }

func (l *lease) RevocationRequested() <-chan struct{} { return l.revoked }

func (l *lease) Poll(ctx context.Context, request store.PollRequest) (result store.PollResult, err error) {
	err = l.sim.simulateRequest(l.member.process, l.name, "poll", func() error {
		if l.shard.owner != l {
			return store.ErrLost
		}
		result = must(l.Shard.Poll(ctx, request))
		return nil
	})
	if err == nil && request.Commands {
		l.sim.withLock(func() { l.recordPauseState(result.Commands.Paused) })
	}
	return result, err
}

func (l *lease) recordPauseState(paused bool) {
	if !paused {
		l.pausedAt = time.Time{}
	} else if l.pausedAt.IsZero() {
		l.pausedAt = time.Now()
	}
}

func (l *lease) Commit(ctx context.Context, c store.CommitBatch) error {
	err := l.sim.simulateWrite(l.member.process, l.name, "commit", func() error {
		if l.shard.owner != l {
			return store.ErrLost
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		l.sim.recordEvent("commit", "%s #%d: %d parks, %d requeues, %d completions, commands %v",
			l.name, c.CommitSequence, len(c.Parks), len(c.Requeues), len(c.Completions), c.AppliedCommandIDs)
		if slices.ContainsFunc(c.Parks, func(park store.Park) bool { return park.Reason == store.ParkedForHandover }) {
			l.sim.recordEvent("handover", "%s", l.name)
		}
		return l.Shard.Commit(ctx, c)
	})
	l.sim.withLock(func() { l.lastCommitFailed = err != nil })
	return err
}

func (l *lease) Release() {
	sim := l.sim
	time.Sleep(sim.newRandom(l.name).durationUpTo(sim.StoreLatency))
	sim.withLock(func() {
		if l.member.process.crashed {
			return
		}
		sim.recordEvent("release", "%s", l.name)
		if l.lastCommitFailed || l.hasHungHandler && l.member.ctx.Err() != nil {
			sim.history.RecordFault(lostCompletionsFault)()
		}
		if l.lastCommitFailed && l.endFault == nil {
			l.member.process.lostFinalCommit = true
		}
		delete(l.member.heldShards, l.shard)
		l.releaseShard(false)
		sim.scheduleAssignment(l.shard)
	})
}

// expire notifies the owner immediately, and fences it after a random delay.
func (l *lease) expire() {
	if l.endFault != nil {
		return
	}
	sim := l.sim
	l.endFault = sim.history.RecordFault(lostCompletionsFault)
	close(l.lost)
	random := sim.newRandom(l.name + " lost")
	sim.runAfter(random.durationUpTo(pick(random, time.Millisecond, time.Second)), func() {
		l.releaseShard(true)
		sim.scheduleAssignment(l.shard)
	})
}

func (l *lease) releaseShard(crashed bool) {
	if s := l.shard; s.owner == l {
		s.owner, s.previousOwnerCrashed = nil, crashed
		l.Shard.Release()
		if l.endFault != nil {
			l.endFault()
		}
	}
}

func (l *lease) requestRevocation() {
	select {
	case <-l.revoked:
	default:
		close(l.revoked)
	}
}
