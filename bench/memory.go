package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// sampleMemoryDuring samples this process's memory while work runs.
func sampleMemoryDuring(work func() error) (metricValues, error) {
	debug.FreeOSMemory()
	peaks := metricValues{}
	finished := make(chan error, 1)
	go func() { finished <- work() }()
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	var sampleErr error
	observe := func() {
		var resident float64
		resident, sampleErr = readResidentBytes()
		peaks[peakResident] = max(peaks[peakResident], resident)
		peaks[peakHeap] = max(peaks[peakHeap], readHeapBytes())
	}
	for {
		select {
		case <-ticker.C:
			observe()
		case err := <-finished:
			observe()
			peaks[liveHeap] = readLiveHeapBytes()
			return peaks, errors.Join(err, sampleErr)
		}
	}
}

// readHeapBytes counts Go objects, live or not yet collected, without stopping the world.
func readHeapBytes() float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64())
}

func readLiveHeapBytes() float64 {
	runtime.GC()
	return readHeapBytes()
}

// readResidentBytes counts memory that no file backs. Unlike the heap, it includes
// what SQLite allocates for itself.
func readResidentBytes() (float64, error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var total, resident, shared int
	_, err = fmt.Sscan(string(statm), &total, &resident, &shared)
	return float64(resident-shared) * float64(os.Getpagesize()), err
}
