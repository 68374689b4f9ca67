package later

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// A PushOption configures one job. A key, token or target is up to 512 bytes of
// UTF-8 without NUL, and a duration is up to 10 years.
type PushOption func(*pushConfig) error

type pushConfig store.Push

// Key orders the job: it starts once the previous job with the same key has
// completed. Jobs with other keys are not blocked. An empty key means no key.
func Key(key string) PushOption {
	return func(p *pushConfig) error { return setLabel(&p.Key, "key", key) }
}

// Target names the job's destination, such as a host. Each target has its own
// outages and its own [RateLimit]. By default, all jobs of a queue share one
// target.
//
// Once a queue has seen a named target, a target gets another worker only while
// it uses fewer workers than are idle. A slow target therefore occupies at most
// half of them.
func Target(name string) PushOption {
	return func(p *pushConfig) error { return setLabel(&p.Target, "target", name) }
}

// Once makes the push idempotent: it stores the job only if the queue has none
// with this token, and otherwise succeeds with the first job's ID. A token is in
// use while its job is pending or dead, and for [KeepReceipts] after that.
func Once(token string) PushOption {
	return func(p *pushConfig) error {
		if token == "" {
			return invalidErrorf("the token of Once is empty")
		}
		return setLabel(&p.Token, "token", token)
	}
}

// Fingerprint is used with [Once], and makes a repeated push fail with
// [ErrConflict] if the first job had a different fingerprint. Typically sum is a
// hash of the content.
func Fingerprint(sum []byte) PushOption {
	return func(p *pushConfig) error {
		if len(sum) > maxLabelBytes {
			return invalidErrorf("the fingerprint has %d bytes, and the limit is %d", len(sum), maxLabelBytes)
		}
		p.Fingerprint = string(sum)
		return nil
	}
}

// After delays the job by d. It does not block its key during the delay. When it
// is due, it is ordered after the jobs that its key has then.
func After(d time.Duration) PushOption {
	return func(p *pushConfig) error { return setDuration(&p.Delay, "the delay", d, 0) }
}

// TTL prevents the job from starting later than d after its push. It expires
// instead, and is kept with the dead jobs.
func TTL(d time.Duration) PushOption {
	return func(p *pushConfig) error { return setDuration(&p.TTL, "TTL", d, time.Nanosecond) }
}
