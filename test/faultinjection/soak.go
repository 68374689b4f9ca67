//go:build linux

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/later-queue/later/admin"
)

const (
	soakPeriods = 6
	soakCycle   = time.Minute // of which the receiver is down for half

	// Disk usage reaches a plateau only once receipts expire, which by default takes a day.
	soakReceiptRetention = 3 * soakCycle

	// maxGrowthRatio bounds the peaks of the last third of the run, relative to those of the
	// middle third.
	maxGrowthRatio = 1.15
)

// runSoakTrial runs one process through repeated outages, and checks that its resource
// usage stops growing.
func runSoakTrial(tb testing.TB, opts options) {
	opts.extraQueueConfig = fmt.Sprintf("keep_receipts = %q\n", soakReceiptRetention)
	h := startHarness(tb, opts, newDirectoryBackend(tb))
	period := opts.soakDuration / soakPeriods
	cycle := min(soakCycle, period)

	var peaks [soakPeriods]resourceUsage
	outages, start := 0, time.Now()
	for i := range peaks {
		peaks[i] = h.measurePeakUsage(func() {
			for range period / cycle {
				h.injectOutage(cycle / 2)
				h.waitForProgress()
				h.dropReceiverResponses()
				h.withOperator(func(operator admin.Operator) { h.recordFinalStates(operator, admin.StateDone) })
				outages++
				sleep(tb, time.Until(start.Add(time.Duration(outages)*cycle)))
			}
		})
		tb.Logf("peaks up to %v: %v", time.Since(start).Round(time.Second), peaks[i])
	}
	h.reportResult(fmt.Sprintf("%d outages", outages), h.drainAndCheck())

	if opts.soakDuration/3 < soakReceiptRetention {
		tb.Logf("growth is checked only in a run of %v or more", 3*soakReceiptRetention)
	} else if growing := findGrowingResources(peaks); len(growing) > 0 {
		tb.Errorf("these resources are still growing: %q", growing)
	}
}

func findGrowingResources(peaks [soakPeriods]resourceUsage) (names []string) {
	middle, last := peaks[2].max(peaks[3]), peaks[4].max(peaks[5])
	for i, g := range gauges {
		if last[i] > maxGrowthRatio*middle[i] {
			names = append(names, g.name)
		}
	}
	return names
}
