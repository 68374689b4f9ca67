package later_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

func TestInvalidQueueReturnsErrorAndRunsNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBuffer
		box := newDiskBox(t, log.loggerOption())
		stored := later.Producer[int](box, "q")
		id := mustPush(t, stored, 1)
		later.Handle(box, "taken", noopHandler[int])

		with := func(opt later.QueueOption) *later.Queue[int] { return later.Handle(box, "q", noopHandler[int], opt) }
		queues := map[string]*later.Queue[int]{
			"name is empty":          later.Handle(box, "", noopHandler[int]),
			"control character":      later.Producer[int](box, "a\nb"),
			"name has 129 bytes":     later.Producer[int](box, strings.Repeat("n", 129)),
			"already has a handler":  later.Handle(box, "taken", noopHandler[int]),
			"handler is nil":         later.Handle[int](box, "q", nil),
			"option is nil":          with(nil),
			"Workers is 0":           with(later.Workers(0)),
			"Workers is 1000000":     with(later.Workers(1e6)),
			"Timeout is -1s":         with(later.Timeout(-time.Second)),
			"Timeout is 30ns":        with(later.Timeout(30)),
			"Capacity is -1":         with(later.Capacity(-1)),
			"CapacityBytes is 0":     with(later.CapacityBytes(0)),
			"MaxJobSize is 0":        with(later.MaxJobSize(0)),
			"RetryEvery is 0s":       with(later.RetryEvery(0)),
			"first wait of Backoff":  with(later.Backoff(0, time.Second)),
			"limit of Backoff is 1s": with(later.Backoff(time.Minute, time.Second)),
			"MaxAttempts is 0":       with(later.MaxAttempts(0)),
			"count of RateLimit":     with(later.RateLimit(0, time.Second)),
			"span of RateLimit":      with(later.RateLimit(1, 0)),
			"at most 10 years":       with(later.KeepReceipts(math.MaxInt64)),
		}
		for cause, q := range queues {
			assertError(t, q.Err(), later.ErrInvalid, cause)
			_, err := q.Push(t.Context(), 2)
			assertError(t, err, later.ErrInvalid, cause)
			_, err = q.PushMany(t.Context(), makeSequence(2))
			assertError(t, err, later.ErrInvalid, cause)
		}
		assertEqual(t, "errors logged", log.countOccurrences("queue cannot be used"), len(queues))

		advanceTime(time.Minute)
		assertStats(t, stored, 1, 0)
		assertEqual(t, "attempts", mustFind(t, stored, id).Attempts, 0)
	})
}

func TestInvalidBoxReturnsError(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	assertEqual(t, "WriteFile", os.WriteFile(file, []byte("mine"), 0o600), nil)

	_, err := later.Open(filepath.Join(file, "data"))
	assertError(t, err, nil, "not a directory")
	_, err = later.Open("")
	assertError(t, err, nil, "name is empty")
	_, err = later.Open(filepath.Join(dir, "data"), later.Grace(-1))
	assertError(t, err, later.ErrInvalid, "Grace")
	assertError(t, later.Producer[int](newMemoryBox(t, later.Logger(nil)), "q").Err(), later.ErrInvalid, "Logger")

	entries, _ := os.ReadDir(dir)
	assertEqual(t, "entries in the directory", len(entries), 1)
}

func TestInvalidPushReturnsErrorAndStoresNoJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		q := later.Producer[float64](open(t), "q")
		long := strings.Repeat("x", 513)
		for cause, opts := range map[string][]later.PushOption{
			"key has 513 bytes":         {later.Key(long)},
			"key has a NUL":             {later.Key("a\x00")},
			"invalid UTF-8":             {later.Key("\xff")},
			"target has 513 bytes":      {later.Target(long)},
			"token has 513 bytes":       {later.Once(long)},
			"token of Once is empty":    {later.Once("")},
			"fingerprint has 513 bytes": {later.Fingerprint([]byte(long))},
			"the delay is -1s":          {later.After(-time.Second)},
			"at most 10 years":          {later.After(math.MaxInt64)},
			"TTL is 0s":                 {later.TTL(0)},
			"before it is due":          {later.After(time.Hour), later.TTL(time.Minute)},
		} {
			_, err := q.Push(t.Context(), 1, opts...)
			assertError(t, err, later.ErrInvalid, cause)
		}

		_, err := q.PushMany(t.Context(), []float64{1, math.NaN()})
		assertError(t, err, later.ErrInvalid, "job 2 of 2")
		assertError(t, err, later.ErrInvalid, "NaN")
		_, err = q.PushMany(t.Context(), []float64{1, 2}, later.Once("t"))
		assertError(t, err, later.ErrInvalid, "PushEach")
		_, err = q.Find(t.Context(), "nonsense")
		assertError(t, err, later.ErrInvalid, "not a job ID")
		assertStats(t, q, 0, 0)
	})
}
