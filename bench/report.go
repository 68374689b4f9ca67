package main

import (
	"fmt"
	"slices"
)

const failedLabel = "FAILED"

type report struct {
	config
	machine     string
	versions    string
	syncLatency syncLatency
	results     results
}

// A column shows one metric of each row's cell.
type column struct {
	title  string
	metric metric
	format formatter
}

var memoryColumns = []column{
	{"Peak heap", peakHeap, formatBytes},
	{"Heap after GC", liveHeap, formatBytes},
	{"Peak resident", peakResident, formatBytes},
}

func (r report) renderMarkdown() string {
	backlog := formatCount(float64(r.load.Backlog))
	return r.renderPreamble() +
		r.renderSpeedTable("On disk before the push returns", isDurable) +
		r.renderSpeedTable("Not durable: can lose accepted jobs in a power cut", isUnsynced) +
		r.renderSpeedTable("In memory", isInMemory) +
		r.renderSpeedTable("Over HTTP, where only Later stores a request", isOverHTTP) +
		r.renderSpeedTable("On a fake Kafka broker, which keeps records in memory", isOnKafka) +
		r.renderScenarioTable(
			fmt.Sprintf("Memory: %s jobs reopened, receiver down", formatCount(float64(computeStoredJobCount(r.load)))),
			[]measure{memoryMeasure}, memoryColumns) +
		r.renderScenarioTable(
			fmt.Sprintf("Outage: %v under %s keys", r.load.Outage, formatCount(outageKeyCount)),
			outageMeasures, []column{
				{"Requests wasted", wastedRequests, formatCount},
				{"From its end to the first success", firstSuccess, formatWait},
				{"To the last job", lastSuccess, formatWait},
			}) +
		r.renderScenarioTable(
			fmt.Sprintf("Isolation: idle latency of healthy keys beside %s jobs", backlog),
			isolationMeasures, slices.Concat([]column{
				{"Empty, p50", baselineP50, formatTime},
				{"Empty, p99", baselineP99, formatTime},
				{"Empty, peak heap", baselineHeap, formatBytes},
				{"At rest after", ingestTime, formatWait},
				{"p50", p50, formatTime},
				{"p99", p99, formatTime},
			}, memoryColumns)) +
		r.renderScenarioTable(
			fmt.Sprintf("Backfill: %s rows already done", backlog),
			[]measure{backfillMeasure}, slices.Concat([]column{{"Rows/s", rate, formatCount}}, memoryColumns)) +
		r.renderPostgresTables() +
		r.renderTargetTables()
}

func (r report) renderPostgresTables() string {
	return r.renderScenarioTable("A push in the app's transaction, p50", []measure{txMeasure}, []column{
		{"The call", callP50, formatTime},
		{"The transaction", transactionP50, formatTime},
		{"From its start to the handler", p50, formatTime},
	}) +
		r.renderScenarioTable(fmt.Sprintf("A snapshot held for %v under load", r.load.Snapshot), []measure{snapshotMeasure}, []column{
			{"Jobs/s before", baselineRate, formatCount},
			{"Worst window", worstRate, formatCount},
			{"Last window", rate, formatCount},
			{"p50 before", baselineP50, formatWait},
			{"Worst window", worstP50, formatWait},
			{"Last window", p50, formatWait},
		}) +
		r.renderScenarioTable(fmt.Sprintf("An idle fleet of %d", fleetSize), fleetMeasures, []column{
			{"Statements/s", rate, formatThreeDigits},
			{"Time in them, each second", busyRatio, formatTime},
		})
}

func (r report) renderPreamble() string {
	return fmt.Sprintf(`# Later beside its peers

- Machine: %s
- Peers: %s
- Payloads: %s bytes on average
- Runs: median of %d for speed, of %d for scenarios
- The disk's floor (write and fdatasync, p50): %s appending, %s overwriting
`, r.machine, r.versions, formatCount(float64(r.load.Payloads.meanSize())), r.runs, r.scenarioRuns,
		formatTime(r.syncLatency.appending), formatTime(r.syncLatency.overwriting))
}

func (r report) renderSpeedTable(title string, includes func(system) bool) string {
	header := []string{""}
	var shown []measure
	for _, m := range speedMeasures {
		if slices.ContainsFunc(r.systems, func(s system) bool { return includes(s) && r.results[cellID{s.name, m.name}] != nil }) {
			header, shown = append(header, m.title), append(shown, m)
		}
	}
	var rows [][]string
	for _, s := range r.systems {
		if !includes(s) || len(shown) == 0 {
			continue
		}
		row := []string{s.title}
		for _, m := range shown {
			if f, format := m.primaryMetric(); m.appliesTo(s) {
				row = append(row, r.formatCell(s, m, f, format))
			} else {
				row = append(row, "–")
			}
		}
		rows = append(rows, row)
	}
	return formatTable(title, header, rows)
}

func (r report) renderScenarioTable(title string, variants []measure, columns []column) string {
	header := []string{""}
	for _, c := range columns {
		header = append(header, c.title)
	}
	var rows [][]string
	for _, m := range variants {
		for _, s := range r.systems {
			if r.results[cellID{s.name, m.name}] == nil {
				continue
			}
			row := []string{s.title}
			if m.title != "" {
				row[0] += ": " + m.title
			}
			for _, c := range columns {
				row = append(row, r.formatCell(s, m, c.metric, c.format))
			}
			rows = append(rows, row)
		}
	}
	return formatTable(title, header, rows)
}

func (r report) formatCell(s system, m measure, f metric, format formatter) string {
	if value, ok := r.results.lookUpMedian(s, m, f); ok {
		return format(value)
	}
	return failedLabel
}
