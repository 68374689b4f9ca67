package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/test/history"
)

var errReceiver = errors.New("the receiver failed")

// A behavior is how the handler ends an attempt that is not cancelled.
type behavior string

const (
	succeeds           behavior = "success"
	returnsError       behavior = "error"
	returnsPermanent   behavior = "permanent"
	returnsRefused     behavior = "refused"
	returnsUnavailable behavior = "unavailable"
	returnsRetryAfter  behavior = "retry after"
	panics             behavior = "panic"
	timesOut           behavior = "timeout"

	interrupted behavior = "interrupted" // never planned: Later cancelled the attempt
)

// An attemptPlan is the behavior of the receiver for one attempt.
type attemptPlan struct {
	behavior       behavior
	duration       time.Duration
	ignoresContext bool
}

// handleJob is the queue's handler.
func (sim *simulator) handleJob(ctx context.Context, p *process, name string) error {
	info, random := later.JobFrom(ctx), sim.newRandom(p.name+name)
	a := &runningAttempt{process: p, cancelled: ctx.Done()}
	var plan attemptPlan
	sim.withLock(func() {
		a.job = sim.jobsByName[name]
		plan = sim.beginAttempt(a, info.Attempt, random)
	})
	end := sim.history.RecordAttempt(name, string(info.ID))

	cancelled := a.cancelled
	if plan.ignoresContext {
		cancelled = nil
	}
	select {
	case <-time.After(plan.duration):
	case <-cancelled:
		time.Sleep(random.durationUpTo(time.Millisecond))
		plan.behavior = timesOut
	}

	ctxErr := ctx.Err()
	sim.withLock(func() {
		// A stop may have cancelled a context that had already timed out.
		isInterrupted := errors.Is(ctxErr, context.Canceled) || ctxErr != nil && p.host.isRestarting
		if isInterrupted && plan.behavior != succeeds {
			plan.behavior = interrupted
		}
		sim.endAttempt(a, plan.behavior)
	})
	end(plan.behavior.toOutcome())
	return plan.behavior.produceError(random)
}

func (sim *simulator) beginAttempt(a *runningAttempt, number int, random randomSource) attemptPlan {
	j, p := a.job, a.process
	plan := sim.planAttempt(random, j)
	sim.recordEvent("start", "%s of %q for %q in %s, attempt %d", j.Name, j.Key, j.target, p.name, number)
	sim.checkStartInvariants(j, p, number)
	a.lease, a.ignoresContext, j.dispatchedAt = j.shard.owner, plan.ignoresContext, time.Time{}
	sim.runningAttempts = append(sim.runningAttempts, a)
	if j.attemptCount == 0 {
		j.firstStartedAt = time.Now()
	}
	if j.attemptCount++; sim.MaxAttempts > 0 && min(j.attemptCount, number) >= sim.MaxAttempts || plan.behavior == returnsRefused {
		sim.history.AllowFinalState(j.Name, store.Dead)
	}
	if plan.ignoresContext && a.lease != nil {
		sim.recordEvent("hang", "%s", j.Name)
		a.lease.hasHungHandler = true
	}
	if sim.isPoison(j) && !sim.faultsStopped && !p.host.isRestarting {
		sim.recordEvent("poison", "%s", p.name)
		sim.crashProcess(p)
		return attemptPlan{behavior: returnsError, duration: plan.duration}
	}
	return plan
}

func (sim *simulator) endAttempt(a *runningAttempt, result behavior) {
	sim.recordEvent(string(result), "%s", a.job.Name)
	a.job.returnedAt = time.Now()
	sim.runningAttempts = slices.DeleteFunc(sim.runningAttempts, func(other *runningAttempt) bool { return other == a })
}

func (sim *simulator) planAttempt(random randomSource, j *job) attemptPlan {
	if sim.faultsStopped {
		return attemptPlan{behavior: succeeds, duration: random.durationUpTo(10 * time.Millisecond)}
	}
	plan := attemptPlan{behavior: succeeds, duration: random.durationUpTo(sim.WorkTime)}
	switch outage := sim.outages[j.target]; {
	case j.behavior != "":
		plan.behavior = j.behavior
	case time.Now().Before(outage.until):
		plan.behavior = pick(random, outage.behaviors...)
	case random.withProbability(sim.JobErrorRate / 5):
		plan.behavior = pick(random, returnsPermanent, returnsRefused)
	case random.withProbability(sim.JobErrorRate):
		plan.behavior = pick(random, returnsError, returnsError, returnsError, returnsUnavailable, panics)
	}
	if plan.behavior == timesOut {
		plan.duration = sim.computeMaxHangDuration()
	} else if random.withProbability(sim.HangRate) {
		plan.duration, plan.ignoresContext = random.durationUpTo(sim.computeMaxHangDuration()), random.withProbability(0.7)
	}
	return plan
}

func (b behavior) toOutcome() history.Outcome {
	switch b {
	case succeeds:
		return history.Succeeded
	case returnsPermanent:
		return history.Rejected
	case returnsError, returnsRefused, panics, timesOut:
		return history.Charged
	default:
		return history.Failed
	}
}

// produceError returns the handler's result, or panics.
func (b behavior) produceError(random randomSource) error {
	switch b {
	case succeeds:
		return nil
	case returnsPermanent:
		return later.Permanent(errReceiver)
	case returnsRefused:
		return later.Refused(errReceiver)
	case returnsUnavailable:
		return later.Unavailable(errReceiver)
	case returnsRetryAfter:
		return later.RetryAfter(random.durationUpTo(5*time.Second), errReceiver)
	case panics:
		panic(errReceiver)
	default:
		return errReceiver
	}
}
