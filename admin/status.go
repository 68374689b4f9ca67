package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/later-queue/later/internal/store"
)

// maxCountedFailingJobs bounds the failing jobs that a status reads for each queue.
const maxCountedFailingJobs = 500

func (l *localOperator) Status(ctx context.Context) (Status, error) {
	queues, err := l.listQueues(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{At: time.Now(), Queues: make([]Queue, len(queues))}
	for i, q := range queues {
		if status.Queues[i], err = q.computeStatus(ctx, status.At); err != nil {
			return Status{}, err
		}
	}
	return status, nil
}

// A failingSample is the first of a queue's pending jobs that have failed.
type failingSample struct {
	probes  []store.Record // their target is down, or was when they failed
	jobs    []store.Record // the others
	hasMore bool
}

func (q queueSnapshot) readFailingSample(ctx context.Context, limit, maxQueuedBehind int) (sample failingSample, err error) {
	if q.Pending == 0 {
		return sample, nil
	}
	records, err := q.listRecords(ctx, limit+1, store.Query{Set: store.FailingJobs, MaxQueuedBehind: maxQueuedBehind})
	sample.jobs, sample.hasMore = records[:0], len(records) > limit
	for _, r := range records[:min(len(records), limit)] {
		switch {
		case len(r.Failures) == 0: // the stored list is malformed
		case q.down.includesTargetOf(&r) && !r.IsHeld(), r.Reason == store.ParkedForTarget && r.Attempts == 0:
			sample.probes = append(sample.probes, r)
		default:
			sample.jobs = append(sample.jobs, r)
		}
	}
	return sample, err
}

func (q queueSnapshot) computeStatus(ctx context.Context, now time.Time) (Queue, error) {
	failing, err := q.readFailingSample(ctx, maxCountedFailingJobs, 0)
	if err != nil {
		return Queue{}, err
	}
	return q.computeStatusFromSample(ctx, failing, now)
}

func (q queueSnapshot) computeStatusFromSample(ctx context.Context, failing failingSample, now time.Time) (Queue, error) {
	profile := q.Profile
	status := Queue{
		Name: q.Name, Pending: q.Pending, Dead: q.Dead, Done: q.Done, Bytes: q.Bytes,
		Paused: q.Paused, Handled: q.Owned == q.Shards, Outages: []Outage{}, Hanging: []HangingTarget{},
		Failing: len(failing.jobs), MoreFailing: failing.hasMore,
		Settings: Settings{
			Format: profile.Format, Ordered: profile.Ordered, Workers: profile.Workers,
			Capacity: profile.Capacity, CapacityBytes: profile.MaxBytes, MaxJobSize: profile.MaxJobSize,
		},
	}
	if profile.Rate > 0 {
		status.Settings.RateLimit = fmt.Sprintf("%d/%v", profile.Rate, profile.RatePer)
	}
	_, status.Full = buildFullCause(&status)
	if q.Pending > 0 { // without pending jobs an outage is not probed, so its report may be stale
		var err error
		if status.Oldest, err = q.findOldestDueTime(ctx, failing, now); err != nil {
			return Queue{}, err
		}
		status.TargetsDown, status.Outages = q.mergeOutages()
		status.Hanging = q.mergeHangingTargets()
		status.TargetsHanging = len(status.Hanging)
	}

	switch {
	case q.Paused:
		status.Health = Paused
	case q.Pending == 0:
		status.Health = Idle
	case !status.Handled:
		status.Health = Unhandled
	case status.TargetsDown > 0:
		status.Health = Down
	case status.TargetsHanging > 0:
		status.Health = Hanging
	case status.Failing > 0:
		status.Health = Failing
	default:
		status.Health = Working
	}
	return status, nil
}

// findOldestDueTime returns the earliest due time that has passed, from a bounded
// scan. If delayed jobs fill the scan, the first inbox job is a candidate too; the
// jobs in failing always are.
func (q queueSnapshot) findOldestDueTime(ctx context.Context, failing failingSample, now time.Time) (oldest time.Time, err error) {
	const scanLimit = 8
	jobs, err := q.listRecords(ctx, scanLimit, store.Query{Set: store.PendingJobs})
	if err == nil && len(jobs) == scanLimit && jobs[0].Delay > 0 {
		var inbox []store.Record
		inbox, err = q.listRecords(ctx, 1, store.Query{Set: store.InboxJobs})
		jobs = append(jobs, inbox...)
	}
	for _, records := range [][]store.Record{jobs, failing.probes, failing.jobs} {
		for i := range records {
			if due := records[i].Pushed.Add(records[i].Delay); !due.After(now) && (oldest.IsZero() || due.Before(oldest)) {
				oldest = due
			}
		}
	}
	return oldest, err
}
