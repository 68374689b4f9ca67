package sqlite

import (
	"context"
	"fmt"
	"time"

	"github.com/later-queue/later/internal/store"
)

// These select the columns of a [recordRow]. ?1 is the queue ID, ?2 includes payloads, and ?3 limits
// the count of jobs queued behind.
var (
	selectPending = buildSelectPending("?2")
	selectDead    = `SELECT seq, ` + jobColumnsWithPayloadIf("?2") + `, attempts, failures, state, ended,
		seq, octet_length(payload), 0, 0, 0, NULL, 0, NULL, NULL, 0 FROM dead`
	selectReceipts = `SELECT seq, origin, pushed, 0, 0, 0, key, '', token, NULL, NULL, attempts, NULL, state, ended,
		seq, 0, 1, 0, 0, NULL, 0, NULL, NULL, 0 FROM receipts`

	// A single statement, so that a job that completes concurrently is found in exactly one table.
	selectByID = selectPending + ` FROM pending_jobs LEFT JOIN parked USING (seq) WHERE first_seq = ?4 OR seq = ?4 AND first_seq IS NULL
		UNION ALL ` + selectDead + ` WHERE seq = ?4
		UNION ALL ` + selectReceipts + ` WHERE seq = ?4`

	// These select the rows with a seq in (?4, ?5]. ?6 is a key.
	selectSet = [...]string{
		store.PendingJobs: selectPending + ` FROM pending_jobs LEFT JOIN parked USING (seq) WHERE seq > ?4 AND seq <= ?5 ORDER BY seq`,
		store.FailingJobs: selectPending + ` FROM parked INDEXED BY parked_failing CROSS JOIN pending_jobs USING (seq)
			WHERE parked.seq > ?4 AND parked.seq <= ?5 AND failures IS NOT NULL ORDER BY parked.seq`,
		store.InboxJobs: selectPending + ` FROM pending_jobs LEFT JOIN parked USING (seq)
			WHERE seq > ?4 AND seq <= ?5 AND parked.seq IS NULL ORDER BY seq`,
		store.KeyQueueJobs: selectPending + ` FROM parked INDEXED BY parked_lines CROSS JOIN pending_jobs USING (seq)
			WHERE queue = ?1 AND line = ?6 AND parked.seq > ?4 AND parked.seq <= ?5 ORDER BY parked.seq`,
		store.DeadJobs: selectDead + ` WHERE seq > ?4 AND seq <= ?5 ORDER BY seq`,
		store.Receipts: selectReceipts + ` WHERE seq > ?4 AND seq <= ?5 ORDER BY seq DESC`,
	}
)

func buildSelectPending(payloadCondition string) string {
	return fmt.Sprintf(`SELECT coalesce(first_seq, pending_jobs.seq), %s, attempts, failures, 'pending', 0,
		pending_jobs.seq, octet_length(payload), 0, parked.seq IS NOT NULL, line IS NOT NULL, list, due, reason, metadata,
		CASE WHEN ?3 AND line IS NOT NULL AND list IS NOT NULL THEN
			(SELECT count(*) - 1 FROM (SELECT 1 FROM parked AS p WHERE p.queue = ?1 AND p.line = parked.line LIMIT ?3 + 1)) END`,
		jobColumnsWithPayloadIf(payloadCondition))
}

// FindJob implements [store.Store].
func (s *Store) FindJob(_ context.Context, name string, ref store.JobRef) (store.Record, error) {
	q, _, err := loadQueue(s.readers, name)
	if err != nil {
		return store.Record{}, err
	}
	return findRecord(s.readers, q.id, ref)
}

func findRecord(db querier, queue queueID, ref store.JobRef) (store.Record, error) {
	id := ref.ID
	if ref.Token != "" {
		id = store.ID{}
		_, err := queryRow(db, `SELECT origin, seq FROM tokens WHERE queue = ? AND token = ?`,
			args{int64(queue), ref.Token}, (*int64)(&id.Origin), (*int64)(&id.Seq))
		if err != nil {
			return store.Record{}, err
		}
	}
	var row recordRow
	found, err := queryRow(db, selectByID, args{int64(queue), ref.WithPayload, int64(ref.MaxQueuedBehind), int64(id.Seq)}, row.scanTargets()...)
	if err != nil {
		return store.Record{}, err
	}
	if !found || row.job.ID != id || !queue.containsJob(id) {
		return store.Record{}, store.ErrNotFound
	}
	return row.toRecord(ref.WithPayload), nil
}

// ListJobs implements [store.Store].
func (s *Store) ListJobs(_ context.Context, name string, query store.Query) (records []store.Record, err error) {
	q, _, err := loadQueue(s.readers, name)
	if err != nil {
		return nil, err
	}
	after, last := max(query.After.Seq, q.id.baseSeq()), q.id.maxSeq()
	switch {
	case query.Set == store.InboxJobs:
		after = max(after, q.checkpoint)
	case query.Set == store.Receipts && query.After.Seq != 0:
		after, last = q.id.baseSeq(), min(last, query.After.Seq-1)
	}
	var row recordRow
	budget := query.Budget
	err = s.readers.forEachRow(selectSet[query.Set], args{int64(q.id), query.WithPayloads, int64(query.MaxQueuedBehind), int64(after), int64(last), query.Key},
		row.scanTargets(), func() bool {
			records = append(records, row.toRecord(query.WithPayloads))
			budget.Consume(row.job.Size())
			return !budget.IsExhausted()
		})
	return records, err
}

// A recordRow is the scan target for a row of pending_jobs, dead or receipts.
type recordRow struct {
	jobRow
	partial     store.Record
	completedAt int64
}

func (r *recordRow) scanTargets() []any {
	rest := &r.partial
	return r.jobRow.scanTargets(&r.attempts, &r.failures, (*string)(&rest.State), &r.completedAt, (*int64)(&rest.Cursor.Seq),
		&rest.PayloadBytes, &rest.IsReceipt, &rest.Parked, &rest.InKeyQueue, &rest.Index, (*int64)(&rest.Due),
		(*string)(&rest.Reason), &r.metadata, &rest.QueuedBehind)
}

func (r *recordRow) toRecord(hasPayload bool) store.Record {
	e, record := r.toEntry(0, false), r.partial
	record.Job, record.History = e.Job, e.History
	record.Damaged = e.Damaged && hasPayload && !record.IsReceipt
	if record.State != store.Pending {
		record.CompletedAt = time.Unix(0, r.completedAt)
	}
	return record
}
