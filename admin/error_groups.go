package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/store"
)

// maxListedTargets bounds [ErrorGroup.Targets].
const maxListedTargets = 5

// A jobGroup is a set of failing jobs whose last errors differ only in their values.
type jobGroup struct {
	records     []*store.Record // in the order of the store's listing
	messages    []parsedError   // the last error of each record
	codeIndexes []int           // of the values that distinguish this group from others
}

func getLastFailure(r *store.Record) store.Failure { return r.Failures[len(r.Failures)-1] }

// groupByError groups records, which must have failures. The largest group comes first.
func groupByError(records []store.Record) (groups []jobGroup) {
	var all jobGroup
	for i := range records {
		all.records = append(all.records, &records[i])
		all.messages = append(all.messages, parseError(getLastFailure(&records[i]).Error))
	}
	for _, similar := range all.splitByKey(nil) {
		groups = append(groups, similar.splitByKey(findCodeIndexes(similar.messages))...)
	}
	slices.SortStableFunc(groups, func(a, b jobGroup) int { return cmp.Compare(len(b.records), len(a.records)) })
	return groups
}

func (g jobGroup) splitByKey(codeIndexes []int) (groups []jobGroup) {
	indexByKey := map[string]int{}
	for i, message := range g.messages {
		key := message.buildKey(codeIndexes)
		index, exists := indexByKey[key]
		if !exists {
			index, indexByKey[key] = len(groups), len(groups)
			groups = append(groups, jobGroup{codeIndexes: codeIndexes})
		}
		groups[index].records = append(groups[index].records, g.records[i])
		groups[index].messages = append(groups[index].messages, message)
	}
	return groups
}

// chooseExample returns the first job that blocks others, or else the first job.
func (g jobGroup) chooseExample() *store.Record {
	return g.records[max(0, slices.IndexFunc(g.records, func(r *store.Record) bool { return r.QueuedBehind > 0 }))]
}

// findStartTime returns the earliest time since which a job has failed only with the group's error.
func (g jobGroup) findStartTime() time.Time {
	key, start := g.messages[0].buildKey(g.codeIndexes), getLastFailure(g.records[0]).At
	for _, r := range g.records {
		first := r.Failures[0].At
		if at := time.Unix(0, int64(r.Metadata.FirstFailedAt)); at.Before(first) && !at.Before(r.Pushed) {
			first = at // the oldest failures are no longer stored
		}
		if !first.Before(start) {
			continue
		}
		for i, f := range slices.Backward(r.Failures[:len(r.Failures)-1]) {
			if f.Error != r.Failures[i+1].Error && parseError(f.Error).buildKey(g.codeIndexes) != key {
				first = r.Failures[i+1].At
				break
			}
		}
		if first.Before(start) {
			start = first
		}
	}
	return start
}

// buildSummary returns the group's description, and a text that each of its errors contains.
func (g jobGroup) buildSummary(isLowerBound bool) (_ ErrorGroup, searchText string) {
	segments := splitCommonText(g.messages)
	summary := ErrorGroup{Error: strings.Join(segments, "…"), Count: len(g.records), More: isLowerBound, Targets: []string{}}
	jobCountByTarget := map[string]int{}
	for _, r := range g.records {
		if r.Target != "" {
			jobCountByTarget[r.Target]++
		}
		if r.QueuedBehind > 0 {
			summary.Blocking++
		}
	}
	targets := slices.SortedFunc(maps.Keys(jobCountByTarget), func(a, b string) int {
		return cmp.Or(cmp.Compare(jobCountByTarget[b], jobCountByTarget[a]), cmp.Compare(a, b))
	})
	summary.TargetCount = len(targets)
	for _, target := range targets[:min(len(targets), maxListedTargets)] {
		summary.Targets = append(summary.Targets, redact.MaskText(target))
	}
	return summary, chooseSearchText(segments)
}
