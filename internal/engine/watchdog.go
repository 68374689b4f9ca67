package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/later-queue/later/internal/scheduler"
)

// A watchdog finds the handlers that ignore their timeout, with one timer for
// the whole queue. It is guarded by queueRunner.mu.
type watchdog struct {
	attempts []*attempt  // running, and not yet reported as stuck
	timer    *time.Timer // if not nil, it fires no later than the oldest attempt is stuck
}

// computeStuckTimeout gives a handler up to a second to react to its timeout.
func (r *queueRunner) computeStuckTimeout() time.Duration {
	return r.Policy.Timeout + min(r.Policy.Timeout, time.Second)
}

// watchAttempt starts the timeout of a. The caller holds mu.
func (r *queueRunner) watchAttempt(a *attempt) {
	w := &r.watchdog
	a.startedAt, a.watched, a.watchdogIndex = r.uptime, true, len(w.attempts)
	w.attempts = append(w.attempts, a)
	if w.timer == nil {
		w.timer = time.AfterFunc(r.computeStuckTimeout(), r.reportStuckAttempts)
	}
}

func (w *watchdog) removeAttempt(a *attempt) {
	if !a.watched {
		return
	}
	last := len(w.attempts) - 1
	w.attempts[a.watchdogIndex] = w.attempts[last]
	w.attempts[a.watchdogIndex].watchdogIndex = a.watchdogIndex
	w.attempts[last], w.attempts, a.watched = nil, w.attempts[:last], false
}

func (r *queueRunner) reportStuckAttempts() {
	r.update(func(now scheduler.Now) {
		w, nextCheck := &r.watchdog, r.computeStuckTimeout()
		for _, a := range slices.Clone(w.attempts) {
			if remaining := r.computeStuckTimeout() - (r.uptime - a.startedAt); remaining > 0 {
				nextCheck = min(nextCheck, remaining)
				continue
			}
			w.removeAttempt(a)
			r.scheduler.ReportStuck(a.job, fmt.Sprintf("stuck: the handler still runs after its timeout of %v", r.Policy.Timeout), now)
		}
		if w.timer = nil; len(w.attempts) > 0 {
			w.timer = time.AfterFunc(nextCheck, r.reportStuckAttempts)
		}
	})
}

// stopWatchdog lets a stopped queueRunner be garbage collected.
func (r *queueRunner) stopWatchdog() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchdog.timer != nil {
		r.watchdog.timer.Stop()
	}
}
