package scheduler

import (
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	// maxReportedTargets bounds each list of a report, which is written with each failed probe.
	maxReportedTargets = 20

	// A target is reported as hanging when an attempt has run for minHangThreshold, and for
	// twice as long as recent successes took, while none of the target's attempts succeeded.
	minHangThreshold = 5 * time.Second
)

// A healthReport is the state behind a [store.Report].
type healthReport struct {
	openTargets    []*target // in the order in which their circuits opened
	hangingTargets []*target // at most one for each worker
	nextHangCheck  store.Instant
	revision       reportRevision
}

// A reportRevision counts the changes to the content of a [store.Report].
type reportRevision struct {
	targets int // a target was added or removed, which triggers a commit
	probes  int // a probe failed, which waits for the next commit
}

func (h *healthReport) addOpenTarget(t *target) {
	h.openTargets = append(h.openTargets, t)
	h.revision.targets++
}

func (h *healthReport) removeOpenTarget(t *target) {
	h.openTargets = removeTarget(h.openTargets, t)
	h.revision.targets++
}

func removeTarget(targets []*target, t *target) []*target {
	i := slices.Index(targets, t)
	return slices.Delete(targets, i, i+1)
}

// computeHangThreshold is at most half of the timeout, so that a hang shows before that.
func (q *Queue) computeHangThreshold() time.Duration {
	return min(max(minHangThreshold, 2*q.recentDurations.peakSuccess), max(q.policy.Timeout/2, time.Second))
}

func (q *Queue) findHangingTargets(now Now) {
	h, threshold := &q.health, q.computeHangThreshold()
	h.nextHangCheck = store.Never
	for j := q.runningJobs.first; j != nil; j = j.next {
		t := j.target
		switch since := max(j.startedAt, t.lastSuccess); {
		case j.stuck || t.hangingSince != 0:
		case now.Tick.Sub(since) < threshold:
			h.nextHangCheck = min(h.nextHangCheck, since.Add(threshold))
		default:
			t.hangingSince = since
			h.hangingTargets = append(h.hangingTargets, t)
			h.revision.targets++
		}
	}
}

func (q *Queue) clearHanging(t *target, now Now) {
	if h := &q.health; t.hangingSince != 0 {
		t.hangingSince = 0
		h.hangingTargets = removeTarget(h.hangingTargets, t)
		h.nextHangCheck = min(h.nextHangCheck, now.Tick.Add(q.computeHangThreshold()))
		h.revision.targets++
	}
}

// buildReport returns the report for the shard's next commit, or nil if it is unchanged.
func (s *Shard) buildReport(now Now) *store.Report {
	h := &s.queue.health
	if s.reportedRevision == h.revision || s.queue.policy.CommandsOnly {
		return nil
	}
	s.reportedRevision = h.revision
	report := &store.Report{DownTargetCount: len(h.openTargets)}
	for _, t := range h.openTargets[:min(len(h.openTargets), maxReportedTargets)] {
		report.Outages = append(report.Outages, store.Outage{
			Target: t.name, Since: now.toWallTime(t.openedAt), Probes: t.failedProbes, LastFailure: t.lastProbeError,
			NextProbe: now.toWallTime(max(t.getNextProbeTime(), t.nextStart, now.Tick)),
		})
	}
	for _, t := range h.hangingTargets[:min(len(h.hangingTargets), maxReportedTargets)] {
		report.Hanging = append(report.Hanging, store.HangingTarget{Target: t.name, Since: now.toWallTime(t.hangingSince), Running: t.busy.jobs})
	}
	return report
}
