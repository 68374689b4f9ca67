package reload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
)

const (
	// The bounds of the wait for the commit of a failure.
	commitPollInterval = 20 * time.Millisecond
	commitTimeout      = 10 * time.Second
)

var pageBudget = store.Budget{Jobs: 1000, Bytes: 4 << 20}

// A failedAttempt is an attempt whose handler has returned an error. Its failure may not be committed yet.
type failedAttempt struct {
	jobID    later.ID
	failedAt time.Time
}

// A jobRetrier ends the backoff and the Retry-After delay that result from a queue's previous
// sender settings. Unlike "later retry", it never replays a job that has completed.
type jobRetrier struct {
	store store.Store
	queue string
}

// retryFailingJobs retries every job that has failed so far. lastAttempt is the most recent
// failed attempt, or nil.
func (r jobRetrier) retryFailingJobs(ctx context.Context, lastAttempt *failedAttempt) (retriedCount int, err error) {
	if lastAttempt != nil {
		if _, err := r.waitForCommit(ctx, *lastAttempt); err != nil {
			return 0, err
		}
	}
	startedAt := time.Now()
	for query := (store.Query{Set: store.FailingJobs, Budget: pageBudget}); ; {
		page, err := r.store.ListJobs(ctx, r.queue, query)
		if err != nil || len(page) == 0 {
			return retriedCount, err
		}
		for i := range page {
			if hasFailedSince(&page[i], startedAt) { // with the new settings
				continue
			}
			if err := r.submitRetry(ctx, page[i].ID); err != nil {
				return retriedCount, err
			}
			retriedCount++
		}
		query.After = page[len(page)-1].Cursor
	}
}

// retryAttempt retries the job of an attempt that was in flight when the settings changed.
func (r jobRetrier) retryAttempt(ctx context.Context, attempt failedAttempt) error {
	id, err := r.waitForCommit(ctx, attempt)
	if err != nil {
		return err
	}
	return r.submitRetry(ctx, id)
}

// waitForCommit waits up to commitTimeout until the store has the outcome of attempt, and returns
// the job's ID. An earlier retry command would have no effect.
func (r jobRetrier) waitForCommit(ctx context.Context, attempt failedAttempt) (store.ID, error) {
	id, ok := store.ParseID(string(attempt.jobID))
	if !ok {
		return id, fmt.Errorf("the job ID %q is malformed", attempt.jobID)
	}
	for ; time.Since(attempt.failedAt) < commitTimeout; time.Sleep(commitPollInterval) {
		job, err := r.store.FindJob(ctx, r.queue, store.JobRef{ID: id})
		if err != nil || job.State != store.Pending || hasFailedSince(&job, attempt.failedAt.Truncate(time.Millisecond)) {
			return id, ignoreNotFound(err)
		}
	}
	return id, nil
}

func (r jobRetrier) hasOutage(ctx context.Context) (bool, error) {
	overviews, err := r.store.ListQueues(ctx)
	return slices.ContainsFunc(overviews, func(o store.Overview) bool {
		return o.Name == r.queue && slices.ContainsFunc(o.Reports, func(report store.Report) bool { return report.DownTargetCount > 0 })
	}), err
}

func (r jobRetrier) submitRetry(ctx context.Context, id store.ID) error {
	return ignoreNotFound(r.store.SubmitCommand(ctx, r.queue, store.Command{Kind: store.Retry, ID: id}))
}

func hasFailedSince(job *store.Record, since time.Time) bool {
	return len(job.Failures) > 0 && !job.Failures[len(job.Failures)-1].At.Before(since)
}

// ignoreNotFound drops the error for a job that has completed.
func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
