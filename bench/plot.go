package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// A panel of the plot has a bar for each system that ran its measure.
type panel struct {
	title    string
	measure  measure
	includes func(system) bool
}

var panels = []panel{
	{"On disk: jobs a second, end to end", endToEndMeasure, isDurable},
	{"On disk: jobs a second from a backlog", drainMeasure, isDurable},
	{"On disk: time of one push (shorter is better)", pushMeasure, isDurable},
	{"Without fsync: jobs a second, end to end", endToEndMeasure, isUnsynced},
	// The bare channel is omitted: at its scale the other bars would be unreadable.
	{"In memory: jobs a second, end to end", endToEndMeasure, matchOnly(laterMemorySystem, watermillSystem, watermillBlockingSystem)},
	{"HTTP: pushes a second (only Later stores them)", pushesMeasure, isOverHTTP},
	{"HTTP: requests relayed a second, 1,000 keys (only Later stores them)", keyedMeasure, isOverHTTP},
}

// The layout, in pixels.
const (
	plotWidth   = 760
	plotMargin  = 16
	barsLeft    = 300
	longestBar  = 370
	rowHeight   = 22
	barHeight   = 14
	panelMargin = 16
)

// The plot has its own background, as a page's theme need not be the browser's.
const plotStyle = `<style>
svg { --paper: #ffffff; --ink: #1f2328; --later: #0969da; --peer: #8c959f; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --later: #58a6ff; --peer: #6e7681 } }
text { fill: var(--ink) }
.paper { fill: var(--paper) }
.title, .later text { font-weight: 600 }
.note { font-size: 11px }
.later rect { fill: var(--later) }
.peer rect { fill: var(--peer) }
</style>`

type bar struct {
	system system
	value  float64
}

func (r report) writePlot() error {
	if r.plotFile == "" {
		return nil
	}
	svg, err := r.renderPlot()
	if err != nil {
		return err
	}
	return os.WriteFile(r.plotFile, []byte(svg), 0o644)
}

// renderPlot draws the main results as SVG. Each panel has its own linear scale, from zero.
func (r report) renderPlot() (string, error) {
	var body strings.Builder
	y := 0
	for _, p := range panels {
		bars := r.collectBars(p)
		if len(bars) == 0 {
			continue
		}
		y += panelMargin + rowHeight
		fmt.Fprintf(&body, `<text class="title" x="%d" y="%d">%s</text>`+"\n", plotMargin, y-6, p.title)
		longest := slices.MaxFunc(bars, compareBars).value
		for _, b := range bars {
			y += rowHeight
			body.WriteString(b.renderSVG(y-6, longest, p.measure))
		}
	}
	if y == 0 {
		return "", errors.New("-plot: none of these measures is one that it draws")
	}
	y += panelMargin + rowHeight
	note := fmt.Sprintf("%s. Payloads of %s bytes.", r.machine, formatCount(float64(r.load.Payloads.meanSize())))
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Later beside its peers</title>
%[3]s
<rect class="paper" width="100%%" height="100%%" rx="6"/>
%[4]s<text class="note" x="%[5]d" y="%[6]d">%[7]s</text>
</svg>
`, plotWidth, y, plotStyle, &body, plotMargin, y-plotMargin, html.EscapeString(note)), nil
}

func compareBars(a, b bar) int { return cmp.Compare(a.value, b.value) }

// collectBars returns a panel's results, the best first.
func (r report) collectBars(p panel) []bar {
	var bars []bar
	f, _ := p.measure.primaryMetric()
	for _, s := range r.systems {
		if value, ok := r.results.lookUpMedian(s, p.measure, f); ok && p.includes(s) {
			bars = append(bars, bar{s, value})
		}
	}
	slices.SortStableFunc(bars, compareBars)
	if f == rate {
		slices.Reverse(bars)
	}
	return bars
}

func (b bar) renderSVG(baseline int, longest float64, m measure) string {
	class := "later"
	if b.system.isPeer {
		class = "peer"
	}
	_, format := m.primaryMetric()
	label := html.EscapeString(strings.ReplaceAll(b.system.title, "`", ""))
	length := max(longestBar*b.value/longest, 1)
	return fmt.Sprintf(`<g class="%s" transform="translate(%d %d)"><text x="-8" text-anchor="end">%s</text>`+
		`<rect y="%d" width="%.1f" height="%d"/><text x="%.1f">%s</text></g>`+"\n",
		class, barsLeft, baseline, label, 2-barHeight, length, barHeight, length+6, format(b.value))
}
