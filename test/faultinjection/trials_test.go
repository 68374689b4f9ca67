//go:build linux

package main

import (
	"path"
	"slices"
	"sync"
	"testing"
	"time"
)

// TestTrialsPassShortRun runs every trial with few faults. "make torture" is the long run.
func TestTrialsPassShortRun(t *testing.T) {
	opts := options{
		binary: buildBinary(t), seed: 1, pushRate: 300, isShortRun: true,
		soakDuration: 3 * time.Second, backlogSize: 20_000, measureDuration: time.Second,
	}
	// Trials mostly wait, so more run at once than t.Parallel would allow.
	var wg sync.WaitGroup
	for store := range listTrialGroups() {
		wg.Go(func() {
			selected, _ := selectTrials([]string{store})
			for _, trial := range selected {
				t.Run(trial.name, func(t *testing.T) { trial.run(t, opts) })
			}
		})
	}
	wg.Wait()
}

func listTrialGroups() map[string]bool {
	names := map[string]bool{}
	for _, trial := range trials {
		names[path.Dir(trial.name)] = true
	}
	return names
}

func TestFindGrowingResourcesIgnoresPlateau(t *testing.T) {
	var peaks [soakPeriods]resourceUsage
	for i := range peaks {
		peaks[i] = resourceUsage{heapMemory: 10, residentMemory: 40, goroutineCount: 70 + 10*float64(i), descriptorCount: 50, diskUsage: min(5*float64(i), 12)}
	}
	if actual := findGrowingResources(peaks); !slices.Equal(actual, []string{"goroutines"}) {
		t.Fatalf("got %q, expected only goroutines", actual)
	}
}
