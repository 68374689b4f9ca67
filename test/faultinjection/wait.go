//go:build linux

package main

import (
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

// waitUntil is [testutil.WaitUntil], but also fails as soon as the trial is interrupted.
func waitUntil(tb testing.TB, description string, condition func() bool) {
	tb.Helper()
	testutil.WaitUntil(tb, description, func() bool {
		if tb.Context().Err() != nil {
			tb.Fatal("interrupted")
		}
		return condition()
	})
}

// sleep fails the trial if it is interrupted before duration has elapsed.
func sleep(tb testing.TB, duration time.Duration) {
	tb.Helper()
	select {
	case <-time.After(duration):
	case <-tb.Context().Done():
		tb.Fatal("interrupted")
	}
}

func assertNoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// runCommand fails the trial unless program exits with status 0 within [testutil.SubprocessTimeout].
func runCommand(tb testing.TB, program string, args ...string) {
	tb.Helper()
	if output, err := testutil.NewCommand(tb, program, args...).CombinedOutput(); err != nil {
		tb.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
}
