package later_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

// An offsetClock is a wall clock that differs from the fake clock by offset.
type offsetClock struct{ offset atomic.Int64 }

func (c *offsetClock) boxOption() later.BoxOption {
	return later.WallClock(func() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) })
}

func TestClockJumpPreservesOrderAndDelays(t *testing.T) {
	for name, jump := range map[string]func() time.Duration{
		"a day back":    func() time.Duration { return -day },
		"a day forward": func() time.Duration { return day },
		"to 1970":       func() time.Duration { return time.Until(time.Unix(0, 0)) },
	} {
		for how, restart := range map[string]bool{"while running": false, "at a restart": true} {
			t.Run(name+" "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					dir := t.TempDir()
					var clock offsetClock
					var healthy atomic.Bool
					var handled, delayed recorder[int]
					startBox := func() (*later.Box, *later.Queue[int]) {
						box := openBox(t, dir, clock.boxOption())
						return box, later.Handle(box, "q", func(ctx context.Context, n int) error {
							switch {
							case n < 0:
								return delayed.handle(ctx, n)
							case !healthy.Load():
								return errFailed
							}
							return handled.handle(ctx, n)
						}, later.RetryEvery(20*time.Second))
					}

					box, q := startBox()
					mustPushMany(t, q, []int{1, 2}, later.Key("k"))
					mustPush(t, q, -1, later.After(15*time.Second))
					advanceTime(time.Second)
					if restart {
						closeWithoutDrain(box)
					}
					clock.offset.Store(int64(jump()))
					if restart {
						_, q = startBox()
					}
					mustPushMany(t, q, []int{3, 4}, later.Key("k"))
					mustPush(t, q, -2, later.After(25*time.Second))
					advanceTime(time.Second)
					healthy.Store(true)
					advanceTime(23 * time.Second)

					assertSlice(t, handled.snapshot(), 1, 2, 3, 4)
					assertSlice(t, delayed.snapshot(), -1)
					advanceTime(time.Second)
					assertSlice(t, delayed.snapshot(), -1, -2)
				})
			})
		}
	}
}

func TestJobExpiredByClockJumpCanBeReplayed(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var clock offsetClock
		box := open(t, clock.boxOption())
		id := mustPush(t, later.Producer[int](box, "q"), 7, later.TTL(time.Hour))
		clock.offset.Store(int64(day))
		var handled recorder[int]
		q := later.Handle(box, "q", handled.handle)
		synctest.Wait()
		assertEqual(t, "state", mustFind(t, q, id).State, later.Expired)

		n, err := q.Replay(t.Context(), id)
		assertEqual(t, "Replay", err, nil)
		assertEqual(t, "replayed", n, 1)
		synctest.Wait()
		assertSlice(t, handled.snapshot(), 7)
	})
}
