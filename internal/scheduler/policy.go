package scheduler

import (
	"math/rand/v2"
	"time"
)

// Policy is the user's configuration of a queue.
type Policy struct {
	Workers          int
	Ordered          bool          // jobs without a key form one key queue
	MaxAttempts      int           // zero for no limit
	NoCrashIsolation bool          // no job is suspect after a crash
	CommandsOnly     bool          // shards apply their pending commands and are released; no job runs
	Timeout          time.Duration // of one attempt
	CustomBackoff    bool          // the user chose Backoff, so no retry comes sooner
	Backoff          Backoff
	RateLimit        RateLimit
}

// Backoff spaces the attempts of a job, and the probes of a target. If Initial equals Max,
// the interval is fixed.
type Backoff struct {
	Initial, Max time.Duration
}

// maxProbeInterval bounds how long a recovery can go unnoticed.
const maxProbeInterval = 30 * time.Second

// computeRetryDelay returns the delay after a job's nth failed attempt: exponential, with
// jitter, and between Initial and Max.
func (b Backoff) computeRetryDelay(n int, rng *rand.Rand) time.Duration {
	d := b.Initial
	for ; n > 1 && d < b.Max; n-- {
		d *= 2
	}
	longest := min(d+d/4, b.Max)
	shortest := max(longest-longest/5, b.Initial)
	return shortest + time.Duration(rng.Int64N(int64(longest-shortest)+1))
}

// computeProbeInterval returns the interval between probes after outageDuration.
func (b Backoff) computeProbeInterval(outageDuration time.Duration) time.Duration {
	return min(max(b.Initial, min(outageDuration/20, b.Max)), maxProbeInterval)
}
