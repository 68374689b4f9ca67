package later

import (
	"cmp"
	"math"
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// DefaultMaxJobSize is the default for [MaxJobSize].
const DefaultMaxJobSize = store.DefaultMaxJobSize // 16 MiB

// A QueueOption configures a queue. [Capacity], [CapacityBytes] and
// [MaxJobSize] apply to the pushes through that [Queue] value. The others take
// effect where the queue is handled.
type QueueOption func(*queueConfig) error

type queueConfig struct {
	policy       scheduler.Policy
	limits       store.Limits
	maxJobSize   int
	keepReceipts time.Duration
	format       string
}

func (c *queueConfig) buildProfile() store.Profile {
	return store.Profile{
		Format: c.format, Ordered: c.policy.Ordered, Workers: c.policy.Workers, Rate: c.policy.RateLimit.Count, RatePer: c.policy.RateLimit.Period,
		Capacity: c.limits.Pending, MaxBytes: c.limits.Bytes, MaxJobSize: c.maxJobSize,
	}
}

func defaultQueueConfig(volatile bool) queueConfig {
	cfg := queueConfig{
		policy: scheduler.Policy{
			Workers: 32,
			Timeout: time.Minute,
			Backoff: scheduler.Backoff{Initial: 200 * time.Millisecond, Max: 5 * time.Minute},
		},
		limits:       store.Limits{Pending: 1_000_000, Bytes: 16 << 30},
		maxJobSize:   DefaultMaxJobSize,
		keepReceipts: 24 * time.Hour,
	}
	if volatile {
		cfg.limits = store.Limits{Pending: 100_000, Bytes: 256 << 20}
	}
	return cfg
}

// Workers sets how many jobs run concurrently. The default is 32.
func Workers(n int) QueueOption {
	return func(c *queueConfig) error { return setCount(&c.policy.Workers, "Workers", n, 100_000) }
}

// Timeout sets how long a handler may run before its context is canceled. The
// default is 60 seconds.
//
// A handler that is still running one second later is logged as stuck, and its
// worker is released for other jobs. Its own job and its key stay blocked until
// it returns.
func Timeout(d time.Duration) QueueOption {
	return func(c *queueConfig) error { return setDuration(&c.policy.Timeout, "Timeout", d, time.Millisecond) }
}

// Capacity sets how many jobs may be pending before a push fails with
// [ErrFull]. The default is 1,000,000, or 100,000 in memory.
//
// The last tenth of it, and of [CapacityBytes], is refused to a named [Target]
// that already holds more than a tenth, so that one target cannot fill the queue.
func Capacity(n int) QueueOption {
	return func(c *queueConfig) error { return setCount(&c.limits.Pending, "Capacity", n, math.MaxInt) }
}

// CapacityBytes sets the total size of the pending and dead jobs above which a
// push fails with [ErrFull]. A job's size is that of its payload, key, target
// and token, plus 256 bytes. The default is 16 GiB, or 256 MiB in memory.
func CapacityBytes(n int64) QueueOption {
	return func(c *queueConfig) error { return setCount(&c.limits.Bytes, "CapacityBytes", n, math.MaxInt64) }
}

// MaxJobSize sets the size of an encoded payload above which a push fails with
// [ErrTooLarge]. The default is 16 MiB, and the maximum is 512 MiB.
func MaxJobSize(bytes int) QueueOption {
	return func(c *queueConfig) error { return setCount(&c.maxJobSize, "MaxJobSize", bytes, 512<<20) }
}

// Ordered makes the jobs that have no [Key] share one, so that they run
// sequentially in push order.
func Ordered() QueueOption {
	return func(c *queueConfig) error {
		c.policy.Ordered = true
		return nil
	}
}

// Backoff sets the retry delay after a job's first failure, and the limit up to
// which the delay then doubles, with jitter. The defaults are 200 ms and 5
// minutes. The probe interval during an outage has the same bounds, but is at
// most 30 seconds.
//
// Only with the default backoff does a retry come before its delay is over, to
// find that a failing target has recovered. With this option none does.
func Backoff(first, limit time.Duration) QueueOption {
	return func(c *queueConfig) error {
		c.policy.CustomBackoff = true
		return cmp.Or(
			setDuration(&c.policy.Backoff.Initial, "the first wait of Backoff", first, time.Microsecond),
			setDuration(&c.policy.Backoff.Max, "the limit of Backoff", limit, first))
	}
}

// RetryEvery replaces [Backoff] with the fixed delay d. That is the probe
// interval too, up to 30 seconds.
func RetryEvery(d time.Duration) QueueOption {
	return func(c *queueConfig) error {
		c.policy.CustomBackoff, c.policy.Backoff.Max = true, d
		return setDuration(&c.policy.Backoff.Initial, "RetryEvery", d, time.Microsecond)
	}
}

// MaxAttempts makes a job dead once it has failed n times. By default there is
// no limit. Every error, panic and timeout counts, except [Unavailable] and [RetryAfter].
func MaxAttempts(n int) QueueOption {
	return func(c *queueConfig) error { return setCount(&c.policy.MaxAttempts, "MaxAttempts", n, math.MaxInt) }
}

// RateLimit lets each [Target] start at most n jobs, including retries, in any
// interval of length per. The starts are evenly spaced, the oldest job first, and
// the limit holds across restarts and takeovers.
func RateLimit(n int, per time.Duration) QueueOption {
	return func(c *queueConfig) error {
		return cmp.Or(
			setCount(&c.policy.RateLimit.Count, "the count of RateLimit", n, math.MaxInt32),
			setDuration(&c.policy.RateLimit.Period, "the span of RateLimit", per, time.Millisecond))
	}
}

// KeepReceipts sets the retention period of a job's receipt after the job is
// done. [Queue.Find], [Once] and [Queue.Backfill] depend on receipts. The
// default is 24 hours. In memory, a queue keeps at most its last 100,000
// receipts.
func KeepReceipts(d time.Duration) QueueOption {
	return func(c *queueConfig) error {
		return setDuration(&c.keepReceipts, "KeepReceipts", d, 10*time.Millisecond)
	}
}

// Format names the payload encoding of a []byte queue, so that "later push"
// stores no other encoding there. It is for packages that define their own
// encoding, such as "http" and "mail". The default is "bytes", or "json" for any
// other type.
func Format(name string) QueueOption {
	return func(c *queueConfig) error {
		if c.format = name; name == "" {
			return invalidErrorf("the name of Format is empty")
		}
		return nil
	}
}

// NeverHold disables the holding of poison jobs. Use it for a handler that
// cannot crash the process.
//
// By default, a job is held for an operator once the process has died during
// five consecutive attempts of it, in the last two of which it ran alone. Later
// cannot distinguish a job that calls os.Exit from one whose process is killed
// externally each time.
func NeverHold() QueueOption {
	return func(c *queueConfig) error {
		c.policy.NoCrashIsolation = true
		return nil
	}
}
