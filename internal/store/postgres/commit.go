package postgres

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/later-queue/later/internal/store"
)

func (s *pgStore) commitGroup(requests []*shardRequest) error {
	// Every process locks queues in name order, which prevents deadlocks.
	slices.SortFunc(requests, func(a, b *shardRequest) int { return cmp.Compare(a.queue, b.queue) })
	var calls []call
	for _, r := range requests {
		calls = append(calls, r.calls...)
	}
	return s.db.execWrite(s.ctx, s.db.pool, calls...)
}

func (s *shard) Commit(ctx context.Context, c store.CommitBatch) error {
	if c.CommitSequence == s.commitSequence {
		return nil
	}
	q, db := s.queue, s.queue.store.db
	checkpoint, confirmCheckpoint := s.inbox.PrepareCheckpoint(&c)
	plan := s.planCommit(&c)

	var isOwner bool
	var last store.Seq
	p, e := &plan.parks, &plan.completions
	calls := []call{db.newCall("commit_batch", q.name, s.number, s.fencingToken, s.version+c.CommitSequence,
		int64(checkpoint), int64(c.Clock), c.Now.UnixNano(), plan.parkedCount, plan.keyQueuedCount, plan.usageDelta.Dead, -plan.usageDelta.Bytes,
		p.seq, p.keyQueue, p.index, p.due, p.attempts, p.failures, p.reason, p.metadata,
		plan.requeue, plan.unpark,
		int64(plan.run.first), int64(plan.run.last), plan.run.jobCount,
		e.seq, e.state, e.attempts, e.failures,
		plan.advance, plan.advanceKeys, store.DueIndex).scanInto(&isOwner)}
	calls = append(calls, s.buildControlCalls(&c)...)
	if len(c.Requeues) > 0 {
		calls = append(calls, db.newCall("last_place", q.name).scanInto(&last))
	}
	if err := q.store.commits.Submit(ctx, s.newRequest(calls...), 0); err != nil {
		return err
	}
	if !isOwner { // the fencing check in commit_batch rejected fencingToken
		s.lease.Revoke()
		return store.ErrLost
	}

	s.commitSequence, s.parkedCount, s.keyQueuedCount, s.dueFrom = c.CommitSequence, plan.parkedCount, plan.keyQueuedCount, plan.dueFrom
	s.commandJobsInInbox = nil
	confirmCheckpoint()
	if last > 0 {
		q.notifyAllOwners(last)
	}
	return nil
}

// A commitPlan is a CommitBatch as column arrays, and the shard's counters after it. A nil
// column is NULL, which commit_batch treats as empty.
type commitPlan struct {
	parks struct {
		seq, due                            []int64
		keyQueue, index, failures, metadata []pgtype.Text
		reason                              []string
		attempts                            []int32
	}
	completions struct {
		seq      []int64
		state    []string
		attempts []int32
		failures []pgtype.Text
	}
	run                      completedRun
	requeue, unpark, advance []int64
	advanceKeys              []string

	parkedCount, keyQueuedCount int64
	usageDelta                  store.Usage
	dueFrom                     store.Instant
}

func (s *shard) planCommit(c *store.CommitBatch) *commitPlan {
	plan := &commitPlan{parkedCount: s.parkedCount, keyQueuedCount: s.keyQueuedCount, dueFrom: s.dueFrom}
	latest := make(map[store.Seq]int, len(c.Parks)) // one statement may write a row only once
	for i := range c.Parks {
		latest[c.Parks[i].Seq] = i
	}
	for i := range c.Parks {
		if p := &c.Parks[i]; latest[p.Seq] == i {
			plan.addPark(p, s.inbox.IsInFlight(p.Seq))
		}
	}
	for _, seq := range c.Requeues {
		plan.requeue = append(plan.requeue, int64(seq))
		plan.unpark = append(plan.unpark, int64(seq))
	}
	if plan.parkedCount == 0 { // otherwise a parked job could lie inside the run's range
		plan.run = findLongestRun(s.inbox.InFlight(), c.Completions)
	}
	for i := range c.Completions {
		e := &c.Completions[i]
		plan.usageDelta = plan.usageDelta.Add(e.ComputeUsageDelta())
		if plan.run.first <= e.Seq && e.Seq <= plan.run.last {
			continue
		}
		if _, parkedNow := latest[e.Seq]; parkedNow || !s.inbox.IsInFlight(e.Seq) && !s.commandJobsInInbox[e.Seq] {
			plan.unpark = append(plan.unpark, int64(e.Seq))
		}
		plan.addCompletion(e, c.Clock)
	}
	plan.parkedCount -= int64(len(plan.unpark))
	return plan
}

// A completedRun is a range of consecutive inbox jobs that are done at their first attempt. The
// server completes them with one range scan instead of one lookup each.
type completedRun struct {
	first, last store.Seq
	jobCount    int
}

// maxRunGap limits the gap between sequence numbers in a run, so that the scan avoids the many
// deleted rows after a slow job.
const maxRunGap = 256

func findLongestRun(inFlight []store.Seq, completions []store.Completion) (longest completedRun) {
	done := make([]bool, len(inFlight))
	for i := range completions {
		if k, found := slices.BinarySearch(inFlight, completions[i].Seq); found {
			done[k] = completions[i].State == store.Done && completions[i].Attempts == 1
		}
	}
	jobs := 0
	for k, seq := range inFlight {
		switch {
		case !done[k]:
			jobs = 0
		case jobs > 0 && seq-inFlight[k-1] > maxRunGap:
			jobs = 1
		default:
			jobs++
		}
		if jobs > longest.jobCount {
			longest = completedRun{inFlight[k+1-jobs], seq, jobs}
		}
	}
	return longest
}

func (plan *commitPlan) addPark(p *store.Park, fromInbox bool) {
	c := &plan.parks
	c.seq, c.due = append(c.seq, int64(p.Seq)), append(c.due, int64(p.Due))
	c.keyQueue = append(c.keyQueue, pgtype.Text{String: p.Key, Valid: p.InKeyQueue})
	c.index = append(c.index, nullIfEmpty(p.Index))
	c.reason, c.metadata = append(c.reason, string(p.Reason)), append(c.metadata, nullIfEmpty(p.Metadata.Encode()))
	c.attempts, c.failures = append(c.attempts, int32(p.Attempts)), append(c.failures, encodeFailures(p.Failures))
	if fromInbox {
		plan.parkedCount++
		if p.InKeyQueue {
			plan.keyQueuedCount++
		}
	}
	if p.Index == store.DueIndex {
		plan.dueFrom = min(plan.dueFrom, p.Due)
	}
}

func (plan *commitPlan) addCompletion(e *store.Completion, clock store.Instant) {
	c := &plan.completions
	c.seq, c.state, c.attempts = append(c.seq, int64(e.Seq)), append(c.state, string(e.State)), append(c.attempts, int32(e.Attempts))
	if e.State == store.Done {
		c.failures = append(c.failures, pgtype.Text{})
	} else {
		c.failures = append(c.failures, encodeFailures(e.Failures))
	}
	if e.InKeyQueue {
		plan.keyQueuedCount--
	}
	if e.AdvancesKeyQueue() {
		plan.advance, plan.advanceKeys = append(plan.advance, int64(e.Seq)), append(plan.advanceKeys, e.Key)
		plan.dueFrom = min(plan.dueFrom, clock)
	}
}
