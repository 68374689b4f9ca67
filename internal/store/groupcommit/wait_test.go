package groupcommit

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestWaitForResultAfterCancellation(t *testing.T) {
	const cancelAfter = time.Second
	for _, c := range []struct {
		name            string
		resultAfter     time.Duration
		timeout         time.Duration
		uninterruptible bool
		expectedWait    time.Duration
		expectedErr     error
	}{
		{name: "WithinGracePeriod", resultAfter: cancelAfter + time.Millisecond, expectedWait: cancelAfter + time.Millisecond},
		{name: "AfterGracePeriod", resultAfter: time.Hour, expectedWait: cancelAfter + CancellationGracePeriod, expectedErr: context.Canceled},
		{name: "Uninterruptible", resultAfter: time.Hour, uninterruptible: true, expectedWait: time.Hour},
		{name: "TimeoutFirst", resultAfter: time.Hour, timeout: time.Millisecond, expectedWait: time.Millisecond, expectedErr: context.DeadlineExceeded},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(cancelAfter, cancel)
				options := WaitOptions{Uninterruptible: c.uninterruptible}
				if c.timeout > 0 {
					options.Timeout = time.After(c.timeout)
				}
				start := time.Now()
				_, err := WaitForResult(ctx, time.After(c.resultAfter), nil, options)
				if waited := time.Since(start); waited != c.expectedWait || !errors.Is(err, c.expectedErr) || errors.Is(err, store.ErrMaybeStored) != (err != nil) {
					t.Errorf("got %v after %v, expected %v after %v", err, waited, c.expectedErr, c.expectedWait)
				}
			})
		})
	}
}
