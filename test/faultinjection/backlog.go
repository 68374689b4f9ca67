//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/relay"
)

const (
	maxHeapMegabytes  = 100
	maxReopenRatio    = 2 // relative to an empty store
	reopenSampleCount = 31

	backlogKeyCount  = 10_000
	backlogBatchSize = 5000
)

// runBacklogTrial stores a large backlog, and measures the resource usage and the startup
// time of a process.
func runBacklogTrial(tb testing.TB, opts options) {
	storeBackend := newDirectoryBackend(tb)
	storeBackend.storeURL = cmp.Or(opts.backlogDirectory, storeBackend.storeURL)
	opts.extraQueueConfig = fmt.Sprintf("capacity = %d\n", 2*opts.backlogSize)
	h := newHarness(tb, opts, storeBackend)
	h.fillBacklog(opts)

	// Each phase ends with a kill, so that the next one recovers from a crash.
	measure := func(description string, down bool) {
		h.receiver.isDown.Store(down)
		h.nodes[0].start()
		requestCount := h.receiver.requestCount.Load()
		peak := h.measurePeakUsage(func() {
			h.waitUntil("a job to be sent", func() bool { return h.receiver.requestCount.Load() > requestCount })
			sleep(tb, opts.measureDuration)
		})
		h.nodes[0].kill()
		tb.Logf("%s: %d requests; peaks: %v", description, h.receiver.requestCount.Load()-requestCount, peak)
		if peak[heapMemory] > maxHeapMegabytes {
			tb.Errorf("the heap is over %d MB", maxHeapMegabytes)
		}
	}
	measure("receiver down", true)
	measure("receiver up", false)

	h.fillBacklog(opts)
	empty, full := measureMedianReopenTimes(tb, storeBackend.storeURL, opts)
	tb.Logf("reopening with %d jobs takes %v, and with none %v: %.2f times", opts.backlogSize, full, empty, float64(full)/float64(empty))
	if full > maxReopenRatio*empty && !opts.isShortRun {
		tb.Errorf("reopening takes over %d times as long", maxReopenRatio)
	}
}

// fillBacklog pushes until opts.backlogSize jobs are pending. It uses the library, which is
// much faster than HTTP.
func (h *harness) fillBacklog(opts options) {
	box := h.openBox()
	defer func() { assertNoError(h.tb, box.Close()) }()
	q := later.Producer[[]byte](box, queueName, later.Capacity(2*opts.backlogSize))
	status, err := admin.New(box).Status(h.tb.Context())
	assertNoError(h.tb, err)
	pending := 0
	for _, q := range status.Queues {
		pending += q.Pending
	}
	for items := make([]later.Item[[]byte], 0, backlogBatchSize); pending < opts.backlogSize; items = items[:0] {
		for ; len(items) < backlogBatchSize && pending < opts.backlogSize; pending++ {
			j := job{pending, 100}
			items = append(items, later.Item[[]byte]{
				Value:   append(fmt.Appendf(nil, "http1 POST /%s\n\n", j.name()), j.generateBody()...),
				Options: []later.PushOption{later.Key(fmt.Sprint("key", pending%backlogKeyCount))},
			})
		}
		_, err := q.PushEach(h.tb.Context(), items)
		assertNoError(h.tb, err)
	}
}

// measureMedianReopenTimes alternates between an empty store and the one in dir.
func measureMedianReopenTimes(tb testing.TB, dir string, opts options) (empty, full time.Duration) {
	emptyDir := newDirectoryBackend(tb).storeURL
	var emptyTimes, fullTimes []time.Duration
	for range reopenSampleCount {
		emptyTimes, fullTimes = append(emptyTimes, measureReopenTime(tb, emptyDir, opts)), append(fullTimes, measureReopenTime(tb, dir, opts))
	}
	slices.Sort(emptyTimes)
	slices.Sort(fullTimes)
	return emptyTimes[reopenSampleCount/2], fullTimes[reopenSampleCount/2]
}

// measureReopenTime returns the time from opening a store until it has accepted a push and
// started a job. Apart from that push, it does not change the jobs.
func measureReopenTime(tb testing.TB, dir string, opts options) time.Duration {
	started := make(chan struct{}, 1)
	start := time.Now()
	box, err := later.Open(dir, discardLogs, later.Grace(0))
	assertNoError(tb, err)
	q := later.Handle(box, queueName, func(ctx context.Context, _ []byte) error {
		select {
		case started <- struct{}{}:
		default:
		}
		<-ctx.Done()
		return ctx.Err()
	}, later.Capacity(2*opts.backlogSize), later.Format(relay.Format), later.NeverHold())
	_, err = relay.Push(tb.Context(), q, relay.Request{Method: "POST", Path: "/" + job{}.name()})
	if err == nil {
		select {
		case <-started:
		case <-time.After(testutil.WaitTimeout):
			err = errors.New("no job was started")
		}
	}
	elapsed := time.Since(start)
	assertNoError(tb, errors.Join(err, box.Close()))
	return elapsed
}
