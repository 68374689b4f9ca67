//go:build linux

package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/storeurl"
	"github.com/later-queue/later/test/history"
)

// A harness runs "later serve" processes on one store, between a load generator and a
// receiver.
type harness struct {
	backend
	tb       testing.TB
	random   *rand.Rand
	history  *history.History
	nodes    []*node
	receiver *receiver
	load     *loadGenerator

	finalStates map[string]store.State // by job ID, as first read: receipts expire, and may be corrupted later
}

// newHarness returns a harness whose processes and load generator are not started.
func newHarness(tb testing.TB, opts options, storeBackend backend) *harness {
	h := &harness{backend: storeBackend, tb: tb, random: rand.New(rand.NewPCG(opts.seed, 0)), history: new(history.History), finalStates: map[string]store.State{}}
	h.receiver = &receiver{tb: tb, history: h.history}
	config := fmt.Sprintf("store = %q\nno_sync = %t\n%s%s", storeBackend.storeURL, opts.noSync, queueConfig, opts.extraQueueConfig)
	for range storeBackend.processCount {
		n := &node{tb: tb, binary: opts.binary, dir: tb.TempDir(), config: config, receiver: h.receiver, processTimeout: opts.computeProcessTimeout()}
		h.nodes = append(h.nodes, n)
		tb.Cleanup(func() {
			if n.process == nil {
				return
			}
			if n.kill(); tb.Failed() {
				tb.Logf("a process's log ended with:\n%s", n.formatLogTail())
			}
		})
	}
	return h
}

func startHarness(tb testing.TB, opts options, storeBackend backend) *harness {
	h := newHarness(tb, opts, storeBackend)
	for _, n := range h.nodes {
		n.start()
	}
	h.load = startLoadGenerator(tb, h.history, h.nodes, opts)
	return h
}

func (h *harness) pickNode() *node { return h.nodes[h.random.IntN(len(h.nodes))] }

func (h *harness) randomDuration(d time.Duration) time.Duration {
	return time.Duration(h.random.Int64N(int64(d)))
}

// waitUntil also fails if a process has exited unexpectedly.
func (h *harness) waitUntil(description string, condition func() bool) {
	h.tb.Helper()
	waitUntil(h.tb, description, func() bool {
		for _, n := range h.nodes {
			if n.hasExited() {
				h.tb.Fatalf("a process exited unexpectedly: %v", n.process.ProcessState)
			}
		}
		return condition()
	})
}

func (h *harness) waitForAccepted(count int64) {
	h.tb.Helper()
	targetCount := h.load.acceptedCount.Load() + count
	h.waitUntil("pushes to be accepted", func() bool { return h.load.acceptedCount.Load() >= targetCount })
}

func (h *harness) waitForRefused(count int64) {
	h.tb.Helper()
	targetCount := h.load.refusedCount.Load() + count
	h.waitUntil("pushes to be refused", func() bool { return h.load.refusedCount.Load() >= targetCount })
}

// waitForProgress waits until more jobs have been both accepted and delivered.
func (h *harness) waitForProgress() {
	h.tb.Helper()
	const count = 20
	targetCount := h.receiver.successCount.Load() + count
	h.waitForAccepted(count)
	h.waitUntil("jobs to be delivered", func() bool { return h.receiver.successCount.Load() >= targetCount })
}

// stopAfterAccepted stops the load generator and the first process after count more pushes
// have been accepted.
func (h *harness) stopAfterAccepted(count int64) {
	h.waitForAccepted(count)
	h.load.stop()
	h.nodes[0].stop()
}

var discardLogs = later.Logger(slog.New(slog.DiscardHandler))

// openBox opens the store alongside the processes, as an operator command does.
func (h *harness) openBox() *later.Box {
	location, err := storeurl.Parse(h.storeURL)
	assertNoError(h.tb, err)
	box, err := location.Open(h.tb.Context(), discardLogs)
	assertNoError(h.tb, err)
	return box
}

func (h *harness) withOperator(use func(admin.Operator)) {
	box := h.openBox()
	defer func() { assertNoError(h.tb, box.Close()) }()
	use(admin.New(box))
}

func (h *harness) getQueueStatus(operator admin.Operator) admin.Queue {
	status, err := operator.Status(h.tb.Context())
	assertNoError(h.tb, err)
	if len(status.Queues) != 1 {
		h.tb.Fatalf("the store has %d queues, expected 1", len(status.Queues))
	}
	return status.Queues[0]
}

func (h *harness) listJobs(operator admin.Operator, state admin.State) (jobs []admin.Job) {
	for filter := (admin.Filter{State: state, Limit: admin.MaxLimit}); ; {
		page, err := operator.Jobs(h.tb.Context(), queueName, filter)
		assertNoError(h.tb, err)
		if jobs, filter.After = append(jobs, page.Jobs...), page.Next; page.Next == "" {
			return jobs
		}
	}
}

// recordFinalStates adds the jobs in state to finalStates, and returns their number.
func (h *harness) recordFinalStates(operator admin.Operator, state admin.State) int {
	jobs := h.listJobs(operator, state)
	for _, j := range jobs {
		h.finalStates[j.ID] = cmp.Or(h.finalStates[j.ID], store.State(j.State))
	}
	return len(jobs)
}

func (h *harness) waitUntilDrained() {
	h.tb.Helper()
	h.withOperator(func(operator admin.Operator) {
		h.waitUntil("the queue to drain", func() bool {
			sleep(h.tb, 100*time.Millisecond)
			return h.getQueueStatus(operator).Pending == 0
		})
	})
}

// drainAndCheck waits until the queue is empty, stops the processes and checks the
// history.
func (h *harness) drainAndCheck() *history.Result {
	h.load.stop()
	h.waitUntilDrained()
	for _, n := range h.nodes {
		n.stop()
	}
	h.withOperator(func(operator admin.Operator) {
		pending, dead := h.recordFinalStates(operator, admin.StatePending), h.recordFinalStates(operator, admin.StateDead)
		h.recordFinalStates(operator, admin.StateDone)
		if q := h.getQueueStatus(operator); q.Pending != pending || q.Dead != dead {
			h.tb.Errorf("the store counts %d pending and %d dead jobs, and lists %d and %d", q.Pending, q.Dead, pending, dead)
		}
	})
	var finalEntries []history.Entry
	for id, state := range h.finalStates {
		finalEntries = append(finalEntries, history.Entry{ID: id, State: state})
	}
	return h.history.Check(finalEntries)
}

// reportResult logs the counts of result, and fails the trial if it has violations.
func (h *harness) reportResult(description string, result *history.Result) {
	h.tb.Helper()
	h.tb.Logf("%s; %d accepted, %d refused, %d unanswered; %d repeats, %d stragglers; %d violations",
		description, result.Accepted, result.Refused, result.Unanswered, result.Repeats, result.Stragglers, len(result.Violations))
	assertNoError(h.tb, result.Err())
}
