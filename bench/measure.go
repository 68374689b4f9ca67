package main

import (
	"context"
	"slices"
)

// A measure is one benchmark, which runs on each system that it applies to.
type measure struct {
	name          string
	title         string
	run           func(context.Context, trial) (metricValues, error)
	extraFamilies []family          // the families that it applies to in addition to persistentFamily
	supports      func(system) bool // nil for every system of those families
	autoSized     bool              // needs trial.JobCount, which is calibrated so that a run lasts about the span
	isScenario    bool              // long and of a fixed size; repeated -scenario-runs times instead of -runs
}

func (m measure) coversFamily(f family) bool {
	return f == persistentFamily || slices.Contains(m.extraFamilies, f)
}

func (m measure) appliesTo(s system) bool {
	return m.coversFamily(s.family) && (m.supports == nil || m.supports(s))
}

// primaryMetric returns the metric that the speed tables show for m, and its formatter.
func (m measure) primaryMetric() (metric, formatter) {
	if m.autoSized {
		return rate, formatCount
	}
	return p50, formatTime
}

// matchAllExcept returns a predicate that matches every system except excluded.
func matchAllExcept(excluded system) func(system) bool {
	return func(s system) bool { return s.name != excluded.name }
}

// matchOnly returns a predicate that matches the selected systems.
func matchOnly(selected ...system) func(system) bool {
	return func(s system) bool {
		return slices.ContainsFunc(selected, func(c system) bool { return c.name == s.name })
	}
}

// speedMeasures are the columns of the main tables.
var speedMeasures = []measure{
	pushMeasure, pushesMeasure, drainMeasure, endToEndMeasure, idleMeasure, keyedMeasure, slowMeasure, orderedMeasure,
}

var measures = slices.Concat(
	speedMeasures, scaleMeasures, []measure{memoryMeasure}, outageMeasures, isolationMeasures, []measure{backfillMeasure},
	[]measure{txMeasure, snapshotMeasure}, fleetMeasures,
)

// findMeasure panics if name is unknown; parseFlags has validated it.
func findMeasure(name string) measure {
	return measures[slices.IndexFunc(measures, func(m measure) bool { return m.name == name })]
}
