//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

const megabyte = 1e6

// The resourceCount that a process uses. SQLite's memory is residentMemory, and not in the heapMemory.
const (
	heapMemory = iota
	residentMemory
	goroutineCount
	descriptorCount
	diskUsage
	resourceCount
)

var gauges = [resourceCount]struct {
	name, metric string
	unit         float64
}{
	heapMemory:      {"heap MB", "go_memstats_heap_inuse_bytes", megabyte},
	residentMemory:  {"resident MB", "process_resident_memory_bytes", megabyte},
	goroutineCount:  {"goroutines", "go_goroutines", 1},
	descriptorCount: {"descriptors", "process_open_fds", 1},
	diskUsage:       {"disk MB", "", megabyte},
}

// A resourceUsage has a value for each resource, in the unit of its gauge.
type resourceUsage [resourceCount]float64

func (u resourceUsage) String() string {
	var parts []string
	for i, g := range gauges {
		parts = append(parts, fmt.Sprintf("%s %.4g", g.name, u[i]))
	}
	return strings.Join(parts, ", ")
}

func (u resourceUsage) max(other resourceUsage) resourceUsage {
	for i := range u {
		u[i] = max(u[i], other[i])
	}
	return u
}

// measurePeakUsage returns the peak resource usage of the first process while work runs.
func (h *harness) measurePeakUsage(work func()) (peak resourceUsage) {
	url, done := *h.nodes[0].url.Load(), make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(done)
	wg.Go(func() {
		for {
			peak = peak.max(readResourceUsage(h.tb, url, h.storeURL))
			select {
			case <-time.After(500 * time.Millisecond):
			case <-done:
				return
			}
		}
	})
	work()
	return
}

func readResourceUsage(tb testing.TB, url, dir string) (f resourceUsage) {
	response, err := (&http.Client{Timeout: testutil.WaitTimeout}).Get(url + "/metrics")
	if err != nil {
		tb.Error(err)
		return f
	}
	defer func() { _ = response.Body.Close() }()
	values := map[string]float64{"": float64(measureDirectorySize(dir))}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if metric, value, ok := strings.Cut(lines.Text(), " "); ok {
			values[metric], _ = strconv.ParseFloat(value, 64)
		}
	}
	for i, g := range gauges {
		if f[i] = values[g.metric] / g.unit; f[i] == 0 {
			tb.Errorf("the gauge %q is zero or missing", g.name)
		}
	}
	return f
}

func measureDirectorySize(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil { // nil if the file was removed during the walk
			size += info.Size()
		}
		return nil
	})
	return size
}
