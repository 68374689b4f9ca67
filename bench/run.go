package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"
)

// Bounds on the size of an auto-sized run. They keep a backlog within Later's default capacity.
const (
	initialJobCount = 8 * producerCount
	initialBytes    = 16 << 20
	maxJobCount     = 1_000_000
	maxBacklogBytes = 512 << 20
)

type cellID struct{ system, measure string }

// A cell holds the runs of one measure on one system.
type cell struct {
	jobCount int // of an auto-sized run; 0 until calibrated
	runs     []metricValues
	err      error
}

type results map[cellID]*cell

// collectResults performs all runs. A failed run affects only its own cell.
func collectResults(ctx context.Context, c config, progress io.Writer) (results, error) {
	all := results{}
	var failures []error
	for _, m := range c.measures {
		runs := c.runs
		if m.isScenario {
			runs = c.scenarioRuns
		}
		// Interleave the systems, so that a period of machine noise affects them equally.
		for run := range runs {
			for _, s := range c.systems {
				if !m.appliesTo(s) {
					continue
				}
				id := cellID{s.name, m.name}
				if run == 0 {
					all[id] = &cell{}
				}
				cell := all[id]
				if cell.err != nil {
					continue
				}
				start := time.Now()
				if cell.err = cell.addRun(ctx, c, s, m); cell.err != nil {
					failures = append(failures, fmt.Errorf("%s on %s: %w", m.name, s.name, cell.err))
				}
				if ctx.Err() != nil {
					return nil, context.Cause(ctx)
				}
				_, _ = fmt.Fprintf(progress, "%-18s %-18s run %d/%d %6.1f s  %s\n",
					m.name, s.name, run+1, runs, time.Since(start).Seconds(), cell.describeLastRun())
			}
		}
	}
	if len(all) == 0 {
		return nil, errors.New("none of these measures applies to these systems")
	}
	return all, errors.Join(failures...)
}

// addRun performs one run. The first run of an auto-sized measure starts small, and is repeated
// with more jobs until it lasts about the span.
func (cell *cell) addRun(ctx context.Context, c config, s system, m measure) error {
	t := trial{Load: c.load, System: s.name, Measure: m.name, JobCount: cell.jobCount, Binary: c.binary}
	if c.profileDir != "" && !s.isPeer && !isOverHTTP(s) {
		t.Profile = filepath.Join(c.profileDir, s.name+"-"+m.name+".prof")
	}
	size := c.load.Payloads.meanSize()
	jobLimit := min(maxJobCount, max(maxBacklogBytes/size, 1))
	calibrating := m.autoSized && cell.jobCount == 0
	if calibrating {
		t.JobCount = min(initialJobCount, max(initialBytes/size, 1))
	}
	for {
		result, err := runIsolatedTrial(ctx, t, c.dir)
		if err != nil {
			return err
		}
		spanFraction := result[elapsed] / c.load.Span.Seconds()
		if !calibrating || spanFraction >= 2.0/3 || t.JobCount == jobLimit {
			cell.jobCount, cell.runs = t.JobCount, append(cell.runs, result)
			return nil
		}
		t.JobCount = min(int(float64(t.JobCount)/spanFraction), jobLimit)
	}
}

func (cell *cell) describeLastRun() string {
	if cell.err != nil {
		return failedLabel
	}
	last := cell.runs[len(cell.runs)-1]
	if perSecond, ok := last[rate]; ok && last[elapsed] > 0 {
		return fmt.Sprintf("%s/s over %s", formatCount(perSecond), formatTime(last[elapsed]))
	}
	if latency, ok := last[p50]; ok {
		return formatTime(latency)
	}
	return ""
}

// lookUpMedian returns the median of metric f over a cell's runs. ok is false if the cell did not
// run or failed.
func (r results) lookUpMedian(s system, m measure, f metric) (value float64, ok bool) {
	cell := r[cellID{s.name, m.name}]
	if cell == nil || cell.err != nil {
		return 0, false
	}
	value, ok = computeMedians(cell.runs)[f]
	return value, ok
}
