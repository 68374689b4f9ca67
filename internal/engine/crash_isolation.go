package engine

import (
	"math"

	"github.com/later-queue/later/internal/scheduler"
)

// exclusivePermitWeight is the whole capacity of Engine.permits.
const exclusivePermitWeight = math.MaxInt32

func getPermitWeight(isolation scheduler.CrashIsolation) int64 {
	if isolation == scheduler.ExclusiveIsolation {
		return exclusivePermitWeight
	}
	return 1
}

// acquirePermit waits for the permit of a suspect job, and passes it to the
// scheduler, which releases the job once its crash marker is committed. It
// returns the worker's next attempt.
func (r *queueRunner) acquirePermit(a *attempt) (next *attempt) {
	a.delayForSimulation()
	if r.engine.permits.Acquire(a.shard.attemptsCtx, getPermitWeight(a.job.Isolation())) != nil {
		return r.finishAttempt(a, scheduler.Outcome{Kind: scheduler.Interrupted})
	}
	a.delayForSimulation()
	r.update(func(now scheduler.Now) {
		r.scheduler.WriteCrashMarker(a.job, now)
		a.shard.notifyIfAttemptsReturned()
		next = r.takeAttempt(now)
	})
	return next
}
