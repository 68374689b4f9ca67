package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"
)

const tableHeader = `| Provider | Mode | p50 ms | p99 ms | Failed signups | Peak goroutines | Peak MiB | Mails lost | Repeated |
|---|---|--:|--:|--:|--:|--:|--:|--:|
`

func (r result) formatRow() string {
	return fmt.Sprintf("| %s | %s | %.1f | %.1f | %d | %d | %.0f | %d | %d |\n",
		r.scenario, r.mode, r.latencyPercentile(50), r.latencyPercentile(99), r.failed, r.goroutines, r.peakMiB(), r.lost, r.repeated)
}

// latencyPercentile returns the p-th percentile of the signup latency, in
// milliseconds.
func (r result) latencyPercentile(p int) float64 {
	sorted := slices.Sorted(slices.Values(r.latencies))
	return float64(sorted[len(sorted)*p/100]) / float64(time.Millisecond)
}

func (r result) peakMiB() float64 { return float64(r.peakKiB) / 1024 }

// A panel is one column of bars.
type panel struct {
	title  string
	value  func(result) float64
	scale  func(float64) float64
	format string
}

var panels = []panel{
	{"Signup p99, ms (log scale)", func(r result) float64 { return r.latencyPercentile(99) }, math.Log1p, "%.1f"},
	{"Peak memory, MiB", result.peakMiB, math.Abs, "%.0f"},
	{"Mails lost", func(r result) float64 { return float64(r.lost) }, math.Abs, "%.0f"},
}

// renderPlot draws a row of bars for each result, as SVG.
func renderPlot(results []result) []byte {
	const left, panelWidth, barWidth, rowHeight, top = 170, 220, 160, 18, 20
	var body bytes.Buffer
	writeText := func(x, y int, weight, content string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" font-weight=%q>%s</text>\n", x, y, weight, content)
	}
	longest := make([]float64, len(panels))
	for i, p := range panels {
		writeText(left+i*panelWidth, top, "bold", p.title)
		longest[i] = 1
		for _, r := range results {
			longest[i] = max(longest[i], p.scale(p.value(r)))
		}
	}
	y := top
	for row, r := range results {
		y += rowHeight
		if row == 0 || results[row-1].scenario != r.scenario {
			y += rowHeight / 2
			writeText(10, y, "bold", r.scenario)
		}
		writeText(95, y, "normal", r.mode)
		color := "#9aa3ad"
		if r.mode == "memory" || r.mode == "disk" {
			color = "#2166ac"
		}
		for i, p := range panels {
			x, width := left+i*panelWidth, int(barWidth*p.scale(p.value(r))/longest[i])
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"13\" fill=%q/>\n", x, y-11, width, color)
			writeText(x+width+4, y, "normal", fmt.Sprintf(p.format, p.value(r)))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, left+len(panels)*panelWidth, y+rowHeight, &body)
}
