package later_test

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

func formatUserToken(n int) string { return "welcome/" + strconv.Itoa(n) }

// generateUserRows yields users 1 to n.
func generateUserRows(n int, created time.Time) iter.Seq2[later.Row[int], error] {
	return func(yield func(later.Row[int], error) bool) {
		for _, user := range makeSequence(n) {
			if !yield(later.Row[int]{Token: formatUserToken(user), Created: created, Value: user}, nil) {
				return
			}
		}
	}
}

func assertBackfill(t *testing.T, q *later.Queue[int], rows iter.Seq2[later.Row[int], error], expected later.Backfilled) {
	t.Helper()
	got, err := q.Backfill(t.Context(), rows)
	assertEqual(t, "Backfill", err, nil)
	assertEqual(t, "counts", got, expected)
	synctest.Wait()
}

func TestBackfillPushesOnlyMissingRows(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var handled recorder[int]
		q := later.Handle(open(t), "q", func(_ context.Context, n int) error {
			if handled.add(n); n == 2 {
				return later.Permanent(errFailed)
			}
			return nil
		}, later.Ordered())
		rows := generateUserRows(5, time.Now())
		mustPush(t, q, 1, later.Once(formatUserToken(1)))
		mustPush(t, q, 2, later.Once(formatUserToken(2)))
		mustPush(t, q, 3, later.Once(formatUserToken(3)), later.After(time.Hour))
		synctest.Wait()

		assertBackfill(t, q, rows, later.Backfilled{Checked: 5, Pushed: 2, Known: 3})
		assertBackfill(t, q, rows, later.Backfilled{Checked: 5, Known: 5})
		assertSlice(t, handled.snapshot(), 1, 2, 4, 5)
	})
}

func TestBackfillDeliversRowsOnceConcurrentlyWithLivePushes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const users = 600
		dir := t.TempDir()
		var handled recorder[int]
		rows := generateUserRows(users, time.Now())
		var work sync.WaitGroup
		for range 2 {
			q := later.Handle(openBox(t, dir, later.NoSync()), "q", handled.handle)
			work.Go(func() {
				if n, err := q.Backfill(t.Context(), rows); err != nil || n.Pushed+n.Known != users {
					t.Errorf("got %+v, %v", n, err)
				}
			})
			work.Go(func() {
				for user := users; user > 0; user -= 3 { // the pushes of the other users were lost in a crash
					if _, err := q.Push(t.Context(), user, later.Once(formatUserToken(user))); err != nil {
						t.Error(err)
					}
				}
			})
		}
		work.Wait()
		advanceTime(time.Second)
		assertSlice(t, slices.Sorted(slices.Values(handled.snapshot())), makeSequence(users)...)
	})
}

func TestBackfillDoesNotResendAfterReceiptExpiry(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		var handled recorder[int]
		q := later.Handle(box, "q", handled.handle, later.KeepReceipts(time.Minute))
		rows := generateUserRows(3, time.Now())
		assertBackfill(t, q, rows, later.Backfilled{Checked: 3, Pushed: 3})
		advanceTime(2 * time.Minute)

		assertBackfill(t, q, rows, later.Backfilled{Checked: 3, TooOld: 3})
		// The same holds for a caller with a longer KeepReceipts, or a wrong Created time.
		assertBackfill(t, later.Producer[int](box, "q", later.KeepReceipts(day)), rows, later.Backfilled{Checked: 3, TooOld: 3})
		assertBackfill(t, q, func(yield func(later.Row[int], error) bool) {
			time.Sleep(time.Nanosecond)
			yield(later.Row[int]{Token: formatUserToken(1), Created: time.Now()}, nil)
		}, later.Backfilled{Checked: 1, TooNew: 1})
		_, err := q.Backfill(t.Context(), generateUserRows(1, time.Time{}))
		assertError(t, err, later.ErrInvalid, "Created")
		assertEqual(t, "sent", handled.len(), 3)
	})
}

func TestBackfillSkipsRowsOlderThanMemoryBox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := generateUserRows(3, time.Now())
		advanceTime(time.Second)
		assertBackfill(t, later.Producer[int](newMemoryBox(t), "q"), rows, later.Backfilled{Checked: 3, TooOld: 3})
	})
}

func TestBackfillResumesAfterPartialRun(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		q := later.Producer[int](box, "q")
		rows := generateUserRows(1000, time.Now())
		n, err := q.Backfill(t.Context(), func(yield func(later.Row[int], error) bool) {
			for row := range rows {
				if row.Value > 300 {
					yield(later.Row[int]{}, errFailed)
					return
				}
				yield(row, nil)
			}
		})
		assertError(t, err, errFailed, "row 301")
		assertEqual(t, "counts", n, later.Backfilled{Checked: 300, Pushed: 300})

		n, err = later.Producer[int](box, "q", later.Capacity(333)).Backfill(t.Context(), rows)
		assertError(t, err, later.ErrFull, "capacity")
		assertEqual(t, "counts", n, later.Backfilled{Checked: 333, Pushed: 33, Known: 300})

		assertBackfill(t, q, rows, later.Backfilled{Checked: 1000, Pushed: 667, Known: 333})
		assertStats(t, q, 1000, 0)
	})
}

func TestBackfillEveryRunsUntilBoxCloses(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var log logBuffer
		box := open(t, log.loggerOption())
		var handled recorder[int]
		q := later.Handle(box, "q", handled.handle)
		var runs atomic.Int32
		rows := func(yield func(later.Row[int], error) bool) {
			if run := int(runs.Add(1)); run == 2 {
				yield(later.Row[int]{}, errFailed)
			} else {
				generateUserRows(run, time.Now())(yield)
			}
		}
		assertError(t, q.BackfillEvery(t.Context(), -time.Second, rows), later.ErrInvalid, "negative")
		assertError(t, q.BackfillEvery(t.Context(), day, rows), later.ErrInvalid, "KeepReceipts")

		ended := make(chan error)
		go func() { ended <- q.BackfillEvery(context.Background(), time.Minute, rows) }()
		advanceTime(2 * time.Minute)
		assertSlice(t, slices.Sorted(slices.Values(handled.snapshot())), 1, 2, 3)
		assertEqual(t, "failures logged", log.countOccurrences("backfill failed"), 1)
		assertEqual(t, "Close", box.Close(), nil)
		assertEqual(t, "BackfillEvery", <-ended, nil)
	})
}
