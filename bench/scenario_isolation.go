package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/later-queue/later"
)

var isolationMeasures = []measure{
	blockedBacklog{
		options: func(int) []later.PushOption { return []later.PushOption{later.Key(formatKey(0))} },
		failure: errReceiverDown,
	}.newMeasure("isolation-key", "behind one failing key"),
	blockedBacklog{
		options: func(job int) []later.PushOption {
			return []later.PushOption{later.Key(formatKey(job)), later.Target("down")}
		},
		failure: later.Unavailable(errReceiverDown),
	}.newMeasure("isolation-target", "a key each, on another target that is down"),
	blockedBacklog{
		options: func(job int) []later.PushOption { return []later.PushOption{later.Key(formatKey(job))} },
		failure: errReceiverDown,
	}.newMeasure("isolation-errors", "a key each, failing on the same target"),
	blockedBacklog{
		options: func(job int) []later.PushOption {
			return []later.PushOption{later.Key(formatKey(job)), later.After(time.Hour)}
		},
		// failure is nil: a delayed job that ran would complete, and fail the check of the pending count.
	}.newMeasure("isolation-delayed", "delayed"),
}

const (
	healthyPrefix = "healthy-"
	markerTimeout = 2 * time.Minute
)

// A blockedBacklog is a backlog that cannot complete, and must not slow the healthy keys in its queue.
type blockedBacklog struct {
	options func(job int) []later.PushOption
	failure error // the handler's result for the backlog's jobs
}

func (b blockedBacklog) newMeasure(name, title string) measure {
	return measure{name: name, title: title, isScenario: true, supports: matchOnly(laterSystem), run: b.measureIsolation}
}

func (b blockedBacklog) measureIsolation(ctx context.Context, t trial) (result metricValues, err error) {
	probe := newLatencyProbe(t.Load.Payloads)
	err = t.withLargeQueue(func(q *laterQueue) error {
		err := q.Start(ctx, func(ctx context.Context, payload []byte) error {
			if strings.HasPrefix(later.JobFrom(ctx).Key, healthyPrefix) {
				return probe.handleJob(ctx, payload)
			}
			return b.failure
		})
		if err != nil {
			return err
		}
		pushHealthy := func(job int, payload []byte) error {
			return q.Push(ctx, healthyPrefix+formatKey(job), payload)
		}
		// Memory is sampled for the baseline too, so that both latencies include the cost of sampling.
		var baselineSamples, backlogSamples []float64
		baseline, err := t.measureTimeAndMemory(func() (err error) {
			baselineSamples, err = probe.measureSeries(t.Load.Span, pushHealthy)
			return err
		})
		if err != nil {
			return err
		}

		ingestSeconds := timedOut
		result, err = t.measureTimeAndMemory(func() (err error) {
			if err := t.pushBacklog(ctx, q, b.options); err != nil {
				return err
			}
			if ingestSeconds, err = waitForIngest(t, probe, pushHealthy); err != nil {
				return err
			}
			if backlogSamples, err = probe.measureSeries(t.Load.Span, pushHealthy); err != nil {
				return err
			}
			return waitForPendingCount(ctx, q, t.Load.Backlog)
		})
		if err != nil {
			return err
		}
		result[baselineP50], result[baselineP99] = computeQuantile(baselineSamples, 0.5), computeQuantile(baselineSamples, 0.99)
		result[p50], result[p99] = computeQuantile(backlogSamples, 0.5), computeQuantile(backlogSamples, 0.99)
		result[baselineHeap], result[ingestTime] = baseline[peakHeap], ingestSeconds
		return nil
	})
	return result, err
}

// waitForIngest waits until the queue has ingested the backlog: a healthy job pushed after it has
// run, and the process has become idle. It returns the duration in seconds, or timedOut.
func waitForIngest(t trial, probe *latencyProbe, pushHealthy pushFunc) (float64, error) {
	start := time.Now()
	if _, err := probe.measureOnce(markerTimeout, pushHealthy); err != nil {
		return 0, fmt.Errorf("pushing a healthy job behind the backlog: %w", err)
	}
	window := t.Load.Span / 3
	if !waitForIdleCPU(window) {
		return timedOut, nil
	}
	duration := time.Since(start) - window
	return duration.Seconds(), syncDisk(t.Dir)
}
