package simulation

import (
	"errors"
	"fmt"
	"time"

	"github.com/later-queue/later/internal/store"
)

var (
	errUnreachable  = errors.New("the store cannot be reached")
	errResponseLost = fmt.Errorf("the connection broke, so %w", store.ErrMaybeStored)
)

// simulateRequest runs call with network latency in both directions. It may fail before
// call runs. A request that p sent before it crashed may still arrive.
func (sim *simulator) simulateRequest(p *process, caller, operation string, call func() error) (err error) {
	random := sim.newRandom(caller)
	var isDisconnected bool
	sim.withLock(func() { isDisconnected = p.crashed })
	time.Sleep(random.durationUpTo(sim.StoreLatency))
	if isDisconnected {
		return errUnreachable
	}
	sim.withLock(func() {
		if !sim.faultsStopped && (time.Now().Before(sim.storeDownUntil) || random.withProbability(sim.StoreErrorRate/2)) {
			sim.recordEvent(operation+" failed", "%s", caller)
			err = errUnreachable
		} else {
			err = call()
		}
	})
	time.Sleep(random.durationUpTo(sim.StoreLatency))
	return err
}

// simulateWrite is a request that may return errResponseLost, whether or not call ran.
func (sim *simulator) simulateWrite(p *process, caller, operation string, call func() error) error {
	return sim.simulateRequest(p, caller, operation, func() error {
		random := sim.newRandom(caller)
		if sim.faultsStopped || !random.withProbability(sim.StoreErrorRate/2) {
			return call()
		}
		sim.recordEvent(operation+" unanswered", "%s", caller)
		if random.withProbability(0.75) {
			_ = call() // the response is lost
		}
		return errResponseLost
	})
}
