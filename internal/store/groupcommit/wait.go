package groupcommit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/later-queue/later/internal/store"
)

// CancellationGracePeriod is how long a caller whose context has ended still
// waits for a write in progress, which usually gives it a definite result.
const CancellationGracePeriod = 250 * time.Millisecond

// WaitOptions configure [WaitForResult].
type WaitOptions struct {
	// Backend completes the error message "while waiting for", as in "Kafka".
	Backend string

	// Timeout, if not nil, ends the wait without a grace period. It is ignored
	// once the context has ended.
	Timeout <-chan time.Time

	// Uninterruptible waits without a limit for a write that cannot be withdrawn.
	Uninterruptible bool
}

// WaitForResult receives the result of a write, and returns an error only if
// it stops waiting first.
//
// When ctx ends it calls withdraw, unless that is nil. If withdraw returns true
// the write never started, and the error is ctx.Err(). Otherwise it waits for
// [CancellationGracePeriod], and the error then wraps [store.ErrMaybeStored].
func WaitForResult[T any](ctx context.Context, result <-chan T, withdraw func() bool, options WaitOptions) (value T, err error) {
	select {
	case value = <-result:
		return value, nil
	case <-options.Timeout:
	case <-ctx.Done():
		if withdraw != nil && withdraw() {
			return value, ctx.Err()
		}
		if options.Uninterruptible {
			return <-result, nil
		}
		select {
		case value = <-result:
			return value, nil
		case <-time.After(CancellationGracePeriod):
		}
	}
	select {
	case value = <-result: // a result that is ready takes precedence over the timer
		return value, nil
	default:
		return value, fmt.Errorf("%w: %w while waiting for %s", store.ErrMaybeStored, cmp.Or(ctx.Err(), context.DeadlineExceeded), options.Backend)
	}
}
