//go:build linux

package main

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/test/history"
)

// options are the command's flags, and the settings that a trial adds to them.
type options struct {
	binary           string
	seed             uint64
	faultCount       int
	timeLimit        time.Duration
	pushRate         int
	soakDuration     time.Duration
	backlogSize      int
	measureDuration  time.Duration
	backlogDirectory string
	isShortRun       bool // few faults, and no assertions on timing

	noSync           bool
	extraQueueConfig string // more lines for the queue's table in the config file
}

// faultCounts is the number of faults of a trial, in the short run and in the long run.
type faultCounts struct{ short, long int }

func (opts options) selectFaultCount(n faultCounts) int {
	if opts.isShortRun {
		return n.short
	}
	return cmp.Or(opts.faultCount, n.long)
}

func (opts options) isPastTimeLimit(start time.Time) bool {
	return opts.timeLimit > 0 && time.Since(start) > opts.timeLimit
}

// computeProcessTimeout bounds the lifetime of one "later serve". In the long run
// a process can last for a whole trial, whose length depends on the flags.
func (opts options) computeProcessTimeout() time.Duration {
	if opts.isShortRun {
		return testutil.SubprocessTimeout
	}
	return 24*time.Hour + opts.soakDuration + opts.measureDuration + opts.timeLimit
}

type trial struct {
	name string
	run  func(testing.TB, options)
}

var trials = []trial{
	{"control/dropped-job", newControlTrial(history.Stored, deleteOneJob)},
	{"control/swapped-pair", newControlTrial(history.InOrder, swapTwoJobs)},
	{"control/no-fsync", newControlTrial(history.Stored, cutPowerWithoutSync)},

	{"sqlite/kill", newFaultTrial(newDirectoryBackend, faultCounts{10, 1000}, killFault)},
	{"sqlite/power-cut", newFaultTrial(newDiskImageBackend, faultCounts{3, 100}, powerCutFault)},
	{"sqlite/mixed", newFaultTrial(newSharedDirectoryBackend, faultCounts{4, 100}, killFault, freezeFault, outageFault, droppedResponseFault)},
	{"sqlite/full-disk", newFaultTrial(newDiskImageBackend, faultCounts{1, 20}, fullDiskFault)},
	{"sqlite/failed-sync", newFaultTrial(newDiskImageBackend, faultCounts{3, 20}, failedSyncFault)},
	{"sqlite/cut-off", newCorruptionTrial(faultCounts{2, 50}, truncateFile)},
	{"sqlite/flipped-bytes", newCorruptionTrial(faultCounts{2, 100}, flipBytes)},
	{"sqlite/soak", runSoakTrial},
	{"sqlite/backlog", runBacklogTrial},

	{"postgres/kill", newFaultTrial(newPostgresBackend, faultCounts{1, 100}, killFault)},
	{"postgres/mixed", newFaultTrial(newPostgresBackend, faultCounts{6, 60}, killFault, freezeFault, serverRestartFault, networkFault, outageFault, droppedResponseFault)},

	{"kafka/kill", newFaultTrial(newKafkaBackend, faultCounts{1, 100}, killFault)},
	{"kafka/mixed", newFaultTrial(newKafkaBackend, faultCounts{6, 60}, killFault, freezeFault, serverRestartFault, networkFault, outageFault, droppedResponseFault)},
}

// newFaultTrial returns a trial that injects faults into a store under load.
func newFaultTrial(newBackend func(testing.TB) backend, counts faultCounts, faults ...fault) func(testing.TB, options) {
	return func(tb testing.TB, opts options) {
		h := startHarness(tb, opts, newBackend(tb))
		description := h.injectFaults(opts.selectFaultCount(counts), opts, faults...)
		h.reportResult(fmt.Sprintf("seed %d: %s", opts.seed, description), h.drainAndCheck())
	}
}

// injectFaults injects faultCount faults in shuffled rounds, each while jobs are being
// delivered. It returns a summary of the counts.
func (h *harness) injectFaults(faultCount int, opts options, faults ...fault) string {
	counts, start := make([]int, len(faults)), time.Now()
	var round []int
	for range faultCount {
		if opts.isPastTimeLimit(start) {
			break
		}
		if len(round) == 0 {
			round = h.random.Perm(len(faults))
		}
		h.waitForProgress()
		sleep(h.tb, h.randomDuration(100*time.Millisecond))
		faults[round[0]].inject(h)
		counts[round[0]]++
		round = round[1:]
	}
	h.waitForProgress()

	var parts []string
	for i, f := range faults {
		parts = append(parts, fmt.Sprint(counts[i], " ", f.name))
	}
	return strings.Join(parts, ", ")
}
