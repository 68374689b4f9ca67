package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A formatter formats a metric's value with its unit.
type formatter func(float64) string

func formatCount(n float64) string {
	digits := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func formatTime(seconds float64) string {
	switch {
	case seconds < 1e-3:
		return formatThreeDigits(seconds*1e6) + " µs"
	case seconds < 1:
		return formatThreeDigits(seconds*1e3) + " ms"
	}
	return formatThreeDigits(seconds) + " s"
}

// formatWait formats a duration that may be timedOut.
func formatWait(seconds float64) string {
	if seconds == timedOut {
		return fmt.Sprintf("more than %.0f s", measuredWaitTimeout.Seconds())
	}
	return formatTime(seconds)
}

func formatBytes(bytes float64) string { return formatThreeDigits(bytes/1e6) + " MB" }

func formatRatio(ratio float64) string {
	if math.IsInf(ratio, 0) {
		return "–"
	}
	return formatThreeDigits(ratio) + "x"
}

func formatThreeDigits(n float64) string {
	switch {
	case n < 10:
		return fmt.Sprintf("%.2f", n)
	case n < 100:
		return fmt.Sprintf("%.1f", n)
	}
	return formatCount(n)
}

// formatTable returns a Markdown table under a heading, or "" if rows is empty.
func formatTable(title string, header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	formatRow := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	var b strings.Builder
	b.WriteString("\n## " + title + "\n\n" + formatRow(header) + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		b.WriteString(formatRow(row))
	}
	return b.String()
}
