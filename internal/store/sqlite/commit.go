package sqlite

import (
	"cmp"
	"context"
	"slices"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
)

func (s *shard) Commit(ctx context.Context, c store.CommitBatch) error {
	if c.CommitSequence == s.commitSequence {
		return nil
	}
	checkpoint, advanceCursor := s.prepareCheckpoint(&c)
	parked := s.parked
	parked.hasJobs = parked.hasJobs || len(c.Parks) > 0
	runs := groupDoneRuns(c.Completions)

	// Uninterruptible: the write must not commit after the shard has another owner.
	err := s.store.writer.executeRequest(ctx, &request{queue: s.name, uninterruptible: true, apply: func(q *txQueue) (_, err error) {
		q.checkpoint, q.clock = checkpoint, c.Clock
		if err = q.applyCommitBatch(&c, runs, parked.hasJobs); err == nil && parked.hasJobs {
			parked, err = loadParkedState(q.db, q.id)
		}
		return nil, err
	}})
	if err == nil {
		s.commitSequence, s.parked = c.CommitSequence, parked
		advanceCursor()
	}
	return err
}

// prepareCheckpoint calls [cursor.Cursor.PrepareCheckpoint]. A skip or an expiry in c invalidates
// the read-ahead page.
func (s *shard) prepareCheckpoint(c *store.CommitBatch) (checkpoint store.Seq, advanceCursor func()) {
	if cursor.MayCompleteUnpolled(c) {
		s.readAhead.discardPage()
	}
	return s.inbox.PrepareCheckpoint(c)
}

// A completionRun is a range of consecutive done jobs with equal attempts, which share their SQL
// statements.
type completionRun struct {
	first, last store.Seq
	attempts    int
}

func groupDoneRuns(completions []store.Completion) []completionRun {
	singles := make([]completionRun, 0, len(completions))
	for i := range completions {
		if e := &completions[i]; e.State == store.Done {
			singles = append(singles, completionRun{e.Seq, e.Seq, e.Attempts})
		}
	}
	slices.SortFunc(singles, func(a, b completionRun) int { return cmp.Compare(a.first, b.first) })
	runs := singles[:0]
	for _, r := range singles {
		if n := len(runs) - 1; n >= 0 && runs[n].last+1 == r.first && runs[n].attempts == r.attempts {
			runs[n].last = r.last
		} else {
			runs = append(runs, r)
		}
	}
	return runs
}

func (q *txQueue) applyCommitBatch(c *store.CommitBatch, done []completionRun, anyParked bool) error {
	if err := q.parkJobs(c.Parks); err != nil {
		return err
	}
	for _, seq := range c.Requeues {
		if err := q.requeueJob(seq); err != nil {
			return err
		}
	}
	for _, r := range done {
		err := q.db.exec(`INSERT OR FAIL INTO receipts (`+receiptColumns+`)
			SELECT coalesce(first_seq, seq), 'done', ?, ?, origin, pushed, key, token FROM pending_jobs WHERE seq BETWEEN ? AND ?`,
			c.Now.UnixNano(), int64(r.attempts), int64(r.first), int64(r.last))
		if err == nil {
			err = q.deleteJobs(r.first, r.last, anyParked)
		}
		if err != nil {
			return err
		}
	}
	for i := range c.Completions {
		if err := q.completeJob(&c.Completions[i], c); err != nil {
			return err
		}
	}
	for i := range c.Completions {
		if e := &c.Completions[i]; e.AdvancesKeyQueue() {
			if err := q.advanceKeyQueue(e.Key, c.Clock); err != nil {
				return err
			}
		}
	}
	if err := q.saveStates(c.States, c.Now); err != nil {
		return err
	}
	return q.saveOperatorState(c)
}

var upsertParkedRows = newMultiRowStatement(
	`INSERT OR REPLACE INTO parked (seq, queue, line, list, due, attempts, failures, reason, metadata) VALUES `, `(?,?,?,?,?,?,?,?,?)`, ``)

func (q *txQueue) parkJobs(parks []store.Park) error {
	values := make(args, 0, len(parks)*upsertParkedRows.parametersPerRow)
	for i := range parks {
		p := &parks[i]
		metadata := p.Metadata.Encode()
		values = append(values, int64(p.Seq), int64(q.id), textOrNull(p.InKeyQueue, p.Key), textOrNull(p.Index != "", p.Index),
			int64(p.Due), int64(p.Attempts), encodeFailures(p.Failures), string(p.Reason), textOrNull(metadata != "", metadata))
	}
	return upsertParkedRows.runInChunks(values, q.db.exec)
}

// textOrNull returns text if valid, and otherwise NULL.
func textOrNull(valid bool, text string) any {
	if valid {
		return text
	}
	return nil
}

var requeueJobSQL = `UPDATE pending_jobs SET seq = ?, first_seq = coalesce(first_seq, seq), delay = 0, checksum = checksum` + subtractChecksumTermSQL("delay") + ` WHERE seq = ?`

func (q *txQueue) requeueJob(seq store.Seq) error {
	q.LastSeq++
	err := q.db.exec(requeueJobSQL, int64(q.LastSeq), int64(seq))
	if err != nil {
		return err
	}
	return q.db.exec(`DELETE FROM parked WHERE seq = ?`, int64(seq))
}

// completeJob updates the counters for e, and moves its job to the dead-letter queue unless it is
// done. The rows of done jobs are moved per [completionRun].
func (q *txQueue) completeJob(e *store.Completion, c *store.CommitBatch) error {
	q.Usage = q.Add(e.ComputeUsageDelta())
	if e.State != store.Done {
		return q.moveToDeadLetters(e, c)
	}
	q.doneCount++
	return nil
}

func (q *txQueue) advanceKeyQueue(key string, due store.Instant) error {
	return q.db.exec(`UPDATE parked SET list = ?, due = ?
		WHERE seq = (SELECT seq FROM parked WHERE queue = ? AND line = ? ORDER BY seq LIMIT 1)`,
		store.DueIndex, int64(due), int64(q.id), key)
}

func (q *txQueue) moveToDeadLetters(e *store.Completion, c *store.CommitBatch) error {
	err := q.db.exec(`INSERT OR FAIL INTO dead (`+deadColumns+`)
		SELECT coalesce(first_seq, seq), ?, ?, ?, ?, ?, `+jobColumns+` FROM pending_jobs WHERE seq = ?`,
		string(e.State), c.Now.UnixNano(), int64(e.Attempts), encodeFailures(e.Failures), int64(e.Size), int64(e.Seq))
	if err != nil {
		return err
	}
	return q.deleteJobs(e.Seq, e.Seq, true)
}

func (q *txQueue) deleteJobs(first, last store.Seq, maybeParked bool) error {
	if q.hasTargets {
		if err := q.addTargetUsageOfRows(first, last, -1); err != nil {
			return err
		}
	}
	err := q.db.exec(`DELETE FROM pending_jobs WHERE seq BETWEEN ? AND ?`, int64(first), int64(last))
	if err != nil || !maybeParked {
		return err
	}
	return q.db.exec(`DELETE FROM parked WHERE seq BETWEEN ? AND ?`, int64(first), int64(last))
}
