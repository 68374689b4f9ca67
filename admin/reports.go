package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/store"
)

// downTargets is what the shards' reports say about open circuit breakers.
type downTargets struct {
	names       map[string]bool // not masked
	hasUnlisted bool            // more targets are down than the reports name
}

func collectDownTargets(reports []store.Report) downTargets {
	down := downTargets{names: map[string]bool{}}
	for _, report := range reports {
		down.hasUnlisted = down.hasUnlisted || report.DownTargetCount > len(report.Outages)
		for _, o := range report.Outages {
			down.names[o.Target] = true
		}
	}
	return down
}

// includesTargetOf reports whether the job's target is down. For a target that the reports
// do not name, the evidence is a failed probe: only that is parked for its target with a failure.
func (d downTargets) includesTargetOf(r *store.Record) bool {
	return d.names[r.Target] || d.hasUnlisted && r.Reason == store.ParkedForTarget && len(r.Failures) > 0
}

// mergeOutages merges the shards' reports, keeping the latest failure of each target.
func (q queueSnapshot) mergeOutages() (downTargetCount int, outages []Outage) {
	outages = []Outage{}
	for _, report := range q.Reports {
		downTargetCount = max(downTargetCount, report.DownTargetCount)
		for _, o := range report.Outages {
			outages = append(outages, Outage{Target: o.Target, Since: o.Since, Probes: o.Probes, Last: Failure{o.LastFailure.At, o.LastFailure.Error}, NextProbe: o.NextProbe})
		}
	}
	slices.SortFunc(outages, func(a, b Outage) int { return cmp.Or(cmp.Compare(a.Target, b.Target), b.Last.At.Compare(a.Last.At)) })
	outages = slices.CompactFunc(outages, func(a, b Outage) bool { return a.Target == b.Target })
	slices.SortStableFunc(outages, func(a, b Outage) int { return a.Since.Compare(b.Since) })
	for i := range outages {
		if outages[i].Target = redact.MaskText(outages[i].Target); q.Paused || q.Owned == 0 {
			outages[i].NextProbe = time.Time{}
		}
	}
	return max(downTargetCount, len(outages)), outages
}

// mergeHangingTargets merges the shards' reports, and leaves out the targets that are down.
func (q queueSnapshot) mergeHangingTargets() []HangingTarget {
	merged, indexByTarget := []HangingTarget{}, map[string]int{}
	if q.Owned == 0 { // no attempt is running, so a crashed process has left these reports
		return merged
	}
	for _, report := range q.Reports {
		for _, h := range report.Hanging {
			if i, exists := indexByTarget[h.Target]; exists {
				// The shards of one process repeat its report, so a sum would be too high.
				merged[i].Running = max(merged[i].Running, h.Running)
				if h.Since.Before(merged[i].Since) {
					merged[i].Since = h.Since
				}
			} else if !q.down.names[h.Target] {
				indexByTarget[h.Target] = len(merged)
				merged = append(merged, HangingTarget{Target: redact.MaskText(h.Target), Since: h.Since, Running: h.Running})
			}
		}
	}
	slices.SortFunc(merged, func(a, b HangingTarget) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Target, b.Target)) })
	return merged
}
