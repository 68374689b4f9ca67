package simulation_test

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/later-queue/later/test/simulation"
)

var (
	firstSeed = flag.Uint64("from", 0, "the first seed")
	seedCount = flag.Uint64("seeds", 300, "the number of seeds to run; with 1, the trace is printed")
)

// forEachSeed calls run in a subtest for each of count seeds, on GOMAXPROCS goroutines. It stops
// after maxFailureCount subtests have failed.
func forEachSeed(t *testing.T, count uint64, run func(t *testing.T, seed uint64)) {
	const maxFailureCount = 10
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the live heap is a few megabytes
	var (
		workers                    sync.WaitGroup
		startedCount, failureCount atomic.Uint64
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := startedCount.Add(1); n <= count && failureCount.Load() < maxFailureCount; n = startedCount.Add(1) {
				seed := *firstSeed + n - 1
				if !t.Run(fmt.Sprint(seed), func(t *testing.T) { run(t, seed) }) { // so that -v names the seed of a panic
					failureCount.Add(1)
				}
			}
		})
	}
	workers.Wait()
}

func TestPromisesHoldForEverySeed(t *testing.T) {
	var mu sync.Mutex
	runCount, accepted, events := 0, 0, map[string]int{}
	forEachSeed(t, *seedCount, func(t *testing.T, seed uint64) {
		result := simulation.Run(t, seed)
		if *seedCount == 1 {
			fmt.Print(result.Trace)
		}
		if result.Err != nil {
			t.Errorf("%v\nTo replay it: go -C test test ./simulation -run Promises -v -from %d -seeds 1", result.Err, seed)
		}
		mu.Lock()
		defer mu.Unlock()
		runCount, accepted = runCount+1, accepted+result.Accepted
		for _, e := range result.Trace {
			events[e.Kind]++
		}
	})
	fmt.Printf("%d histories, %d jobs accepted, events: %v\n", runCount, accepted, events)

	for _, kind := range []string{
		"crash", "restart", "reload", "lost lease", "revocation", "clock jump", "outage", "store outage", "hang", "poison", "held",
		"commit failed", "commit unanswered", "append unanswered", "skip", "retry", "replayed", "pause",
		"handover", "report", "report failed", "refused", "panic", "timeout", "liveness",
	} {
		if events[kind] == 0 && runCount >= 200 {
			t.Errorf("no run had an event of kind %q", kind)
		}
	}
}

func TestRunIsDeterministic(t *testing.T) {
	forEachSeed(t, *seedCount/3, func(t *testing.T, seed uint64) {
		first := strings.Split(simulation.Run(t, seed).Trace.String(), "\n")
		second := strings.Split(simulation.Run(t, seed).Trace.String(), "\n")
		for i := range first {
			if first[i] != second[i] {
				t.Errorf("seed %d, after\n%s\nthe first run continued with\n%s\nand the second with\n%s",
					seed, strings.Join(first[max(0, i-8):i], "\n"), first[i], second[i])
				break
			}
		}
	})
}
