package cli

import (
	"context"
	"slices"
	"time"

	"github.com/later-queue/later/admin"
)

// A Filter selects the jobs that match all of its fields. The zero value selects every job.
// A job's age counts from its completion or, if it is pending, from its push.
type Filter struct {
	Key, Target string
	Error       string        // case-insensitive substring of one of the job's failures
	Since       time.Duration // maximum age
	OlderThan   time.Duration // minimum age
}

// matches checks the fields that [admin.Filter] lacks: Since and OlderThan.
func (f Filter) matches(job admin.Job, now time.Time) bool {
	age := now.Sub(job.Pushed)
	if !job.Ended.IsZero() {
		age = now.Sub(job.Ended)
	}
	return (f.Since == 0 || age <= f.Since) && (f.OlderThan == 0 || age >= f.OlderThan)
}

// maxScannedPerPage keeps each call short enough for progress updates and cancellation.
const maxScannedPerPage = 10 * admin.MaxLimit

// forEachPage calls visit with the jobs of each page that match f, until visit
// returns false. It terminates even if jobs are pushed faster than it reads.
func (s *Session) forEachPage(ctx context.Context, q admin.Queue, now time.Time, state admin.State, f Filter, visit func([]admin.Job) bool) error {
	expected := q.Dead
	if state == admin.StatePending || state == admin.StateFailing {
		expected = q.Pending
	}
	filter := admin.Filter{State: state, Key: f.Key, Target: f.Target, Error: f.Error, Limit: admin.MaxLimit, Scan: maxScannedPerPage}
	for scanned := 0; ctx.Err() == nil; {
		page, err := s.operator.Jobs(ctx, q.Name, filter)
		if err != nil {
			return err
		}
		scanned += page.Scanned
		// Stop at jobs pushed after now, but because of clock skew only once the expected count is scanned.
		// Receipts are listed newest first, so their listing is finite.
		reachedNewJobs := state != admin.StateDone && scanned >= expected && (len(page.Jobs) == 0 || page.Jobs[len(page.Jobs)-1].Pushed.After(now))
		matching := slices.DeleteFunc(page.Jobs, func(job admin.Job) bool { return !f.matches(job, now) })
		if !visit(matching) || page.Next == "" || reachedNewJobs {
			return nil
		}
		s.console.ShowProgress("Looked at " + formatCount(scanned, "job") + " of queue " + q.Name)
		filter.After = page.Next
	}
	return ctx.Err()
}
