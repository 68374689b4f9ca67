package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/store"
)

var recordSetByState = map[State]store.RecordSet{
	"": store.PendingJobs, StatePending: store.PendingJobs, StateFailing: store.FailingJobs, StateDone: store.Receipts,
	StateDead: store.DeadJobs, StateExpired: store.DeadJobs, StateSkipped: store.DeadJobs,
}

const cursorFormat = "%d.%d"

func formatCursor(p store.PageCursor) string { return fmt.Sprintf(cursorFormat, p.Seq, p.Tiebreaker) }

func (f Filter) buildQuery() (store.Query, error) {
	set, known := recordSetByState[f.State]
	query := store.Query{Set: set}
	switch {
	case !known:
		return query, fmt.Errorf("%w: the state %.40q is none of pending, failing, done, dead, expired and skipped", later.ErrInvalid, f.State)
	case f.Limit < 0 || f.Limit > MaxLimit:
		return query, fmt.Errorf("%w: the limit must be from 1 to %d", later.ErrInvalid, MaxLimit)
	case f.Scan < 0 || f.Scan > MaxScan:
		return query, fmt.Errorf("%w: the scan must be from 1 to %d", later.ErrInvalid, MaxScan)
	case f.After != "":
		_, err := fmt.Sscanf(f.After, cursorFormat, &query.After.Seq, &query.After.Tiebreaker)
		if err != nil || formatCursor(query.After) != f.After {
			return query, fmt.Errorf(`%w: "after" must be the "next" of a page`, later.ErrInvalid)
		}
	}
	return query, nil
}

// isSelective reports whether the filter may reject records of its record set.
func (f Filter) isSelective() bool {
	return f.Key != "" || f.Target != "" || f.Error != "" || f.State == StateExpired || f.State == StateSkipped
}

func (f Filter) matches(r *store.Record) bool {
	hasError := func(failure store.Failure) bool {
		return strings.Contains(strings.ToLower(failure.Error), strings.ToLower(f.Error))
	}
	return (f.Key == "" || f.Key == r.Key) &&
		(f.Error == "" || slices.ContainsFunc(r.Failures, hasError)) &&
		(f.Target == "" || f.Target == r.Target || f.Target == redact.MaskText(r.Target)) &&
		(f.State != StateExpired && f.State != StateSkipped || f.State == State(r.State))
}

func (l *localOperator) Jobs(ctx context.Context, name string, filter Filter) (Page, error) {
	query, err := filter.buildQuery()
	if err != nil {
		return Page{}, err
	}
	q, err := l.findQueue(ctx, name)
	if err != nil {
		return Page{}, err
	}
	return q.readPage(ctx, query, filter)
}

func (q queueSnapshot) readPage(ctx context.Context, query store.Query, filter Filter) (Page, error) {
	limit := cmp.Or(filter.Limit, DefaultLimit)
	scan := max(cmp.Or(filter.Scan, DefaultScan), limit)
	batchSize := limit + 1 // the extra record shows whether there is a next page
	if filter.isSelective() {
		batchSize = min(scan, MaxLimit) + 1
	}
	page, now := Page{Jobs: []Job{}}, time.Now()
	for {
		records, err := q.listRecords(ctx, batchSize, query)
		if err == nil && query.Set == store.FailingJobs && !filter.isSelective() && len(records) > 0 {
			query.MaxQueuedBehind = divideCountLimit(len(records))
			records, err = q.listRecords(ctx, batchSize, query)
		}
		if err != nil {
			return Page{}, err
		}
		for i := range records {
			if len(page.Jobs) == limit || page.Scanned == scan {
				page.Next = formatCursor(query.After)
				return page, nil
			}
			if filter.matches(&records[i]) {
				page.Jobs = append(page.Jobs, q.convertRecordWithCount(&records[i], query.MaxQueuedBehind, now))
			}
			page.Scanned++
			query.After = records[i].Cursor
		}
		if len(records) < batchSize {
			return page, nil
		}
	}
}

func (l *localOperator) Show(ctx context.Context, id string) (Job, error) {
	q, r, err := l.findJob(ctx, id, store.JobRef{WithPayload: true, MaxQueuedBehind: maxQueuedBehind})
	if err != nil {
		return Job{}, err
	}
	job := q.convertRecordWithCount(&r, maxQueuedBehind, time.Now())
	if job.Damaged = r.Damaged; job.Kept {
		job.Payload = describePayload(r.Payload)
	}
	return job, nil
}

func (l *localOperator) FindToken(ctx context.Context, name, token string) (Job, error) {
	if err := bridge.ValidatePushOption(later.Once(token)); err != nil {
		return Job{}, err
	}
	q, err := l.findQueue(ctx, name)
	if err != nil {
		return Job{}, err
	}
	r, err := q.store.FindJob(ctx, name, store.JobRef{Token: token, MaxQueuedBehind: maxQueuedBehind})
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w: queue %q never had this token, or its receipt has expired", err, name)
	}
	if err != nil {
		return Job{}, err
	}
	return q.convertRecordWithCount(&r, maxQueuedBehind, time.Now()), nil
}

// maxQueuedBehind bounds the waiting jobs that one response counts, summed over its key queues.
const maxQueuedBehind = 1000

func divideCountLimit(keyQueueCount int) int { return max(1, maxQueuedBehind/keyQueueCount) }

// convertRecordWithCount converts a record that was read with MaxQueuedBehind set to countLimit.
func (q queueSnapshot) convertRecordWithCount(r *store.Record, countLimit int, now time.Time) Job {
	job := q.convertRecord(r, now)
	job.Behind, job.MoreBehind = r.QueuedBehind, r.QueuedBehind > 0 && r.QueuedBehind == countLimit
	return job
}

func (q queueSnapshot) convertRecord(r *store.Record, now time.Time) Job {
	job := Job{
		ID: r.ID.String(), Queue: q.Name, State: State(r.State), Key: r.Key, Target: redact.MaskText(r.Target), Token: r.Token,
		Pushed: r.Pushed, Ended: r.CompletedAt, Attempts: r.Attempts,
		Kept: !r.IsReceipt, PayloadBytes: r.PayloadBytes,
	}
	for _, f := range r.Failures {
		job.Failures = append(job.Failures, Failure{f.At, f.Error})
	}
	if r.State != store.Pending {
		return job
	}
	if r.TTL > 0 {
		job.Expires = r.Pushed.Add(r.TTL)
	}
	job.Waits, job.NextTry = q.findWaitReason(r, now)
	return job
}

// findWaitReason returns what a pending job waits for, and until when if that is known.
func (q queueSnapshot) findWaitReason(r *store.Record, now time.Time) (Wait, time.Time) {
	switch due := time.Unix(0, int64(r.Due)); {
	case !r.Parked && r.Pushed.Add(r.Delay).After(now):
		return WaitDelay, r.Pushed.Add(r.Delay)
	case r.Reason == store.ParkedForHandover:
		return WaitHandover, time.Time{}
	case r.IsHeld():
		return WaitOperator, time.Time{}
	case r.Parked && r.Index == "": // the reason "key" remains after the job has become the head of its key queue
		return WaitKey, time.Time{}
	case r.Reason == store.ParkedForDelay && due.After(now):
		return WaitDelay, due
	case r.Reason == store.ParkedForRetry && due.After(now):
		return WaitRetry, due
	case r.Reason == store.ParkedForTarget, r.Reason == store.ParkedForRetry && q.down.includesTargetOf(r):
		return WaitTarget, time.Time{}
	case r.Reason == store.ParkedForRetry && !q.Paused && q.Owned > 0:
		return WaitRetryBudget, time.Time{}
	}
	return WaitWorker, time.Time{}
}
