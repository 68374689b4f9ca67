package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/later-queue/later"
)

// The sizes that the targets are stated for.
const (
	fullBacklog = 1_000_000
	fullOutage  = 8 * time.Second
)

// measuredWaitTimeout bounds the waits whose duration is itself a metric: for the recovery from an
// outage, and for the process to become idle.
const measuredWaitTimeout = 20 * time.Second

var errReceiverDown = errors.New("the receiver is down")

// withLargeQueue is withQueue for the scenarios that only Later runs. It raises the capacity to
// fit their backlogs, and shortens the grace period because their jobs never complete.
func (t trial) withLargeQueue(use func(*laterQueue) error) error {
	box, err := later.Open(t.Dir, later.Grace(100*time.Millisecond))
	if err != nil {
		return err
	}
	q := &laterQueue{box: box, name: queueName, options: []later.QueueOption{
		later.Capacity(2*t.Load.Backlog + fullBacklog), later.CapacityBytes(1 << 40),
	}}
	return errors.Join(use(q), q.Close())
}

// pushBacklog pushes the workload's backlog, with options(job) for each job.
func (t trial) pushBacklog(ctx context.Context, q *laterQueue, options func(job int) []later.PushOption) error {
	return t.Load.Payloads.forEachBatch(t.Load.Backlog, func(from, to int) error {
		items := make([]later.Item[[]byte], to-from)
		for i := range items {
			items[i] = later.Item[[]byte]{Value: t.Load.Payloads.buildPayload(from + i), Options: options(from + i)}
		}
		_, err := q.ensureDeclared().PushEach(ctx, items)
		return err
	})
}

// waitForIdleCPU reports whether, within measuredWaitTimeout, this process uses less than 10% of a
// core for one window.
func waitForIdleCPU(window time.Duration) bool {
	for startTime := time.Now(); time.Since(startTime) < measuredWaitTimeout; {
		before := readCPUTime()
		time.Sleep(window)
		if readCPUTime()-before < window/10 {
			return true
		}
	}
	return false
}

func readCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measureTimeAndMemory is like measureTime, and also samples the process's memory.
func (t trial) measureTimeAndMemory(work func() error) (metricValues, error) {
	var duration time.Duration
	result, err := sampleMemoryDuring(func() (err error) {
		duration, err = t.measureTime(work)
		return err
	})
	result[elapsed] = duration.Seconds()
	return result, err
}
