package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/store"
)

const (
	// maxGroupedJobs bounds the failing jobs that the explanation of a queue reads.
	maxGroupedJobs = 2000

	// maxErrorGroups bounds the groups that it lists.
	maxErrorGroups = 10

	// A backlog is reported as a cause only if it is older than backlogAgeThreshold.
	backlogAgeThreshold = 5 * time.Second
)

func (l *localOperator) Why(ctx context.Context, name, key string) (Explanation, error) {
	if key != "" {
		if err := bridge.ValidatePushOption(later.Key(key)); err != nil {
			return Explanation{}, err
		}
	}
	q, err := l.findQueue(ctx, name)
	if err != nil {
		return Explanation{}, err
	}
	explanation := Explanation{At: time.Now(), Key: key, Causes: []Cause{}}
	if key == "" {
		err = q.explainQueue(ctx, &explanation)
	} else {
		err = q.explainKey(ctx, &explanation)
	}
	explanation.Stuck = slices.ContainsFunc(explanation.Causes, func(c Cause) bool { return c.Kind != CauseBacklog && c.Kind != CauseDead })
	return explanation, err
}

func (q queueSnapshot) explainQueue(ctx context.Context, explanation *Explanation) error {
	failing, err := q.readFailingSample(ctx, maxGroupedJobs, 1)
	if err != nil {
		return err
	}
	status := &explanation.Queue
	if *status, err = q.computeStatusFromSample(ctx, failing, explanation.At); err != nil {
		return err
	}
	explanation.Causes = append(explanation.Causes, buildQueueWideCauses(status)...)
	for _, o := range status.Outages {
		explanation.Causes = append(explanation.Causes, buildOutageCause(status, o, q.findProbeJob(failing.probes, o, explanation.At)))
	}
	for _, h := range status.Hanging {
		explanation.Causes = append(explanation.Causes, buildHangingCause(status, h))
	}
	explanation.Causes = append(explanation.Causes, q.explainFailingJobs(ctx, status, failing, explanation.At)...)
	if c, full := buildFullCause(status); full {
		explanation.Causes = append(explanation.Causes, c)
	}
	if len(explanation.Causes) == 0 && !status.Oldest.IsZero() && explanation.At.Sub(status.Oldest) > backlogAgeThreshold {
		explanation.Causes = append(explanation.Causes, buildBacklogCause(status))
	}
	if status.Dead > 0 {
		dead, err := q.listRecords(ctx, 1, store.Query{Set: store.DeadJobs})
		if err != nil {
			return err
		}
		for i := range dead {
			explanation.Causes = append(explanation.Causes, buildDeadCause(status, q.convertRecord(&dead[i], explanation.At)))
		}
	}
	explanation.Summary = formatSummary(status)
	return nil
}

// explainFailingJobs returns a cause for each of the largest error groups, and one for all other failing jobs.
func (q queueSnapshot) explainFailingJobs(ctx context.Context, status *Queue, failing failingSample, now time.Time) (causes []Cause) {
	groups := groupByError(failing.jobs)
	listed, unlistedJobCount := groups[:min(len(groups), maxErrorGroups)], len(failing.jobs)
	for _, group := range listed {
		example, countLimit := group.chooseExample(), 1
		if example.QueuedBehind > 0 { // the sample has counted only to 1
			ref := store.JobRef{ID: example.ID, MaxQueuedBehind: divideCountLimit(len(listed))}
			if r, err := q.store.FindJob(ctx, q.Name, ref); err == nil && r.State == store.Pending {
				example.QueuedBehind, countLimit = r.QueuedBehind, ref.MaxQueuedBehind
			}
		}
		summary, searchText := group.buildSummary(failing.hasMore)
		cause := buildErrorGroupCause(status, summary, q.convertRecordWithCount(example, countLimit, now), searchText)
		cause.Since = group.findStartTime()
		causes = append(causes, cause)
		unlistedJobCount -= summary.Count
	}
	if unlistedJobCount > 0 || failing.hasMore && len(causes) > 0 {
		causes = append(causes, buildMoreErrorsCause(status, unlistedJobCount, len(groups)-len(listed)))
	}
	return causes
}

// findProbeJob returns the first job in probes that has the outage's target, or nil.
func (q queueSnapshot) findProbeJob(probes []store.Record, o Outage, now time.Time) *Job {
	// Masking is slow, and is needed only if it has changed the outage's target.
	i := slices.IndexFunc(probes, func(r store.Record) bool {
		return r.Target == o.Target || !q.down.names[o.Target] && redact.MaskText(r.Target) == o.Target
	})
	if i < 0 {
		return nil
	}
	job := q.convertRecord(&probes[i], now)
	return &job
}

func findOutage(status *Queue, job Job) *Outage {
	if i := slices.IndexFunc(status.Outages, func(o Outage) bool { return o.Target == job.Target }); i >= 0 {
		return &status.Outages[i]
	}
	return nil
}

func (q queueSnapshot) explainKey(ctx context.Context, explanation *Explanation) (err error) {
	status := &explanation.Queue
	if *status, err = q.computeStatus(ctx, explanation.At); err != nil {
		return err
	}
	page, err := q.readPage(ctx, store.Query{Set: store.KeyQueueJobs, Key: explanation.Key, MaxQueuedBehind: maxQueuedBehind}, Filter{Limit: 1})
	if err == nil && len(page.Jobs) == 0 { // the key has no key queue, so scan the pending jobs
		page, err = q.readPage(ctx, store.Query{Set: store.PendingJobs}, Filter{Key: explanation.Key, Limit: 1})
	}
	if err != nil {
		return err
	}
	if len(page.Jobs) == 0 && page.Next == "" {
		explanation.Summary = fmt.Sprintf("Key %q has no pending job.", explanation.Key)
		return nil
	}

	explanation.Causes = append(explanation.Causes, buildQueueWideCauses(status)...)
	if len(page.Jobs) == 0 {
		explanation.Summary = fmt.Sprintf("Key %q is not blocked. It has no job among the first %s of the %s that are pending.",
			explanation.Key, formatNumber(page.Scanned), formatNumber(status.Pending))
		return nil
	}
	job := page.Jobs[0]
	isDue := job.Waits != WaitDelay && job.Waits != WaitOperator
	if i := slices.IndexFunc(status.Hanging, func(h HangingTarget) bool { return h.Target == job.Target }); i >= 0 && isDue {
		explanation.Causes = append(explanation.Causes, buildHangingCause(status, status.Hanging[i]))
	}
	switch o := findOutage(status, job); {
	case o != nil && isDue:
		explanation.Causes = append(explanation.Causes, buildOutageCause(status, *o, &job))
	case len(job.Failures) > 0:
		explanation.Causes = append(explanation.Causes, buildFailingJobCause(status, job))
	default:
		explanation.Causes = append(explanation.Causes, buildWaitingCause(job))
	}
	explanation.Summary = fmt.Sprintf("Key %q waits for job %s%s.", explanation.Key, job.ID, formatQueuedBehind(job))
	return nil
}
