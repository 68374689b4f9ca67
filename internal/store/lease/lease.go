// Package lease expires a lease by the local clock, before the server reassigns the resource.
package lease

import (
	"context"
	"sync"
	"time"
)

// A Lease is valid for a fixed duration from each renewal. Expiry is permanent.
type Lease struct {
	duration time.Duration
	ctx      context.Context
	cancel   context.CancelFunc

	mu        sync.Mutex
	renewedAt time.Time // when the last renewal that succeeded was sent
	timer     *time.Timer
}

// New returns a lease whose request was sent at sentAt.
func New(duration time.Duration, sentAt time.Time) *Lease {
	l := &Lease{duration: duration, renewedAt: sentAt}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.timer = time.AfterFunc(duration-time.Since(sentAt), l.cancel)
	return l
}

// Context is canceled when the lease ends. In a process that has just resumed from
// suspension, that may need a call to [Lease.CheckExpired].
func (l *Lease) Context() context.Context { return l.ctx }

// Age returns the time since the last renewal: the greater of monotonic and wall-clock
// time, because the monotonic clock stops while the machine is suspended.
func (l *Lease) Age() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	return max(now.Sub(l.renewedAt), now.Round(0).Sub(l.renewedAt))
}

// CheckExpired revokes the lease if its duration has elapsed, and reports whether it has ended.
func (l *Lease) CheckExpired() bool {
	if l.Age() >= l.duration {
		l.Revoke()
	}
	return l.ctx.Err() != nil
}

// Renew extends the lease from sentAt. It does nothing after expiry, since a takeover may have started.
func (l *Lease) Renew(sentAt time.Time) {
	if l.CheckExpired() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewedAt = sentAt
	l.timer.Reset(l.duration - time.Since(sentAt))
}

// Revoke ends the lease now.
func (l *Lease) Revoke() {
	l.timer.Stop()
	l.cancel()
}
