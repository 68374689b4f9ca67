package simulation

import "time"

// A faultKind is a kind of injected fault. Its value is the kind of its trace event.
type faultKind string

const (
	crashFault        faultKind = "crash"
	restartFault      faultKind = "restart"
	reloadFault       faultKind = "reload" // the queue is stopped, and its handler registered again
	leaseLossFault    faultKind = "lost lease"
	revocationFault   faultKind = "revocation"
	clockJumpFault    faultKind = "clock jump"
	targetOutageFault faultKind = "outage"
	storeOutageFault  faultKind = "store outage"
)

var faultKinds = []faultKind{crashFault, restartFault, reloadFault, leaseLossFault, revocationFault, clockJumpFault, targetOutageFault, storeOutageFault}

// An outage is a period in which every attempt for a target fails, in one of the given ways.
type outage struct {
	until     time.Time
	behaviors []behavior
}

func (sim *simulator) beginOutage(random randomSource, duration time.Duration) {
	target := sim.pickTarget(random)
	behaviors := pick(random, []behavior{returnsError, returnsUnavailable, returnsRetryAfter},
		[]behavior{returnsError}, []behavior{returnsUnavailable}, []behavior{returnsRefused}, []behavior{timesOut})
	sim.recordEvent(string(targetOutageFault), "%q for %v: %v", target, duration, behaviors)
	sim.outages[target] = outage{time.Now().Add(duration), behaviors}
}

func (sim *simulator) injectFaults() {
	if sim.HasLongOutage {
		sim.withLock(func() { sim.beginOutage(sim.newRandom("long outage"), sim.FaultPhase) })
		defer func() { time.Sleep(time.Until(sim.startTime.Add(sim.FaultPhase + 1))) }()
	}
	for _, f := range sim.Faults {
		random := sim.newRandom("faults")
		time.Sleep(random.durationUpTo(2 * sim.FaultPhase / time.Duration(len(sim.Faults)+1)))
		sim.withLock(func() { sim.injectFault(f, random) })
	}
}

func (sim *simulator) injectFault(f faultKind, random randomSource) {
	h, l := pick(random, sim.hosts...), pick(random, sim.shards...).owner
	p := h.process
	switch {
	case f == crashFault && !h.isRestarting:
		sim.recordEvent(string(f), "%s", p.name)
		sim.crashProcess(p)
	case f == restartFault && !h.isRestarting:
		sim.recordEvent(string(f), "%s", p.name)
		sim.stopGracefully(p, p.box.Shutdown, func() { sim.startProcess(h) })
	case f == reloadFault && !h.isRestarting:
		sim.recordEvent(string(f), "%s", p.name)
		sim.stopGracefully(p, p.queue.Stop, func() { sim.startHandler(p) })
	case f == leaseLossFault && l != nil:
		sim.recordEvent(string(f), "%s", l.name)
		l.expire()
	case f == revocationFault && l != nil:
		sim.recordEvent(string(f), "%s", l.name)
		l.requestRevocation()
	case f == clockJumpFault:
		const day = 24 * time.Hour
		skew := pick(random, 0, random.durationUpTo(5*time.Second), -random.durationUpTo(5*time.Second), 400*day, -day, time.Until(time.Unix(0, 0)))
		sim.recordEvent(string(f), "%s has a clock skew of %v", h.name, skew)
		h.clockSkew.Store(int64(skew))
		h.clockJumpedAt = time.Now()
	case f == targetOutageFault:
		sim.beginOutage(random, random.durationUpTo(sim.FaultPhase))
	case f == storeOutageFault:
		duration := random.durationUpTo(pick(random, 4*time.Second, 12*time.Second)) // the second can exceed the lease of a handover
		sim.recordEvent(string(f), "for %v", duration)
		sim.storeDownUntil = time.Now().Add(duration)
	}
}
