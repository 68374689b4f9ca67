//go:build unix

package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

// slowJobDuration is longer than a lease, and than the time for which a new owner waits without a report.
const slowJobDuration = 12 * time.Second

// A handover is a fleet of two processes. The old one runs the job "slow" until finishSlowJob is
// called, and the job "next" has the same key.
type handover struct {
	fixture
	stores        []*pgStore // of the old and the new process
	oldBox        *later.Box
	oldQueue      *later.Queue[string]
	producer      *later.Queue[string]
	started       chan string // "PROCESS JOB"
	finishSlowJob func()
	slowJobID     later.ID
	slowJobStart  time.Time
	otherKey      string // in the shard of the slow job
}

func findKeyForShard(prefix string, number int32) string {
	for n := 0; ; n++ {
		if key := prefix + strconv.Itoa(n); hashKey(key)%DefaultShards == number {
			return key
		}
	}
}

// startSlowJob starts the old process, which owns every shard, and the slow job in the given one.
func (s fixture) startSlowJob(shardNumber int32) *handover {
	h := &handover{fixture: s, stores: []*pgStore{s.openStore(), s.openStore()}, started: make(chan string, 100)}
	h.oldBox, h.producer, h.otherKey = s.newBoxOn(h.stores[0]), later.Producer[string](s.openBox(), "q"), findKeyForShard("other", shardNumber)
	slowJobCtx, cancel := context.WithCancel(s.Context())
	h.finishSlowJob = cancel
	h.oldQueue = later.Handle(h.oldBox, "q", func(ctx context.Context, value string) error {
		h.started <- "old " + value
		select {
		case <-slowJobCtx.Done():
		case <-ctx.Done():
		}
		return ctx.Err()
	}, later.Timeout(testutil.WaitTimeout))
	key := later.Key(findKeyForShard("slow", shardNumber))
	h.slowJobID = s.push(h.producer, "slow", key)
	s.push(h.producer, "next", key)
	s.assertReceived(h.started, "old slow")
	h.slowJobStart = time.Now()
	return h
}

func (h *handover) startNewProcess() {
	later.Handle(h.newBoxOn(h.stores[1]), "q", func(_ context.Context, value string) error {
		h.started <- "new " + value
		return nil
	})
	h.waitForShardCounts(h.stores, 4, 4)
}

func (h *handover) assertOtherKeyRuns() {
	h.push(h.producer, "other", later.Key(h.otherKey))
	h.assertReceived(h.started, "new other")
}

func (h *handover) assertSlowJobRunsOnce() {
	select {
	case job := <-h.started:
		h.Fatalf("%q started while the slow job was running", job)
	case <-time.After(slowJobDuration - time.Since(h.slowJobStart)):
	}
	h.finishSlowJob()
	h.assertReceived(h.started, "new next")
	h.waitForStats(h.producer, 0, 0)
	if receipt, err := h.producer.Find(h.Context(), h.slowJobID); err != nil || receipt.State != later.Done || receipt.Attempts != 1 {
		h.Errorf("got the receipt %+v and error %v, expected done after 1 attempt", receipt, err)
	}
}

func (h *handover) assertStopDelaysOnlyRunningKey(stop func(context.Context) error) {
	h.startNewProcess()
	stopped := make(chan error, 1)
	go func() { stopped <- stop(h.Context()) }()
	h.waitForShardCounts(h.stores, 0, DefaultShards)
	h.assertOtherKeyRuns()
	h.assertSlowJobRunsOnce()
	h.must(testutil.Receive(h, "the old process to stop", stopped))
}

func testShutdownDelaysOnlyRunningKey(s fixture) {
	h := s.startSlowJob(0)
	h.assertStopDelaysOnlyRunningKey(h.oldBox.Shutdown)
}

func testQueueStopDelaysOnlyRunningKey(s fixture) {
	h := s.startSlowJob(0)
	h.assertStopDelaysOnlyRunningKey(h.oldQueue.Stop)
}

func testJoinDelaysOnlyRunningKey(s fixture) {
	h := s.startSlowJob(DefaultShards - 1)
	h.startNewProcess()
	h.assertOtherKeyRuns()
	h.assertSlowJobRunsOnce()
}

func testJobRepeatsIfOldOwnerExitsAfterHandover(s fixture) {
	const maxRepeatDelay = 20 * time.Second // twice the expected delay, for a busy machine
	h := s.startSlowJob(DefaultShards - 1)
	h.startNewProcess()
	h.assertOtherKeyRuns()
	s.must(h.stores[0].Close()) // its reports stop, as after a crash
	closedAt := time.Now()
	s.assertReceived(h.started, "new slow", "new next")
	s.Logf("the job was repeated after %v", time.Since(closedAt))
	if time.Since(closedAt) > maxRepeatDelay {
		s.Errorf("expected the repeat within %v", maxRepeatDelay)
	}
}
