package main

import (
	"fmt"
	"slices"
)

const (
	heapLimit          = 100e6 // bytes
	wastedRequestLimit = 120   // requests
	recoveryTimeLimit  = 1.5   // seconds

	snapshotLatencyLimit = 0.010 // seconds
)

// An operand is the numerator or the denominator of a target's ratio.
type operand struct {
	value  float64
	source string // the system or limit that the value comes from; shown for a baseline
	state  operandState
}

type operandState int

const (
	measured operandState = iota
	notRun
	runFailed
)

// A threshold states the intended range of a target's ratio.
type threshold string

func newMinThreshold(ratio float64) threshold { return threshold(fmt.Sprintf("at least %gx", ratio)) }

func newMaxThreshold(ratio float64) threshold { return threshold(fmt.Sprintf("at most %gx", ratio)) }

const belowOne threshold = "under 1x"

// A target is the ratio of one of Later's metrics to a baseline, with its threshold.
type target struct {
	title           string
	later, baseline operand
	format          formatter
	threshold       threshold
}

func newLimitOperand(value float64) operand { return operand{value: value, source: "limit"} }

func (r report) renderTargetTables() string {
	title := "Targets"
	if r.load.Backlog != fullBacklog || r.load.Outage != fullOutage {
		title += " (stated for the default -backlog and -outage, which this run changed)"
	}
	return renderTargetTable(title, slices.Concat(r.speedTargets(), r.scenarioTargets())) +
		renderTargetTable("Targets on PostgreSQL", r.postgresTargets()) +
		renderTargetTable("Targets on Kafka", r.kafkaTargets()) +
		renderTargetTable("Further speed targets", r.additionalSpeedTargets()) +
		renderTargetTable("Ten times the load: time for each job", r.scaleTargets())
}

func (r report) speedTargets() []target {
	bestEndToEnd := r.findBestDurablePeer(endToEndMeasure)
	return []target{
		{"End to end", r.readLaterOperand(endToEndMeasure, rate), bestEndToEnd, formatCount, newMinThreshold(10)},
		{"End to end with keys, against no order", r.readLaterOperand(keyedMeasure, rate), bestEndToEnd, formatCount, newMinThreshold(10)},
		{"One push", r.readLaterOperand(pushMeasure, p50), r.findBestDurablePeer(pushMeasure), formatTime, belowOne},
		{"Idle latency", r.readLaterOperand(idleMeasure, p50), r.findBestDurablePeer(idleMeasure), formatTime, belowOne},
	}
}

func (r report) scenarioTargets() []target {
	heap := func(title string, m measure) target {
		return target{title + ": peak heap", r.readLaterOperand(m, peakHeap), newLimitOperand(heapLimit), formatBytes, belowOne}
	}
	targets := []target{heap("Memory", memoryMeasure)}
	for _, m := range outageMeasures {
		title := "Outage, " + m.title
		targets = append(targets,
			target{title + ": requests wasted", r.readLaterOperand(m, wastedRequests), newLimitOperand(wastedRequestLimit), formatCount, newMaxThreshold(1)},
			target{title + ": first success", r.readLaterOperand(m, firstSuccess), newLimitOperand(recoveryTimeLimit), formatWait, newMaxThreshold(1)})
	}
	for _, m := range isolationMeasures {
		title := "Isolation, " + m.title
		targets = append(targets,
			target{title + ": idle p50", r.readLaterOperand(m, p50), r.readLaterOperand(m, baselineP50).withSource("empty queue"), formatTime, newMaxThreshold(2)},
			heap(title, m))
	}
	ownRate := r.readLaterOperand(endToEndMeasure, rate).withSource("end to end")
	return append(targets,
		target{"Backfill: rows/s", r.readLaterOperand(backfillMeasure, rate), ownRate, formatCount, newMinThreshold(2)},
		heap("Backfill", backfillMeasure))
}

func (r report) postgresTargets() []target {
	compareWithRiver := func(title string, m measure, f metric, format formatter, b threshold) target {
		return target{title, r.readOperand(laterPostgresSystem, m, f), r.readOperand(riverSystem, m, f).withSource(riverSystem.name), format, b}
	}
	held := func(f metric) operand { return r.readOperand(laterPostgresSystem, snapshotMeasure, f) }
	snapshot := fmt.Sprintf("Snapshot held for %v, worst window: ", r.load.Snapshot)
	return []target{
		compareWithRiver("End to end", endToEndMeasure, rate, formatCount, newMinThreshold(10)),
		compareWithRiver("Drain", drainMeasure, rate, formatCount, newMinThreshold(2)),
		compareWithRiver("Idle latency", idleMeasure, p50, formatTime, belowOne),
		{snapshot + "jobs/s", held(worstRate), held(baselineRate).withSource("before"), formatCount, newMinThreshold(0.8)},
		{snapshot + "p50", held(worstP50), newLimitOperand(snapshotLatencyLimit), formatWait, belowOne},
	}
}

func (r report) kafkaTargets() []target {
	compareWithFranz := func(title string, m measure, b threshold) target {
		f, format := m.primaryMetric()
		return target{title, r.readOperand(laterKafkaSystem, m, f), r.readOperand(franzSystem, m, f).withSource(franzSystem.name), format, b}
	}
	return []target{
		compareWithFranz("One push", pushMeasure, newMaxThreshold(1.5)),
		compareWithFranz("End to end, 1,000 keys, 5 ms handler", slowMeasure, newMinThreshold(2)),
	}
}

func (r report) additionalSpeedTargets() []target {
	endToEnd := r.readLaterOperand(endToEndMeasure, rate)
	natsDefault := r.readOperand(natsDefaultSystem, endToEndMeasure, rate).withSource(natsDefaultSystem.name)
	fdatasync := operand{value: r.syncLatency.appending, source: "fdatasync, appending"}
	drain, ordered := r.readLaterOperand(drainMeasure, rate), r.readLaterOperand(orderedMeasure, rate)
	bestWatermill := r.findBestPeer(endToEndMeasure, matchOnly(watermillSystem, watermillBlockingSystem))
	served := func(title string, m measure, peer system) target {
		return target{title, r.readOperand(laterServeSystem, m, rate), r.readOperand(peer, m, rate).withSource(peer.name), formatCount, newMinThreshold(0.7)}
	}
	// A log does not write each job's completion, which is most of the work of a drain.
	const withoutLog = ", leaving out nats-log"
	return []target{
		{"End to end", endToEnd, r.findBestDurablePeer(endToEndMeasure), formatCount, newMinThreshold(15)},
		{"End to end, against no fsync", endToEnd, natsDefault, formatCount, newMinThreshold(1)},
		{"End to end, neither with fsync", r.readOperand(laterNoSyncSystem, endToEndMeasure, rate), natsDefault, formatCount, newMinThreshold(2)},
		{"Drain", drain, r.findBestDurablePeer(drainMeasure), formatCount, newMinThreshold(4)},
		{"Drain" + withoutLog, drain, r.findBestDurablePeer(drainMeasure, natsLogSystem), formatCount, newMinThreshold(4)},
		{"One ordered queue", ordered, r.findBestDurablePeer(orderedMeasure), formatCount, newMinThreshold(2)},
		{"One ordered queue" + withoutLog, ordered, r.findBestDurablePeer(orderedMeasure, natsLogSystem), formatCount, newMinThreshold(2)},
		{"One push", r.readLaterOperand(pushMeasure, p50), fdatasync, formatTime, newMaxThreshold(2)},
		{"In memory, end to end", r.readOperand(laterMemorySystem, endToEndMeasure, rate), bestWatermill, formatCount, newMinThreshold(2)},
		served("HTTP pushes", pushesMeasure, bareHTTPSystem),
		served("HTTP relay, end to end, 1,000 keys", keyedMeasure, reverseProxySystem),
	}
}

func (r report) scaleTargets() []target {
	var targets []target
	for _, s := range r.systems {
		perJob := func(m measure) operand {
			jobs := r.readOperand(s, m, rate)
			jobs.value = 1 / jobs.value
			return jobs
		}
		for _, g := range scaleComparisons {
			targets = append(targets, target{s.title + ": " + g.title, perJob(g.large), perJob(g.small).withSource("before"), formatTime, newMaxThreshold(1.3)})
		}
	}
	return targets
}

func (r report) readOperand(s system, m measure, f metric) operand {
	if r.results[cellID{s.name, m.name}] == nil {
		return operand{state: notRun}
	}
	value, ok := r.results.lookUpMedian(s, m, f)
	if !ok {
		return operand{state: runFailed}
	}
	return operand{value: value}
}

func (r report) readLaterOperand(m measure, f metric) operand {
	return r.readOperand(laterSystem, m, f)
}

func (o operand) withSource(source string) operand {
	o.source = source
	return o
}

func (r report) findBestDurablePeer(m measure, except ...system) operand {
	return r.findBestPeer(m, func(s system) bool { return s.isPeer && s.durable && !matchOnly(except...)(s) })
}

// findBestPeer returns the highest rate or the lowest latency among the candidates that ran. If
// one of them failed, the result is that failure.
func (r report) findBestPeer(m measure, isCandidate func(system) bool) operand {
	f, better := p50, func(a, b float64) bool { return a < b }
	if m.autoSized {
		f, better = rate, func(a, b float64) bool { return a > b }
	}
	best := operand{state: notRun}
	for _, s := range r.systems {
		if !isCandidate(s) {
			continue
		}
		peer := r.readOperand(s, m, f).withSource(s.name)
		if peer.state == runFailed {
			return peer
		}
		if best.state == notRun || better(peer.value, best.value) {
			best = peer
		}
	}
	return best
}

// renderTargetTable omits the targets whose runs the flags excluded.
func renderTargetTable(title string, targets []target) string {
	var rows [][]string
	for _, t := range targets {
		switch {
		case t.later.state == notRun || t.baseline.state == notRun:
		case t.later.state == runFailed || t.baseline.state == runFailed:
			rows = append(rows, []string{t.title, "–", "–", failedLabel, string(t.threshold)})
		default:
			baseline := fmt.Sprintf("%s (%s)", t.format(t.baseline.value), t.baseline.source)
			ratio := formatRatio(t.later.value / t.baseline.value)
			rows = append(rows, []string{t.title, t.format(t.later.value), baseline, ratio, string(t.threshold)})
		}
	}
	return formatTable(title, []string{"", "Later", "Baseline", "Ratio", "Threshold"}, rows)
}
