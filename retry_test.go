package later_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func TestRetriesAreUnlimitedByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failureCount := testutil.SelectByTier(1000, 10_000)
		var attempts recorder[time.Time]
		q := later.Handle(newMemoryBox(t), "q", func(context.Context, int) error {
			if attempts.add(time.Now()) <= failureCount {
				return errFailed
			}
			return nil
		}, later.KeepReceipts(365*day))
		id := mustPush(t, q, 1)
		advanceTime(time.Duration(failureCount+1) * 5 * time.Minute)

		receipt := mustFind(t, q, id)
		assertEqual(t, "state", receipt.State, later.Done)
		assertEqual(t, "attempts", receipt.Attempts, failureCount+1)
		times := attempts.snapshot()
		for i := 1; i < len(times); i++ {
			if gap := times[i].Sub(times[i-1]); gap < 200*time.Millisecond || gap > 5*time.Minute {
				t.Fatalf("the wait after failure %d was %v", i, gap)
			}
		}
	})
}

func TestRetryEveryUsesFixedDelay(t *testing.T) {
	for failure, delay := range map[error]time.Duration{errFailed: time.Minute, later.Unavailable(errFailed): 20 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var attempts recorder[time.Duration]
			q := later.Handle(newMemoryBox(t), "q", func(context.Context, int) error {
				attempts.add(time.Since(start))
				return failure
			}, later.RetryEvery(delay))
			mustPush(t, q, 1)
			advanceTime(3 * delay)
			assertSlice(t, attempts.snapshot(), 0, delay, 2*delay, 3*delay)
		})
	}
}

func TestInvalidErrorTextIsSanitizedAndJobIsRetried(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		q := later.Handle(open(t), "q", func(ctx context.Context, _ int) error {
			if later.JobFrom(ctx).Attempt <= 5 {
				return errors.New("bad\x00\xff " + strings.Repeat("€", 1<<20))
			}
			return nil
		}, later.RetryEvery(time.Second))
		id := mustPush(t, q, 1)
		advanceTime(4 * time.Second)
		failures := mustFind(t, q, id).Failures
		assertEqual(t, "failures kept", len(failures), 3)
		if text := failures[2].Error; !strings.HasPrefix(text, "bad") || !utf8.ValidString(text) || strings.Contains(text, "\x00") || len(text) > 1100 {
			t.Fatalf("kept as %q", text)
		}
		advanceTime(time.Second)
		assertEqual(t, "state", mustFind(t, q, id).State, later.Done)
	})
}
