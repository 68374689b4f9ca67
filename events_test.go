package later_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

func recordEvents(events *recorder[later.Event]) later.BoxOption {
	return later.Observe(func(e later.Event) { events.add(e) })
}

// formatEvents formats the events that match, except JobPushed: the event of a
// fast handler may be emitted before that of its push.
func formatEvents(events *recorder[later.Event], match func(later.Event) bool) string {
	var lines []string
	for _, e := range events.snapshot() {
		if match(e) && e.Kind != later.JobPushed {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.Kind, " ", e.Outcome, " ", e.Attempt, e.Duration, e.Err)), " "))
		}
	}
	return strings.Join(lines, "; ")
}

func TestObserverReceivesAttemptAndCompletionEvents(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var events recorder[later.Event]
		var tally later.Tally
		box := open(t, recordEvents(&events), later.Observe(tally.Add))
		q := later.Handle(box, "q", func(ctx context.Context, how string) error {
			time.Sleep(time.Second)
			switch first := later.JobFrom(ctx).Attempt == 1; {
			case how == "reject":
				return later.Permanent(errFailed)
			case how == "fail":
				return errFailed
			case how == "panic" && first:
				panic("oops")
			case how == "exit" && first:
				runtime.Goexit()
			}
			return nil
		}, later.RetryEvery(time.Minute))

		for how, expected := range map[string]string{
			"work":   "attempt succeeded 1 1s <nil>",
			"reject": "attempt rejected 1 1s it failed; dead 1 0s it failed",
			"panic":  "attempt failed 1 1s panic: oops; attempt succeeded 2 1s <nil>",
			"exit":   "attempt failed 1 1s the handler called runtime.Goexit; attempt succeeded 2 1s <nil>",
			"fail":   "attempt failed 1 1s it failed; attempt failed 2 1s it failed; expired 2 0s <nil>",
		} {
			id := mustPush(t, q, how, later.TTL(90*time.Second))
			advanceTime(testutil.SelectByTier(2*time.Minute, 10*time.Minute))
			assertEqual(t, how, formatEvents(&events, func(e later.Event) bool { return e.ID == id }), expected)
		}
		assertEqual(t, "counts", tally.Counts()["q"], later.Counts{Pushed: 5, Attempts: 8, Done: 3, Dead: 1, Expired: 1})
	})
}

func TestObserverReceivesOutageEvents(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var events recorder[later.Event]
		var attempts recorder[int]
		q := later.Handle(open(t, recordEvents(&events)), "q", func(context.Context, int) error {
			if attempts.add(0) == 1 {
				return later.RetryAfter(time.Minute, errFailed)
			}
			return nil
		})
		mustPush(t, q, 1, later.Target("host"))
		advanceTime(testutil.SelectByTier(2*time.Minute, 10*time.Minute))
		assertEqual(t, "events", formatEvents(&events, func(e later.Event) bool { return e.Target == "host" && e.Queue == "q" }),
			"attempt postponed 1 0s it failed; outage_started 0 0s it failed; attempt succeeded 1 0s <nil>; outage_ended 0 1m0s <nil>")
		assertEqual(t, "the job's age", events.snapshot()[3].Age, time.Minute)
	})
}

func TestObserverReceivesEventPerPushedJobAndRefusedCall(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var events recorder[later.Event]
		box := open(t, recordEvents(&events))
		q := later.Producer[string](box, "q", later.Capacity(3), later.MaxJobSize(8))
		ids := append(mustPushMany(t, q, []string{"a", "b"}), mustPush(t, q, "c", later.Once("c")), mustPush(t, q, "c", later.Once("c")))
		_, _ = q.Push(t.Context(), "d")
		_, _ = q.PushMany(t.Context(), []string{"e", "f"})
		_, _ = q.Push(t.Context(), "much too long")
		_, _ = q.PushMany(t.Context(), []string{"g", "h"}, later.After(-1))
		closeWithoutDrain(box)
		_, _ = q.Push(t.Context(), "i")

		got := events.snapshot()
		assertEqual(t, "events", len(got), 9)
		for i, kind := range []later.EventKind{later.JobPushed, later.JobPushed, later.JobPushed, later.PushRepeated} {
			assertEqual(t, "event", got[i], later.Event{Kind: kind, Queue: "q", ID: ids[i]})
		}
		for i, err := range []error{later.ErrFull, later.ErrFull, later.ErrTooLarge, later.ErrInvalid, later.ErrClosed} {
			if e := got[4+i]; e.Kind != later.PushRefused || !errors.Is(e.Err, err) {
				t.Errorf("got %+v, expected a refusal with %v", e, err)
			}
		}
	})
}

func TestObserverReceivesSkipEvent(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var tally later.Tally
		box := open(t, later.Observe(tally.Add))
		q := later.Handle(box, "q", func(context.Context, int) error { return errFailed }, later.RetryEvery(time.Hour))
		id := mustPush(t, q, 1)
		advanceTime(time.Second)
		if _, err := admin.New(box).Skip(t.Context(), string(id)); err != nil {
			t.Fatal(err)
		}
		assertEqual(t, "counts", tally.Counts()["q"], later.Counts{Pushed: 1, Attempts: 1, Skipped: 1})
	})
}
