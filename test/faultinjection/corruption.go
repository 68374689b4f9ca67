//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/test/history"
)

const (
	databaseName = "later.db"
	pageSize     = 4096
	exitDamaged  = 6
)

// A corruptFunc returns the corrupted contents of file.
type corruptFunc func(random *rand.Rand, file []byte) []byte

func truncateFile(random *rand.Rand, file []byte) []byte {
	return file[:len(file)/2+random.IntN(len(file)/2)]
}

// flipBytes changes three bytes. It skips zeros, which are mostly unused space, and the
// first pages, which hold the schema and the queue name: rescue cannot reconstruct those.
func flipBytes(random *rand.Rand, file []byte) []byte {
	const skippedPageCount = 3
	for flips := 0; flips < 3; {
		page := file[(skippedPageCount+random.IntN(len(file)/pageSize-skippedPageCount))*pageSize:][:pageSize]
		for _, offset := range random.Perm(pageSize) {
			if page[offset] != 0 {
				page[offset] ^= byte(1 + random.IntN(255))
				flips++
				break
			}
		}
	}
	return file
}

// corruptionTotals counts the stores that "later check" found damaged, and the pending and
// lost jobs of all stores.
type corruptionTotals struct{ detected, pending, lost int }

// newCorruptionTrial returns a trial that corrupts a new store for each seed.
func newCorruptionTrial(counts faultCounts, corrupt corruptFunc) func(testing.TB, options) {
	return func(tb testing.TB, opts options) {
		var totals corruptionTotals
		storeCount, firstSeed := 0, opts.seed
		for start := time.Now(); storeCount < opts.selectFaultCount(counts) && !opts.isPastTimeLimit(start); storeCount, opts.seed = storeCount+1, opts.seed+1 {
			if !runWithConsoleTB(tb.Context(), fmt.Sprint(tb.Name(), ", seed ", opts.seed), func(c *consoleTB) { corruptAndRecoverStore(c, opts, corrupt, &totals) }) {
				tb.Errorf("the store of seed %d has violations", opts.seed)
			}
		}
		tb.Logf("seed %d: %d stores, %d found damaged; of %d pending jobs %d were reported gone, and the rest delivered",
			firstSeed, storeCount, totals.detected, totals.pending, totals.lost)
	}
}

// corruptAndRecoverStore follows the documented recovery: "later check", then "later
// rescue" if that fails. Each job must then be delivered intact and in order, or be
// reported as lost.
func corruptAndRecoverStore(tb testing.TB, opts options, corrupt corruptFunc, totals *corruptionTotals) {
	h := startHarness(tb, opts, newDirectoryBackend(tb))
	h.waitForProgress()
	h.receiver.isDown.Store(true)
	h.stopAfterAccepted(200)
	var pending []admin.Job
	h.withOperator(func(operator admin.Operator) {
		pending = h.listJobs(operator, admin.StatePending)
		h.recordFinalStates(operator, admin.StateDead)
		h.recordFinalStates(operator, admin.StateDone)
	})
	totals.pending += len(pending)

	path := filepath.Join(h.storeURL, databaseName)
	file, err := os.ReadFile(path)
	assertNoError(tb, err)
	assertNoError(tb, os.WriteFile(path, corrupt(h.random, file), 0o600))
	serveCorruptedCopy(tb, opts, h.storeURL)

	if _, damaged := h.runOperatorCommand("check"); damaged {
		totals.detected++
		reported, lostCount := h.rescueStore(), h.allowLostJobs(pending)
		if totals.lost += lostCount; lostCount > reported {
			tb.Errorf("%d jobs are lost, but rescue reported %d", lostCount, reported)
		}
	}
	h.receiver.isDown.Store(false)
	h.nodes[0].start()
	result := h.drainAndCheck()
	// Receipts have no checksum.
	result.Violations = slices.DeleteFunc(result.Violations, func(violation history.Violation) bool { return violation.Promise == history.AccountedFor })
	assertNoError(tb, result.Err())
}

// serveCorruptedCopy serves a copy of a corrupted store without a rescue. The process may
// refuse to start, but must not crash or deliver a corrupted job.
func serveCorruptedCopy(tb testing.TB, opts options, dir string) {
	storeBackend := newDirectoryBackend(tb)
	assertNoError(tb, os.CopyFS(storeBackend.storeURL, os.DirFS(dir)))
	h := newHarness(tb, opts, storeBackend)
	n := h.nodes[0]
	if !n.tryStart() {
		if state := n.process.ProcessState; state.ExitCode() != 1 && state.ExitCode() != exitDamaged {
			tb.Fatalf("the process exited with %v", state)
		}
		return
	}
	for requestCount := int64(-1); requestCount < h.receiver.requestCount.Load(); sleep(tb, 300*time.Millisecond) {
		requestCount = h.receiver.requestCount.Load()
	}
	if n.hasExited() {
		tb.Fatalf("the process exited with %v", n.process.ProcessState)
	}
	n.kill()
}

// runOperatorCommand runs a command on the store. damaged reports whether it exited with
// exitDamaged.
func (h *harness) runOperatorCommand(args ...string) (output []byte, damaged bool) {
	cmd := testutil.NewCommand(h.tb, h.nodes[0].binary, append(args, "--json", "--store", h.storeURL)...)
	output, err := cmd.Output()
	if exitError, exited := errors.AsType[*exec.ExitError](err); !exited {
		assertNoError(h.tb, err)
	} else if exitError.ExitCode() != exitDamaged {
		h.tb.Fatalf("later %s: %v: %s", args[0], err, exitError.Stderr)
	}
	return output, err != nil
}

// rescueStore replaces the store, and returns how many jobs were reported as lost or damaged.
func (h *harness) rescueStore() (reported int) {
	destination := filepath.Join(h.tb.TempDir(), "rescued")
	output, _ := h.runOperatorCommand("rescue", destination)
	var report struct{ Queues []struct{ Lost, Damaged int } }
	if err := json.Unmarshal(output, &report); err != nil {
		h.tb.Fatalf("later rescue printed no report: %v", err)
	}
	assertNoError(h.tb, os.RemoveAll(h.storeURL))
	assertNoError(h.tb, os.Rename(destination, h.storeURL))
	for _, q := range report.Queues {
		reported += q.Lost + q.Damaged
	}
	return reported
}

// allowLostJobs records the jobs of before that are no longer pending as dead, and returns
// their number.
func (h *harness) allowLostJobs(before []admin.Job) (lostCount int) {
	stillPending := map[string]bool{}
	h.withOperator(func(operator admin.Operator) {
		for _, j := range h.listJobs(operator, admin.StatePending) {
			stillPending[j.ID] = true
		}
	})
	for _, j := range before {
		if !stillPending[j.ID] {
			lostCount++
			h.history.AllowFinalState(h.history.FindJobName(j.ID), store.Dead)
			h.finalStates[j.ID] = store.Dead
		}
	}
	return lostCount
}
