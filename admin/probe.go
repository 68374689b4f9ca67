package admin

import (
	"context"
	"errors"

	"github.com/later-queue/later/internal/store"
)

// These bound the extra work of one Retry, for each of two record sets.
const (
	maxProbeCommands = 16
	maxProbeScan     = 5 * MaxLimit
)

// requestProbes makes the other processes probe the target of retried, if it is down. Each
// process has its own circuit breaker (internal/scheduler/circuit_breaker.go), and a command
// reaches only the owner of its job's shard. A job's shard is not known here, so the commands
// are spread over the target's jobs.
func (q queueSnapshot) requestProbes(ctx context.Context, retried *store.Record) error {
	if q.Shards <= 1 || !q.down.includesTargetOf(retried) {
		return nil
	}
	// Every open circuit breaker has left a failed job, but that job's shard may since
	// have changed its owner. The jobs that have not been attempted cover that case.
	seen := map[store.ID]bool{retried.ID: true}
	for _, set := range []store.RecordSet{store.FailingJobs, store.PendingJobs} {
		ids, err := q.listJobsWaitingForTarget(ctx, set, retried.Target, seen)
		if err != nil {
			return err
		}
		commandCount := min(len(ids), maxProbeCommands)
		for i := range commandCount {
			command := store.Command{Kind: store.Retry, ID: ids[i*len(ids)/commandCount]}
			if err := q.store.SubmitCommand(ctx, q.Name, command); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
	}
	return nil
}

// listJobsWaitingForTarget returns the IDs that are not in seen, and adds them to it. It
// leaves out delayed and held jobs, which a Retry command would release.
func (q queueSnapshot) listJobsWaitingForTarget(ctx context.Context, set store.RecordSet, target string, seen map[store.ID]bool) (ids []store.ID, _ error) {
	query := store.Query{Set: set}
	for range maxProbeScan / MaxLimit {
		records, err := q.listRecords(ctx, MaxLimit, query)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			if r.Target == target && !seen[r.ID] && (r.Reason == store.ParkedForTarget || r.Reason == store.ParkedForRetry) {
				ids, seen[r.ID] = append(ids, r.ID), true
			}
			query.After = r.Cursor
		}
		if len(records) < MaxLimit {
			break
		}
	}
	return ids, nil
}
