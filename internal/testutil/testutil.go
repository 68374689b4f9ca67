// Package testutil has the helpers that the tests of several packages share.
package testutil

import (
	"bytes"
	"context"
	"os/exec"
	"sync"
	"testing"
	"time"
)

const (
	// WaitTimeout bounds a wait that is expected to end. It is long because it
	// only elapses in a failing test, and a busy machine must not cause one.
	WaitTimeout = 2 * time.Minute

	// SubprocessTimeout bounds the run time of a subprocess from [NewCommand].
	SubprocessTimeout = 10 * time.Minute

	pollInterval = 10 * time.Millisecond
)

// Fataler is the part of [testing.TB] that [WaitUntil] needs.
type Fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// WaitUntil polls condition until it is true, and fails the test after [WaitTimeout].
func WaitUntil(tb Fataler, description string, condition func() bool) {
	tb.Helper()
	if !PollUntil(WaitTimeout, condition) {
		tb.Fatalf("timed out after %v waiting for %s", WaitTimeout, description)
	}
}

// PollUntil polls condition, and reports whether it became true within timeout.
func PollUntil(timeout time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Receive returns the next value of channel, and fails the test after [WaitTimeout].
func Receive[T any](tb Fataler, description string, channel <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-channel:
	case <-time.After(WaitTimeout):
		tb.Fatalf("timed out after %v waiting for %s", WaitTimeout, description)
	}
	return value
}

// NewCommand returns a command that is killed after [SubprocessTimeout], or by
// the test's cleanup. Cleanup functions that are registered later run before that.
func NewCommand(tb testing.TB, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), SubprocessTimeout)
	tb.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = 10 * time.Second // a grandchild may keep the output pipes open
	return cmd
}

// A Buffer collects output, such as a log. It is safe for concurrent use.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
