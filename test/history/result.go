package history

import (
	"fmt"
	"slices"
	"strings"
)

// A Promise is a guarantee from docs/reliability.md that a history can violate.
type Promise string

// The promises that [History.Check] checks.
const (
	Stored       Promise = "accepted means stored"
	AtLeastOnce  Promise = "at least once, under one ID"
	InOrder      Promise = "in order per key"
	NeverGivesUp Promise = "Later never gives up by itself"
	AttemptLimit Promise = "MaxAttempts holds"
	AccountedFor Promise = "every job is accounted for"
)

// A Violation is one failure of a promise, for one job.
type Violation struct {
	Promise Promise
	Job     string
	Detail  string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: job %s %s", v.Promise, v.Job, v.Detail)
}

// A Result is the counts and violations that [History.Check] found.
type Result struct {
	Accepted, Refused, Unanswered int // jobs, by the best response to any of their pushes

	Pending    int // in the final entries, which is not a violation
	Repeats    int // attempts at jobs that had succeeded
	Stragglers int // repeats that arrived out of order, which a fault allowed

	Violations []Violation
}

// HasViolation reports whether promise was violated.
func (result *Result) HasViolation(promise Promise) bool {
	return slices.ContainsFunc(result.Violations, func(violation Violation) bool { return violation.Promise == promise })
}

// Err describes the first few violations, or is nil.
func (result *Result) Err() error {
	if len(result.Violations) == 0 {
		return nil
	}
	var first strings.Builder
	for _, violation := range result.Violations[:min(len(result.Violations), 10)] {
		fmt.Fprintf(&first, "\n  %s", violation)
	}
	return fmt.Errorf("%d violations:%s", len(result.Violations), &first)
}

func (result *Result) addViolation(promise Promise, job, format string, args ...any) {
	result.Violations = append(result.Violations, Violation{promise, job, fmt.Sprintf(format, args...)})
}
