package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

var (
	pushMeasure = measure{
		name: "push", title: "One push, p50", run: measurePushLatency,
		extraFamilies: []family{httpFamily, kafkaFamily}, supports: matchAllExcept(reverseProxySystem),
	}
	idleMeasure = measure{
		name: "idle", title: "Idle, p50", run: measureIdleLatency,
		extraFamilies: []family{inMemoryFamily, httpFamily, kafkaFamily}, supports: matchAllExcept(bareHTTPSystem),
	}
)

func measurePushLatency(ctx context.Context, t trial) (metricValues, error) {
	var samples []float64
	err := t.withQueue(ctx, queueConfig{}, func(q queue) error {
		_, err := t.measureTime(func() (err error) {
			// A median of thousands of samples needs less time than a rate.
			samples, err = sampleDurations(t.Load.Span/4, func(job int) error {
				return q.Push(ctx, "", t.Load.Payloads.buildPayload(job))
			})
			return err
		})
		if err != nil {
			return err
		}
		return waitForPendingCount(ctx, q, len(samples))
	})
	if err != nil {
		return nil, err
	}
	return metricValues{p50: computeQuantile(samples, 0.5)}, nil
}

func measureIdleLatency(ctx context.Context, t trial) (metricValues, error) {
	var samples []float64
	probe := newLatencyProbe(t.Load.Payloads)
	err := t.withQueue(ctx, queueConfig{}, func(q queue) error {
		if err := q.Start(ctx, probe.handleJob); err != nil {
			return err
		}
		_, err := t.measureTime(func() (err error) {
			samples, err = probe.measureSeries(t.Load.Span/2, func(_ int, payload []byte) error {
				return q.Push(ctx, "", payload)
			})
			return err
		})
		if err != nil {
			return err
		}
		return waitUntilDrained(ctx, q)
	})
	if err != nil {
		return nil, err
	}
	return metricValues{p50: computeQuantile(samples, 0.5)}, nil
}

// minProbeInterval is the minimum time between a job's delivery and the next push. Random jitter
// of up to the same length keeps pushes from synchronizing with a polling interval.
const minProbeInterval = 3 * time.Millisecond

// A latencyProbe measures the latency from push to handler, with one job in flight.
type latencyProbe struct {
	payloads payloads
	nextJob  int
	arrivals chan arrival
}

type arrival struct {
	at     time.Time
	job    int
	intact bool
}

type pushFunc func(job int, payload []byte) error

func newLatencyProbe(p payloads) *latencyProbe {
	return &latencyProbe{payloads: p, arrivals: make(chan arrival, 1)}
}

// handleJob is the queue's handler.
func (p *latencyProbe) handleJob(_ context.Context, payload []byte) error {
	a := arrival{at: time.Now()}
	a.job, a.intact = p.payloads.parseJobNumber(payload)
	p.arrivals <- a
	return nil
}

// measureOnce returns the time from the start of a push to the start of its handler.
func (p *latencyProbe) measureOnce(timeout time.Duration, push pushFunc) (time.Duration, error) {
	job, payload := p.nextJob, p.payloads.buildPayload(p.nextJob)
	p.nextJob++
	start := time.Now()
	if err := push(job, payload); err != nil {
		return 0, err
	}
	select {
	case a := <-p.arrivals:
		if a.job != job || !a.intact {
			return 0, fmt.Errorf("job %d was pushed, but a repeated or damaged one arrived", job)
		}
		return a.at.Sub(start), nil
	case <-time.After(timeout):
		return 0, fmt.Errorf("job %d did not reach its handler within %v", job, timeout)
	}
}

// measureSeries calls measureOnce repeatedly for about span, and returns each latency in seconds.
func (p *latencyProbe) measureSeries(span time.Duration, push pushFunc) ([]float64, error) {
	var samples []float64
	for startTime := time.Now(); len(samples) == 0 || time.Since(startTime) < span; {
		time.Sleep(minProbeInterval + rand.N(minProbeInterval))
		latency, err := p.measureOnce(stallTimeout, push)
		if err != nil {
			return nil, err
		}
		samples = append(samples, latency.Seconds())
	}
	return samples, nil
}
