package main

import (
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// A workload holds the size parameters that the flags set.
type workload struct {
	Payloads payloads
	Span     time.Duration // approximate duration of a rate measurement
	Backlog  int           // jobs or rows in the scenarios
	Outage   time.Duration
	Snapshot time.Duration // how long the snapshot is held
}

// A trial is one run of one measure on one system, in a process of its own.
type trial struct {
	Load     workload
	System   string
	Measure  string
	JobCount int    // for an auto-sized measure
	Dir      string // fresh and empty
	Addr     string // of a fresh server, if the system has one
	Binary   string // path of the later binary, if the trial needs it
	Profile  string // output file for a CPU profile; empty for none
}

// withQueue opens the trial's queue, calls use, and closes the queue.
func (t trial) withQueue(ctx context.Context, s queueConfig, use func(queue) error) error {
	s.dir, s.addr, s.binary = t.Dir, t.Addr, t.Binary
	q, err := findSystem(t.System).open(ctx, s)
	if err != nil {
		return err
	}
	return errors.Join(use(q), q.Close())
}

// measureTime returns the duration of work. It first syncs the disk and collects garbage, so that
// the trial's setup does not affect the result.
func (t trial) measureTime(work func() error) (duration time.Duration, err error) {
	if err := syncDisk(t.Dir); err != nil {
		return 0, err
	}
	runtime.GC()
	if t.Profile != "" {
		stop, startErr := startProfile(t.Profile)
		if startErr != nil {
			return 0, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	start := time.Now()
	err = work()
	return time.Since(start), err
}

func startProfile(path string) (stop func() error, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
