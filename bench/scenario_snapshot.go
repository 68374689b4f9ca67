package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

var snapshotMeasure = measure{name: "snapshot", isScenario: true, supports: matchOnly(laterPostgresSystem), run: measureHeldSnapshot}

const (
	fullSnapshot    = 5 * time.Minute
	snapshotWindows = 15
	jobsPerSample   = 16 // jobs
)

// measureHeldSnapshot runs the e2e workload for one window, and then for snapshotWindows more
// while another connection holds a snapshot, which blocks vacuuming.
func measureHeldSnapshot(ctx context.Context, t trial) (result metricValues, err error) {
	reader, err := pgx.Connect(ctx, formatPostgresURL(t.Addr))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, reader.Close(ctx)) }()

	window := t.Load.Snapshot / snapshotWindows
	load := &steadyLoad{payloads: t.Load.Payloads}
	err = t.withQueue(ctx, queueConfig{}, func(q queue) error {
		if err := q.Start(ctx, load.handleJob); err != nil {
			return err
		}
		_, err := t.measureTime(func() error {
			return load.produceDuring(ctx, q, func() error {
				load.measureWindow(window / 10) // warms up
				before := load.measureWindow(window)
				if _, err := reader.Exec(ctx, `begin isolation level repeatable read; select 1`); err != nil {
					return err
				}
				result = metricValues{baselineRate: before[rate], baselineP50: before[p50], worstRate: timedOut}
				for range snapshotWindows {
					held := load.measureWindow(window)
					result[rate], result[p50] = held[rate], held[p50]
					result[worstRate], result[worstP50] = min(result[worstRate], held[rate]), max(result[worstP50], held[p50])
				}
				return reader.Ping(ctx) // verifies that the connection, and so the snapshot, still exists
			})
		})
		if err != nil {
			return err
		}
		return errors.Join(waitUntilDrained(ctx, q), load.checkDeliveries())
	})
	return result, err
}

// A steadyLoad pushes continuously from producerCount goroutines during a measurement.
type steadyLoad struct {
	payloads           payloads
	pushed, handled    atomic.Int64
	unhandledNumberSum atomic.Int64 // detects a lost job that a duplicate hides in the counts
	startTimes         sync.Map     // job number to time.Time, for the sampled jobs in flight

	mu        sync.Mutex
	latencies []float64
}

func (l *steadyLoad) produceDuring(ctx context.Context, q queue, work func() error) error {
	var stop atomic.Bool
	var group errgroup.Group
	for range producerCount {
		group.Go(func() error {
			for !stop.Load() {
				job := int(l.pushed.Add(1))
				l.unhandledNumberSum.Add(int64(job))
				if job%jobsPerSample == 0 {
					l.startTimes.Store(job, time.Now())
				}
				if err := q.Push(ctx, "", l.payloads.buildPayload(job)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := work()
	stop.Store(true)
	return errors.Join(err, group.Wait())
}

func (l *steadyLoad) handleJob(_ context.Context, payload []byte) error {
	job, intact := l.payloads.parseJobNumber(payload)
	if !intact {
		return nil // not counted, so checkDeliveries fails
	}
	l.handled.Add(1)
	l.unhandledNumberSum.Add(-int64(job))
	if job%jobsPerSample != 0 {
		return nil
	}
	if start, ok := l.startTimes.LoadAndDelete(job); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.latencies = append(l.latencies, time.Since(start.(time.Time)).Seconds())
	}
	return nil
}

// measureWindow returns the rate and the median latency of the jobs that are handled in the next window.
func (l *steadyLoad) measureWindow(window time.Duration) metricValues {
	startTime, before := time.Now(), l.handled.Load()
	time.Sleep(window)
	result := computeRate(int(l.handled.Load()-before), time.Since(startTime))

	l.mu.Lock()
	latencies := l.latencies
	l.latencies = nil
	l.mu.Unlock()
	if result[p50] = timedOut; len(latencies) > 0 {
		result[p50] = computeQuantile(latencies, 0.5)
	}
	return result
}

func (l *steadyLoad) checkDeliveries() error {
	if pushed, handled := l.pushed.Load(), l.handled.Load(); pushed != handled || l.unhandledNumberSum.Load() != 0 {
		return fmt.Errorf("the %d jobs that arrived intact are not the %d that were pushed", handled, pushed)
	}
	return nil
}
