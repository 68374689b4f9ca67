package syncutil

import (
	"slices"
	"testing"
	"time"
)

func TestBackoffDoublesUpToMaxAndResets(t *testing.T) {
	backoff := Backoff{Initial: 10, Max: 50}
	var delays []time.Duration
	for range 5 {
		delays = append(delays, backoff.NextDelay())
	}
	backoff.Reset()
	delays = append(delays, backoff.NextDelay())
	if expected := []time.Duration{10, 20, 40, 50, 50, 10}; !slices.Equal(delays, expected) {
		t.Fatalf("got delays %v, expected %v", delays, expected)
	}
}
