package main

import (
	"math"
	"slices"
	"time"
)

// A metric identifies one result of a run.
type metric int

const (
	elapsed metric = iota // seconds, like all durations below
	rate                  // jobs or rows per second
	p50
	p99
	baselineP50 // on the empty queue
	baselineP99
	baselineHeap // bytes, like all sizes below
	peakHeap
	liveHeap // after a garbage collection
	peakResident
	wastedRequests // requests
	firstSuccess
	lastSuccess
	ingestTime
	callP50
	transactionP50
	baselineRate
	worstRate // of any window
	worstP50
	busyRatio // seconds spent in statements per second
)

type metricValues map[metric]float64

// timedOut is the duration of a wait that exceeded measuredWaitTimeout.
var timedOut = math.Inf(1)

func computeRate(jobs int, duration time.Duration) metricValues {
	return metricValues{elapsed: duration.Seconds(), rate: float64(jobs) / duration.Seconds()}
}

// computeQuantile returns the q-quantile of samples, for 0 <= q < 1, rounding the rank up.
func computeQuantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

// computeMedians returns the median of each metric over runs.
func computeMedians(runs []metricValues) metricValues {
	medians := metricValues{}
	for f := range runs[0] {
		samples := make([]float64, len(runs))
		for i, run := range runs {
			samples[i] = run[f]
		}
		medians[f] = computeQuantile(samples, 0.5)
		if len(samples)%2 == 0 {
			slices.Sort(samples)
			medians[f] = (medians[f] + samples[len(samples)/2-1]) / 2
		}
	}
	return medians
}

// sampleDurations calls step repeatedly for about span, and returns the duration of each call in seconds.
func sampleDurations(span time.Duration, step func(i int) error) ([]float64, error) {
	var samples []float64
	for startTime := time.Now(); len(samples) == 0 || time.Since(startTime) < span; {
		start := time.Now()
		if err := step(len(samples)); err != nil {
			return nil, err
		}
		samples = append(samples, time.Since(start).Seconds())
	}
	return samples, nil
}
