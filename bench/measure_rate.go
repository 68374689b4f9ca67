package main

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	producerCount   = 64
	defaultKeyCount = 1000
)

var (
	pushesMeasure = measure{
		name: "pushes", title: "Pushes/s, 64 producers", autoSized: true, run: measurePushRate,
		extraFamilies: []family{httpFamily, kafkaFamily}, supports: matchAllExcept(reverseProxySystem),
	}
	drainMeasure    = measure{name: "drain", title: "Drain/s", autoSized: true, run: newDrainRun(false)}
	orderedMeasure  = measure{name: "ordered", title: "One ordered queue, drain/s", autoSized: true, run: newDrainRun(true)}
	endToEndMeasure = measure{
		name: "e2e", title: "End to end/s", autoSized: true, run: newEndToEndRun(queueConfig{}, 0),
		extraFamilies: []family{inMemoryFamily, httpFamily, kafkaFamily}, supports: matchAllExcept(bareHTTPSystem),
	}
	keyedMeasure = measure{
		name: "keyed", title: "End to end/s, 1,000 keys", autoSized: true, run: newEndToEndRun(queueConfig{}, defaultKeyCount),
		extraFamilies: []family{inMemoryFamily, httpFamily, kafkaFamily}, supports: func(s system) bool { return s.keyed },
	}
	slowMeasure = measure{
		name: "slow", title: "The same, 5 ms handler", autoSized: true, run: newEndToEndRun(queueConfig{handlerDuration: 5 * time.Millisecond}, defaultKeyCount),
		extraFamilies: []family{kafkaFamily}, supports: isOnKafka,
	}
)

func measurePushRate(ctx context.Context, t trial) (metricValues, error) {
	var duration time.Duration
	err := t.withQueue(ctx, queueConfig{}, func(q queue) (err error) {
		if duration, err = t.measureTime(func() error { return produceJobs(ctx, q, t.Load.Payloads, t.JobCount, 0) }); err != nil {
			return err
		}
		return waitForPendingCount(ctx, q, t.JobCount)
	})
	return computeRate(t.JobCount, duration), err
}

func newEndToEndRun(s queueConfig, keys int) func(context.Context, trial) (metricValues, error) {
	return func(ctx context.Context, t trial) (metricValues, error) {
		var duration time.Duration
		checker := newDeliveryChecker(t.Load.Payloads, t.JobCount, keys)
		err := t.withQueue(ctx, s, func(q queue) (err error) {
			if err := q.Start(ctx, delayHandler(s.handlerDuration, checker.recordDelivery)); err != nil {
				return err
			}
			duration, err = t.measureTime(func() error {
				if err := produceJobs(ctx, q, t.Load.Payloads, t.JobCount, keys); err != nil {
					return err
				}
				return checker.waitForCompletion(ctx, q)
			})
			return err
		})
		return computeRate(t.JobCount, duration), err
	}
}

// delayHandler returns a handler that sleeps for delay before it calls handle, to simulate a remote call.
func delayHandler(delay time.Duration, handle handler) handler {
	if delay == 0 {
		return handle
	}
	return func(ctx context.Context, payload []byte) error {
		time.Sleep(delay)
		return handle(ctx, payload)
	}
}

func newDrainRun(ordered bool) func(context.Context, trial) (metricValues, error) {
	keys := 0
	if ordered {
		keys = 1
	}
	return func(ctx context.Context, t trial) (metricValues, error) {
		err := t.withQueue(ctx, queueConfig{ordered: ordered, fillOnly: true}, func(q queue) error {
			return fillBacklog(ctx, q, t.Load.Payloads, t.JobCount)
		})
		if err != nil {
			return nil, err
		}
		var duration time.Duration
		checker := newDeliveryChecker(t.Load.Payloads, t.JobCount, keys)
		err = t.withQueue(ctx, queueConfig{ordered: ordered}, func(q queue) (err error) {
			duration, err = t.measureTime(func() error {
				if err := q.Start(ctx, checker.recordDelivery); err != nil {
					return err
				}
				return checker.waitForCompletion(ctx, q)
			})
			return err
		})
		return computeRate(t.JobCount, duration), err
	}
}

// fillBacklog stores a backlog, in order.
func fillBacklog(ctx context.Context, q queue, p payloads, jobs int) error {
	return p.forEachBatch(jobs, func(from, to int) error {
		batch := make([][]byte, to-from)
		for i := range batch {
			batch[i] = p.buildPayload(from + i)
		}
		return q.PushBatch(ctx, batch)
	})
}

// produceJobs pushes jobs from producerCount goroutines, one job per call. Job i has key i%keys,
// or no key if keys is 0. Each key has one producer, which defines its order.
func produceJobs(ctx context.Context, q queue, p payloads, jobs, keys int) error {
	jobKeys := make([]string, producerCount)
	if keys > 0 {
		jobKeys = make([]string, keys)
		for i := range jobKeys {
			jobKeys[i] = formatKey(i)
		}
	}
	var group errgroup.Group
	for producer := range producerCount {
		group.Go(func() error {
			for round := 0; round < jobs; round += len(jobKeys) {
				for keyIndex := producer; keyIndex < min(len(jobKeys), jobs-round); keyIndex += producerCount {
					if err := q.Push(ctx, jobKeys[keyIndex], p.buildPayload(round+keyIndex)); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func formatKey(i int) string { return "key-" + strconv.Itoa(i) }
