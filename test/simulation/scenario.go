package simulation

import (
	"time"

	"github.com/later-queue/later"
)

// A scenario is the parameters of one run. Each enables only a few kinds of fault, so that
// those occur often enough to interact.
type scenario struct {
	HostCount, ShardCount int
	FaultPhase            time.Duration // how long pushes and faults continue

	Workers        int
	Ordered        bool
	MaxAttempts    int
	RatePerSec     int           // at 1, each start is stored
	InitialBackoff time.Duration // zero for the default backoff
	Timeout        time.Duration

	ProducerCount, PushesPerProducer int
	KeyCount, TargetCount            int
	BurstSize                        int // jobs in one push; enough to overflow the prefetch window

	StoreLatency, WorkTime time.Duration

	// The probability of each kind of failure, per call.
	StoreErrorRate, JobErrorRate, HangRate float64

	TTLRate float64 // the probability that a job has a TTL

	Faults        []faultKind
	CommandCount  int
	HasPoisonJob  bool // one job crashes the process that runs it
	HasLongOutage bool // one target fails for the whole fault phase

	livenessScenario
}

const (
	shortTimeout      = 2 * time.Second
	longTimeout       = 15 * time.Second
	maxBackoff        = 20 * time.Second
	defaultMaxBackoff = 5 * time.Minute
)

func newScenario(random randomSource) scenario {
	if random.withProbability(0.04) {
		return newLivenessScenario(random)
	}
	p := scenario{
		HostCount: pick(random, 1, 2, 3), ShardCount: pick(random, 1, 2, 4), FaultPhase: pick(random, time.Second, 5*time.Second, 20*time.Second),

		Workers: pick(random, 1, 2, 8, 32), Ordered: random.withProbability(0.25), MaxAttempts: pick(random, 0, 0, 2),
		RatePerSec: pick(random, 0, 0, 0, 30), InitialBackoff: pick(random, 0, 0, 200*time.Millisecond, time.Second), Timeout: shortTimeout,

		ProducerCount: pick(random, 1, 3), PushesPerProducer: pick(random, 4, 12), KeyCount: pick(random, 1, 3, 20), TargetCount: pick(random, 0, 0, 3),

		StoreLatency: pick(random, time.Millisecond, 50*time.Millisecond),
		WorkTime:     pick(random, time.Millisecond, 100*time.Millisecond, time.Second),

		StoreErrorRate: pick(random, 0, 0.05, 0.3), JobErrorRate: pick(random, 0, 0.1, 0.5), HangRate: pick(random, 0, 0, 0.1),
		CommandCount: pick(random, 0, 4, 12), HasPoisonJob: random.withProbability(0.2), TTLRate: pick(random, 0.08, 0.08, 0.4),
	}
	kinds := []faultKind{pick(random, faultKinds...), pick(random, faultKinds...), pick(random, faultKinds...)}
	switch percentile := random.IntN(100); {
	case percentile < 2:
		p.BurstSize = 300 + random.IntN(500)
	case percentile < 8:
		p.RatePerSec, p.ProducerCount = 1, 1
	case percentile < 16: // long enough for forced retries, and for maxExpiryDelay to pass
		p.HasLongOutage, p.FaultPhase, p.ProducerCount, p.TTLRate = true, 150*time.Second, 1, 0.4
	case percentile < 40: // jobs that still run when their shard is revoked, and are handed over
		p.Timeout, p.WorkTime, p.FaultPhase = longTimeout, pick(random, 4*time.Second, 14*time.Second), 30*time.Second
		kinds = []faultKind{revocationFault, revocationFault, restartFault, pick(random, crashFault, storeOutageFault, revocationFault), kinds[0]}
		p.Faults = append(p.Faults, revocationFault, revocationFault)
	}
	for range pick(random, 1, 4, 10) {
		p.Faults = append(p.Faults, pick(random, kinds...))
	}
	return p
}

func (p *scenario) queueOptions() []later.QueueOption {
	options := []later.QueueOption{later.Workers(p.Workers), later.Timeout(p.Timeout)}
	if p.InitialBackoff > 0 {
		options = append(options, later.Backoff(p.InitialBackoff, maxBackoff))
	}
	if p.Ordered {
		options = append(options, later.Ordered())
	}
	if p.MaxAttempts > 0 {
		options = append(options, later.MaxAttempts(p.MaxAttempts))
	}
	if p.RatePerSec > 0 {
		options = append(options, later.RateLimit(p.RatePerSec, time.Second))
	}
	return options
}

func (p *scenario) computeMaxHangDuration() time.Duration { return p.Timeout + 10*time.Second }

// computeRecoveryTimeout bounds the time for all jobs to complete after the last fault. It is a
// few times the longest delay of the scenario, except that a job's default backoff counts once.
func (p *scenario) computeRecoveryTimeout() time.Duration {
	if p.InitialBackoff == 0 {
		return 3*time.Minute + defaultMaxBackoff
	}
	return 3 * time.Minute
}
