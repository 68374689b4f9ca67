package simulation

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	maxExpiryDelay      = time.Minute
	expiryCheckInterval = 5 * time.Second
)

// checkStartBeforeExpiry checks the TTL of j against the clock of the host that starts it.
func (sim *simulator) checkStartBeforeExpiry(j *job, h *host) {
	if j.expiresAt.IsZero() || time.Since(h.clockJumpedAt) <= maxWorkerDelay {
		return
	}
	if excess := h.readWallClock().Sub(j.expiresAt); excess > maxWorkerDelay {
		sim.reportViolation("job %s started %v after the end of its TTL", j.Name, excess)
	}
}

// monitorExpiry calls checkExpiryDelay periodically, until done is closed.
func (sim *simulator) monitorExpiry(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(expiryCheckInterval + sim.newRandom("expiry").durationUpTo(time.Millisecond)):
		}
		sim.withLock(func() {
			for _, j := range sim.storedJobs {
				sim.checkExpiryDelay(j)
			}
		})
	}
}

// checkExpiryDelay checks that j is not pending maxExpiryDelay after the end of its TTL, by the
// clock of its shard's owner. Only the time counts in which that owner could have expired it:
// since the push, the assignment, the last store outage, the last clock jump and the last attempt of j.
func (sim *simulator) checkExpiryDelay(j *job) {
	l := j.shard.owner
	if j.expiresAt.IsZero() || l == nil || l.endFault != nil {
		return
	}
	h := l.member.process.host
	delay := min(h.readWallClock().Sub(j.expiresAt), time.Since(j.storedAt),
		time.Since(l.assignedAt), time.Since(sim.storeDownUntil), time.Since(h.clockJumpedAt), time.Since(j.returnedAt))
	if delay > maxExpiryDelay && !sim.isRunning(j) && j.readRecord().State == store.Pending {
		sim.reportViolation("job %s is pending %v after the end of its TTL, in %s", j.Name, delay, l.name)
		j.expiresAt = time.Time{} // so that it is reported once
	}
}
