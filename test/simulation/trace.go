package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Trace is the events of a run, in order.
type Trace []Event

// An Event is one line of a trace. Its text is formatted lazily.
type Event struct {
	At   time.Duration
	Kind string

	format string
	args   []any
}

func (sim *simulator) recordEvent(kind, format string, args ...any) {
	sim.trace = append(sim.trace, Event{time.Since(sim.startTime), kind, format, args})
}

func (e Event) String() string {
	return fmt.Sprintf("%13.9f %-16s %s", e.At.Seconds(), e.Kind, fmt.Sprintf(e.format, e.args...))
}

func (t Trace) String() string {
	var text strings.Builder
	for _, e := range t {
		fmt.Fprintln(&text, e)
	}
	return text.String()
}

// sortEvents orders events by time, and those of the same instant by text, so that the
// trace is deterministic.
func (t Trace) sortEvents() Trace {
	slices.SortFunc(t, func(a, b Event) int {
		if a.At != b.At {
			return cmp.Compare(a.At, b.At)
		}
		return cmp.Compare(a.String(), b.String())
	})
	return t
}
