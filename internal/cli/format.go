package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/text/width"

	"github.com/later-queue/later/internal/cli/terminal"
)

func formatNumber[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// formatCount returns n and noun, which it pluralizes by appending "s".
func formatCount(n int, noun string) string {
	return formatNumber(n) + " " + english.PluralWord(n, noun, noun+"s")
}

func formatList(items []string) string { return english.WordSeries(items, "and") }

func formatBytes[N int | int64](bytes N) string { return humanize.IBytes(uint64(bytes)) }

// formatDuration returns d in its two largest units, such as "3h05m".
func formatDuration(d time.Duration) string {
	switch s := int64(max(d, 0).Round(time.Second) / time.Second); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

func formatRelativeTime(t, now time.Time) string {
	if t.After(now) {
		return "in " + formatDuration(max(t.Sub(now), time.Second))
	}
	return formatDuration(now.Sub(t)) + " ago"
}

func formatTimestamp(t, now time.Time) string {
	return fmt.Sprintf("%s (%s)", formatRelativeTime(t, now), t.Local().Format("2006-01-02 15:04:05 MST"))
}

// formatDueTime returns "now" unless t is after now.
func formatDueTime(t, now time.Time) string {
	if !t.After(now) {
		return "now"
	}
	return formatTimestamp(t, now)
}

// printField prints a "name: value" line, unless value is empty.
func (s *Session) printField(indent, name, value string) {
	if value != "" {
		s.printf("%s%-12s %s\n", indent, name+":", value)
	}
}

// A table prints rows incrementally. Its columns widen to fit the rows printed so far.
type table struct {
	rightAligned []bool // by column index
	widths       []int
}

func (t *table) printRows(s *Session, rows [][]string) {
	for _, row := range rows {
		for i := range row {
			if row[i] = terminal.EscapeLine(row[i]); i == len(t.widths) {
				t.widths = append(t.widths, 0)
			}
			t.widths[i] = max(t.widths[i], measureDisplayWidth(row[i]))
		}
	}
	for _, row := range rows {
		var line string
		for i, cell := range row {
			if pad := strings.Repeat(" ", t.widths[i]-measureDisplayWidth(cell)); i < len(t.rightAligned) && t.rightAligned[i] {
				line += pad + cell + "  "
			} else {
				line += cell + pad + "  "
			}
		}
		s.printf("%s\n", strings.TrimRight(line, " "))
	}
}

func measureDisplayWidth(text string) (n int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
		n++
	}
	return n
}

// printParagraph word-wraps text for an 80-column terminal.
func (s *Session) printParagraph(bullet, text string) {
	line := bullet
	for i, word := range strings.Split(text, " ") {
		switch {
		case i == 0:
			line += word
		case measureDisplayWidth(line)+1+measureDisplayWidth(word) < 80:
			line += " " + word
		default:
			s.printf("%s\n", line)
			line = strings.Repeat(" ", len(bullet)) + word
		}
	}
	s.printf("%s\n", line)
}
