package later_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

var (
	discardLogs = later.Logger(slog.New(slog.DiscardHandler))
	errFailed   = errors.New("it failed")
)

// boxOpener opens a box that is closed with the test.
type boxOpener func(tb testing.TB, opts ...later.BoxOption) *later.Box

func openBox(tb testing.TB, dir string, opts ...later.BoxOption) *later.Box {
	tb.Helper()
	box, err := later.Open(dir, append([]later.BoxOption{discardLogs}, opts...)...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { closeWithoutDrain(box) })
	return box
}

func newDiskBox(tb testing.TB, opts ...later.BoxOption) *later.Box {
	tb.Helper()
	return openBox(tb, tb.TempDir(), opts...)
}

func newMemoryBox(tb testing.TB, opts ...later.BoxOption) *later.Box {
	box := later.InMemory(append([]later.BoxOption{discardLogs}, opts...)...)
	tb.Cleanup(func() { closeWithoutDrain(box) })
	return box
}

func closeWithoutDrain(box *later.Box) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = box.Shutdown(ctx)
}

// forEachStore runs test on the memory and the disk store, each with a fake
// clock.
func forEachStore(t *testing.T, test func(t *testing.T, open boxOpener)) {
	t.Helper()
	for name, open := range map[string]boxOpener{"memory": newMemoryBox, "disk": newDiskBox} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, open) })
		})
	}
}

// advanceTime advances the fake clock by d, and waits for all work that is due
// by then.
func advanceTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func mustPush[T any](tb testing.TB, q *later.Queue[T], value T, opts ...later.PushOption) later.ID {
	tb.Helper()
	id, err := q.Push(context.Background(), value, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	return id
}

func mustPushMany[T any](tb testing.TB, q *later.Queue[T], values []T, opts ...later.PushOption) []later.ID {
	tb.Helper()
	ids, err := q.PushMany(context.Background(), values, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	return ids
}

// makeSequence returns 1 to n.
func makeSequence(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i + 1
	}
	return values
}

// A recorder collects values. It is safe for concurrent use.
type recorder[T any] struct {
	mu     sync.Mutex
	values []T
}

// add appends v, and returns the number of values.
func (r *recorder[T]) add(v T) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, v)
	return len(r.values)
}

func (r *recorder[T]) snapshot() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values)
}

func (r *recorder[T]) len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.values)
}

// handle records each job and succeeds.
func (r *recorder[T]) handle(_ context.Context, v T) error {
	r.add(v)
	return nil
}

// A logBuffer collects a box's log.
type logBuffer struct{ testutil.Buffer }

func (l *logBuffer) loggerOption() later.BoxOption {
	return later.Logger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logBuffer) countOccurrences(text string) int {
	return strings.Count(l.String(), text)
}

func assertEqual[T comparable](tb testing.TB, description string, got, expected T) {
	tb.Helper()
	if got != expected {
		tb.Fatalf("%s: got %v, expected %v", description, got, expected)
	}
}

func assertSlice[T comparable](tb testing.TB, got []T, expected ...T) {
	tb.Helper()
	if !slices.Equal(got, expected) {
		tb.Fatalf("got %d values %v, expected %d values %v", len(got), got[:min(len(got), 30)], len(expected), expected[:min(len(expected), 30)])
	}
}

// assertError checks that err is not nil, matches kind unless that is nil, and
// contains cause.
func assertError(tb testing.TB, err, kind error, cause string) {
	tb.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), cause) {
		tb.Fatalf("got error %v, expected %v that mentions %q", err, kind, cause)
	}
}

func assertStats[T any](tb testing.TB, q *later.Queue[T], pending, dead int) {
	tb.Helper()
	s, err := q.Stats(context.Background())
	if err != nil || s.Pending != pending || s.Dead != dead || pending+dead == 0 && s.Bytes != 0 {
		tb.Fatalf("got %+v, %v; expected %d pending and %d dead", s, err, pending, dead)
	}
}

func mustFind[T any](tb testing.TB, q *later.Queue[T], id later.ID) later.Receipt {
	tb.Helper()
	receipt, err := q.Find(context.Background(), id)
	if err != nil {
		tb.Fatal(err)
	}
	return receipt
}

func noopHandler[T any](context.Context, T) error { return nil }

const day = 24 * time.Hour

// jobDuration is how long a simulated request takes.
const jobDuration = 50 * time.Millisecond

// pushToEachTarget pushes jobsEach jobs with the given value to each of targetCount targets.
func pushToEachTarget(t *testing.T, q *later.Queue[int], value, targetCount, jobsEach int) {
	t.Helper()
	var items []later.Item[int]
	for i := range targetCount * jobsEach {
		items = append(items, later.Item[int]{Value: value, Options: []later.PushOption{later.Target("target" + strconv.Itoa(i%targetCount))}})
	}
	_, err := q.PushEach(t.Context(), items)
	assertEqual(t, "PushEach", err, nil)
}

func assertAtMost[T cmp.Ordered](tb testing.TB, description string, got, limit T) {
	tb.Helper()
	if tb.Logf("%s: %v", description, got); got > limit {
		tb.Errorf("%s: got %v, expected at most %v", description, got, limit)
	}
}

func countPending[T any](tb testing.TB, q *later.Queue[T]) int {
	tb.Helper()
	stats, err := q.Stats(context.Background())
	assertEqual(tb, "Stats", err, nil)
	return stats.Pending
}

// waitInVirtualTime advances the time until condition holds, and fails the test after limit.
func waitInVirtualTime(tb testing.TB, description string, limit time.Duration, condition func() bool) {
	tb.Helper()
	start := time.Now()
	for synctest.Wait(); !condition(); advanceTime(jobDuration) {
		if time.Since(start) >= limit {
			tb.Fatalf("%s: not within %v", description, limit)
		}
	}
	tb.Logf("%s: after %v", description, time.Since(start))
}
