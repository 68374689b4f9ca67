package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/later-queue/later"
)

var memoryMeasure = measure{name: "memory", isScenario: true, supports: matchOnly(laterSystem), run: measureBacklogMemory}

func computeStoredJobCount(l workload) int { return 2 * l.Backlog }

// measureBacklogMemory measures the memory that Later uses to reopen a large backlog whose receiver is down.
func measureBacklogMemory(ctx context.Context, t trial) (result metricValues, err error) {
	jobs := computeStoredJobCount(t.Load)
	err = t.withLargeQueue(func(q *laterQueue) error { return fillBacklog(ctx, q, t.Load.Payloads, jobs) })
	if err != nil {
		return nil, err
	}
	attempted := make(chan struct{})
	signalAttempted := sync.OnceFunc(func() { close(attempted) })
	err = t.withLargeQueue(func(q *laterQueue) (err error) {
		result, err = t.measureTimeAndMemory(func() error {
			err := q.Start(ctx, func(context.Context, []byte) error {
				signalAttempted()
				return later.Unavailable(errReceiverDown)
			})
			if err != nil {
				return err
			}
			if !waitForEvent(stallTimeout, attempted) {
				return errors.New("no stored job reached the handler")
			}
			// Long enough for several probes, and for any reading of the backlog to end.
			time.Sleep(t.Load.Span)
			waitForIdleCPU(t.Load.Span)
			return waitForPendingCount(ctx, q, jobs)
		})
		return err
	})
	return result, err
}
