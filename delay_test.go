package later_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

func TestDelayedJobJoinsKeyQueueWhenDue(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var handled recorder[string]
		q := later.Handle(open(t), "q", func(ctx context.Context, s string) error {
			if s == "slow" {
				time.Sleep(10 * time.Second)
			}
			return handled.handle(ctx, s)
		}, later.Ordered())
		mustPushMany(t, q, []string{"delayed 1", "delayed 2"}, later.After(5*time.Second))
		mustPushMany(t, q, []string{"slow", "before"})
		advanceTime(6 * time.Second)
		mustPush(t, q, "after")
		advanceTime(5 * time.Second)
		assertSlice(t, handled.snapshot(), "slow", "before", "delayed 1", "delayed 2", "after")
	})
}

func TestDelayPersistsAcrossRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		start := time.Now()
		var ran recorder[time.Duration]
		handler := func(ctx context.Context, _ int) error { return ran.handle(ctx, time.Since(start)) }

		box := openBox(t, dir)
		q := later.Handle(box, "q", handler)
		mustPush(t, q, 1, later.After(time.Minute))
		mustPush(t, q, 2, later.After(2*time.Minute), later.Key("k"))
		assertEqual(t, "Close", box.Close(), nil)
		advanceTime(30 * time.Second)
		later.Handle(openBox(t, dir), "q", handler)
		advanceTime(2 * time.Minute)
		assertSlice(t, ran.snapshot(), time.Minute, 2*time.Minute)
	})
}
