// Package verify is the read-only integrity check. It reads every job of a store, and
// reports violations of the store contract and of the invariants of package scheduler.
package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/later-queue/later/internal/store"
)

// A Reader is the subset of [store.Store] that [CheckStore] uses.
type Reader interface {
	ListQueues(ctx context.Context) ([]store.Overview, error)
	ListJobs(ctx context.Context, queue string, query store.Query) ([]store.Record, error)
}

// A Report is the result of [CheckStore]. The JSON keys are those of "later check --json".
type Report struct {
	Queues   int       `json:"queues"`
	Jobs     int       `json:"jobs"`
	Problems []Problem `json:"problems"`

	// Uncounted names the queues whose usage could not be verified, because it changed during the scan.
	Uncounted []string `json:"uncounted,omitempty"`
}

// A Problem concerns the whole store, a queue (if Queue is set) or a job (if Job is set).
type Problem struct {
	Queue string `json:"queue,omitempty"`
	Job   string `json:"job,omitempty"`
	Text  string `json:"text"`
}

// CheckStore checks every queue. The store may be in use: a scan is not a snapshot, so a
// problem is reported only if a second scan confirms it.
func CheckStore(ctx context.Context, r Reader, progress func(checkedJobs, totalJobs int)) (Report, error) {
	queues, err := r.ListQueues(ctx)
	report, total := Report{Queues: len(queues), Problems: []Problem{}}, 0
	if err != nil {
		return report, err
	}
	for _, q := range queues {
		total += q.Pending + q.Dead
	}
	for _, q := range queues {
		scan, err := scanWithConfirmation(ctx, r, q.Name, func(jobs int) { progress(report.Jobs+jobs, total) })
		report.Jobs += scan.countJobs()
		report.Problems = append(report.Problems, scan.problems...)
		if err != nil {
			return report, fmt.Errorf("queue %q: %w", q.Name, err)
		}
		if scan.changed {
			report.Uncounted = append(report.Uncounted, q.Name)
		}
	}
	return report, nil
}

func scanWithConfirmation(ctx context.Context, r Reader, queue string, progress func(jobs int)) (*queueScan, error) {
	first := newQueueScan(r, queue, progress)
	if err := first.scanQueue(ctx); err != nil || len(first.problems) == 0 {
		return first, err
	}
	second := newQueueScan(r, queue, progress)
	err := second.scanQueue(ctx)
	second.problems = slices.DeleteFunc(second.problems, func(p Problem) bool { return !slices.Contains(first.problems, p) })
	return second, err
}
