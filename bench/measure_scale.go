package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
)

// A scaleComparison is one workload at two sizes, of which large is ten times small.
type scaleComparison struct {
	title        string
	small, large measure
}

var (
	smallBacklogMeasure, fullBacklogMeasure     = newBacklogScaleMeasure("scale-jobs-tenth", 10), newBacklogScaleMeasure("scale-jobs", 1)
	thousandKeysMeasure, tenThousandKeysMeasure = newKeyScaleMeasure(defaultKeyCount), newKeyScaleMeasure(10 * defaultKeyCount)
	oneQueueMeasure, tenQueuesMeasure           = newQueueScaleMeasure(1), newQueueScaleMeasure(10)
	hundredQueuesMeasure                        = newQueueScaleMeasure(100)

	scaleMeasures    = []measure{smallBacklogMeasure, fullBacklogMeasure, thousandKeysMeasure, tenThousandKeysMeasure, oneQueueMeasure, tenQueuesMeasure, hundredQueuesMeasure}
	scaleComparisons = []scaleComparison{
		{"a tenth of the backlog to all of it", smallBacklogMeasure, fullBacklogMeasure},
		{"1,000 keys to 10,000", thousandKeysMeasure, tenThousandKeysMeasure},
		{"1 queue to 10", oneQueueMeasure, tenQueuesMeasure},
		{"10 queues to 100", tenQueuesMeasure, hundredQueuesMeasure},
	}
)

// restrictToLaterStores makes m apply only to Later, in memory and on its durable stores.
func restrictToLaterStores(m measure) measure {
	m.extraFamilies = []family{inMemoryFamily}
	m.supports = func(s system) bool { return !s.isPeer && !isUnsynced(s) }
	return m
}

func newKeyScaleMeasure(keys int) measure {
	return restrictToLaterStores(measure{name: fmt.Sprint("scale-keys-", keys), autoSized: true, run: newEndToEndRun(queueConfig{}, keys)})
}

func newQueueScaleMeasure(queues int) measure {
	return restrictToLaterStores(measure{name: fmt.Sprint("scale-queues-", queues), autoSized: true, run: newEndToEndRun(queueConfig{queueCount: queues}, 0)})
}

// newBacklogScaleMeasure pushes 1/divisor of the backlog, one job per call, and then starts the handler.
func newBacklogScaleMeasure(name string, divisor int) measure {
	run := func(ctx context.Context, t trial) (metricValues, error) {
		var duration time.Duration
		jobs := max(min(t.Load.Backlog, maxJobCount)/divisor, 1)
		checker := newDeliveryChecker(t.Load.Payloads, jobs, 0)
		err := t.withQueue(ctx, queueConfig{}, func(q queue) (err error) {
			consumer := q.(*laterQueue).newSibling(queueName)
			duration, err = t.measureTime(func() error {
				if err := produceJobs(ctx, q, t.Load.Payloads, jobs, 0); err != nil {
					return err
				}
				if err := consumer.Start(ctx, checker.recordDelivery); err != nil {
					return err
				}
				return checker.waitForCompletion(ctx, consumer)
			})
			return err
		})
		return computeRate(jobs, duration), err
	}
	return restrictToLaterStores(measure{name: name, isScenario: true, run: run})
}

// A queueSet distributes pushes round-robin over several queues of one box.
type queueSet struct {
	*laterQueue // for the box
	queues      []*laterQueue
	pushCount   atomic.Int64
}

func newQueueSet(first *laterQueue, queues int) *queueSet {
	set := &queueSet{laterQueue: first}
	for i := range queues {
		set.queues = append(set.queues, first.newSibling(queueName+strconv.Itoa(i)))
	}
	return set
}

func (s *queueSet) Start(ctx context.Context, handle handler) error {
	for _, q := range s.queues {
		if err := q.Start(ctx, handle); err != nil {
			return err
		}
	}
	waitForIdleCPU(50 * time.Millisecond) // queues are claimed in the background, once
	return nil
}

func (s *queueSet) Push(ctx context.Context, key string, payload []byte) error {
	return s.queues[s.pushCount.Add(1)%int64(len(s.queues))].Push(ctx, key, payload)
}

func (s *queueSet) Pending(ctx context.Context) (total int, err error) {
	for _, q := range s.queues {
		pending, err := q.Pending(ctx)
		if err != nil {
			return 0, err
		}
		total += pending
	}
	return total, nil
}
