package engine

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/syncutil"
)

// A faultyStore makes a shard of each of several memory queues, and fails on demand.
type faultyStore struct {
	*memory.Store
	shardCount     int
	commandLatency time.Duration
	crashed        bool // sets PreviousOwnerCrashed

	failCommits           atomic.Bool // commits fail
	failCommands          atomic.Bool
	lostResponseCount     atomic.Int32 // this many commits are stored, but return an error
	releaseCount          atomic.Int32
	leaseLost, revocation chan struct{}
}

var errStore = errors.New("the store is unreachable")

func newFaultyStore(shards int) *faultyStore {
	return &faultyStore{Store: memory.New(), shardCount: shards, leaseLost: make(chan struct{}), revocation: make(chan struct{})}
}

func (f *faultyStore) JoinQueue(ctx context.Context, _ string, options store.JoinOptions) (<-chan store.ShardAssignment, error) {
	all := make(chan store.ShardAssignment, f.shardCount)
	var wg sync.WaitGroup
	for shard := range f.shardCount {
		assignments, err := f.Store.JoinQueue(ctx, strconv.Itoa(shard), options)
		if err != nil {
			return nil, err
		}
		first := <-assignments
		first.Shard = &faultyShard{first.Shard, f, f.leaseLost}
		first.PreviousOwnerCrashed = f.crashed
		all <- first
		wg.Go(func() {
			for g := range assignments {
				all <- g
			}
		})
	}
	go func() {
		wg.Wait()
		close(all)
	}()
	return all, nil
}

// SubmitCommand assumes that the job is in the first shard.
func (f *faultyStore) SubmitCommand(ctx context.Context, _ string, command store.Command) error {
	if time.Sleep(f.commandLatency); f.failCommands.Load() {
		return errStore
	}
	return f.Store.SubmitCommand(ctx, "0", command)
}

type faultyShard struct {
	store.Shard
	faults *faultyStore
	lost   chan struct{}
}

func (s *faultyShard) LeaseLost() <-chan struct{} { return s.lost }

func (s *faultyShard) RevocationRequested() <-chan struct{} { return s.faults.revocation }

func (s *faultyShard) Release() {
	s.faults.releaseCount.Add(1)
	s.Shard.Release()
}

func (s *faultyShard) Commit(ctx context.Context, c store.CommitBatch) error {
	switch {
	case syncutil.IsClosed(s.lost):
		return store.ErrLost
	case s.faults.failCommits.Load():
		return errStore
	}
	err := s.Shard.Commit(ctx, c)
	if s.faults.lostResponseCount.Add(-1) >= 0 {
		return errStore
	}
	return err
}

type harness struct {
	*Engine
	*faultyStore
	t *testing.T

	mu          sync.Mutex
	startedJobs []string
}

// startHarness handles a queue whose jobs are identified by their payloads.
func startHarness(t *testing.T, shards, workers int, work func(context.Context)) *harness {
	h := &harness{Engine: New(), faultyStore: newFaultyStore(shards), t: t}
	_, err := h.StartQueue(Config{
		Name: "q", Store: h.faultyStore, KeepReceipts: time.Hour, WallClock: time.Now,
		Policy: scheduler.Policy{Timeout: time.Hour, Workers: workers, Ordered: true, Backoff: scheduler.Backoff{Initial: time.Second, Max: time.Second}},
		Log:    slog.New(slog.DiscardHandler),
		Handle: func(ctx context.Context, job *store.Job) scheduler.Outcome {
			h.mu.Lock()
			h.startedJobs = append(h.startedJobs, string(job.Payload))
			h.mu.Unlock()
			work(ctx)
			return scheduler.Outcome{Kind: scheduler.Succeeded}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func (h *harness) pushJobs(shard int, payloads ...string) {
	for _, payload := range payloads {
		h.pushJob(shard, store.Job{Payload: []byte(payload)})
	}
}

func (h *harness) pushJob(shard int, job store.Job) {
	job.Pushed = time.Now()
	if err := h.AppendJobs(h.t.Context(), strconv.Itoa(shard), store.Limits{Pending: math.MaxInt, Bytes: math.MaxInt64}, []store.Push{{Job: job}}); err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) listStartedAfter(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.startedJobs)
}

func (h *harness) assertStartedAfter(d time.Duration, expected ...string) {
	h.t.Helper()
	if got := h.listStartedAfter(d); !slices.Equal(got, expected) {
		h.t.Errorf("ran %q, expected %q", got, expected)
	}
}

func (h *harness) shutDownEngine() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return h.Shutdown(ctx, time.Second)
}

func (h *harness) assertCleanShutdown() {
	h.t.Helper()
	if err := h.shutDownEngine(); err != nil || h.CountUnfinishedJobs() > 0 {
		h.t.Errorf("shut down with %d jobs left, and error %v", h.CountUnfinishedJobs(), err)
	}
}

func TestKeyIsBlockedWhileCommitsFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := startHarness(t, 1, 4, func(context.Context) {})
		defer h.assertCleanShutdown()
		h.failCommits.Store(true)
		h.pushJobs(0, "a", "b", "c")
		h.assertStartedAfter(time.Minute, "a")

		h.lostResponseCount.Store(3)
		h.failCommits.Store(false)
		h.assertStartedAfter(5*time.Second, "a", "b", "c")
	})
}

func TestShutdownReportsFailedFinalCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := startHarness(t, 1, 4, func(context.Context) {})
		h.failCommits.Store(true)
		h.pushJobs(0, "a")
		if err := h.shutDownEngine(); !errors.Is(err, errStore) || !strings.Contains(err.Error(), "will run again") {
			t.Fatalf("got %v", err)
		}
	})
}

func TestShardsShareWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := startHarness(t, 6, 2, func(context.Context) { time.Sleep(time.Second) })
		defer h.assertCleanShutdown()
		for shard := range 6 {
			h.pushJobs(shard, "x")
		}
		for round := range 3 {
			if n := len(h.listStartedAfter(time.Duration(min(round, 1)) * time.Second)); n != 2*(round+1) {
				t.Errorf("%d jobs had started after %d s", n, round)
			}
		}
		h.listStartedAfter(time.Second)
	})
}

func TestLeaseLossCancelsAndWaitsForHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var first atomic.Bool
		cause := make(chan error, 1)
		h := startHarness(t, 1, 4, func(ctx context.Context) {
			if !first.Swap(true) {
				<-ctx.Done()
				cause <- context.Cause(ctx)
				time.Sleep(time.Minute)
			}
		})
		defer h.assertCleanShutdown()
		h.pushJobs(0, "a", "b")
		h.assertStartedAfter(0, "a")

		close(h.leaseLost)
		if err := <-cause; !errors.Is(err, store.ErrLost) {
			t.Errorf("cancelled with %v", err)
		}
		h.assertStartedAfter(59*time.Second, "a")
		h.assertStartedAfter(time.Second, "a", "a", "b") // its late success was not stored
	})
}

func TestRevocationReleasesShardWithoutCancellingHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := startHarness(t, 1, 4, func(ctx context.Context) {
			if time.Sleep(5500 * time.Millisecond); ctx.Err() != nil {
				t.Error("a handler was cancelled")
			}
		})
		defer h.assertCleanShutdown()
		h.pushJobs(0, "a", "b", "c")
		h.assertStartedAfter(0, "a")

		close(h.revocation)
		h.assertStartedAfter(time.Second, "a")
		if n := h.releaseCount.Load(); n != 1 {
			t.Errorf("released %d times after handoverDelay, expected 1", n)
		}
		h.assertStartedAfter(4400*time.Millisecond, "a") // its key waits for the handed-over job
		h.assertStartedAfter(200*time.Millisecond, "a", "b")
		h.assertStartedAfter(time.Minute, "a", "b", "c")
	})
}

func TestHandedOverJobOutlivesRemoteTimeoutAndRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := startHarness(t, 1, 4, func(context.Context) { time.Sleep(time.Minute) })
		defer h.assertCleanShutdown()
		h.pushJobs(0, "a", "b")
		h.assertStartedAfter(0, "a")
		close(h.revocation)
		h.assertStartedAfter(59*time.Second, "a")
		h.assertStartedAfter(2*time.Minute, "a", "b")
	})
}

func TestHandedOverJobIsCancelledBeforeItRunsAgainIfReportsFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isRepeat atomic.Bool
		h := startHarness(t, 1, 4, func(ctx context.Context) {
			if !isRepeat.Swap(true) {
				<-ctx.Done()
			}
		})
		defer h.assertCleanShutdown()
		h.pushJobs(0, "a", "b")
		h.assertStartedAfter(0, "a")
		h.failCommands.Store(true)
		close(h.revocation)
		h.assertStartedAfter(handoverDelay+scheduler.HandoverLease, "a")
		h.assertStartedAfter(10*time.Second, "a", "a", "b")
	})
}

func TestAbandonedHandlerReleasesItsPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, s := New(), newFaultyStore(1)
		s.crashed = true
		if err := s.AppendJobs(t.Context(), "0", store.Limits{Pending: 1, Bytes: 1 << 20}, make([]store.Push, 1)); err != nil {
			t.Fatal(err)
		}
		stopQueue, err := e.StartQueue(Config{
			Name: "q", Store: s, KeepReceipts: time.Hour, WallClock: time.Now,
			Policy: scheduler.Policy{Timeout: time.Hour, Workers: 1}, Log: slog.New(slog.DiscardHandler),
			Handle: func(context.Context, *store.Job) scheduler.Outcome {
				time.Sleep(time.Minute)
				return scheduler.Outcome{}
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if e.permits.TryAcquire(exclusivePermitWeight) {
			t.Fatal("a job that may have caused a crash runs without a permit")
		}
		shortCtx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if stopQueue(shortCtx) == nil {
			t.Error("the handler that still runs was not reported")
		}
		time.Sleep(time.Minute)
		if !e.permits.TryAcquire(exclusivePermitWeight) {
			t.Error("the permit was not released")
		}
		_ = e.Shutdown(shortCtx, 0)
	})
}

func TestStopQueueDoesNotWaitForUnmarkedSuspectJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &harness{Engine: New(), faultyStore: newFaultyStore(1), t: t}
		defer func() { _ = h.shutDownEngine() }()
		h.crashed = true
		h.pushJobs(0, "suspect")
		h.permits.TryAcquire(exclusivePermitWeight) // as another queue's job would
		stopQueue, err := h.StartQueue(Config{
			Name: "q", Store: h.faultyStore, KeepReceipts: time.Hour, WallClock: time.Now,
			Policy: scheduler.Policy{Timeout: time.Hour, Workers: 1}, Log: slog.New(slog.DiscardHandler),
			Handle: func(context.Context, *store.Job) scheduler.Outcome {
				t.Error("a job started after its queue was stopped")
				return scheduler.Outcome{}
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		stopped := make(chan error, 1)
		go func() { stopped <- stopQueue(context.Background()) }()
		synctest.Wait()
		h.pushJobs(0, "wakes the shard runner")
		synctest.Wait()
		h.permits.Release(exclusivePermitWeight)
		if h.listStartedAfter(time.Minute); len(stopped) == 0 {
			t.Error("stopping the queue has not returned")
		}
	})
}
