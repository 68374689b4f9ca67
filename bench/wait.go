package main

import (
	"context"
	"time"
)

// retryUntilSuccess calls attempt until it returns nil. It returns the last error after
// stallTimeout, or when ctx is done.
func retryUntilSuccess(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(stallTimeout)
	for {
		err := attempt()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// waitForEvent reports whether event is closed within timeout.
func waitForEvent(timeout time.Duration, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-time.After(timeout):
		return false
	}
}
