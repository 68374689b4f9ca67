package postgres

import (
	"context"
	"math"
	"time"

	"github.com/later-queue/later/internal/store"
)

func (s *pgStore) FindJob(ctx context.Context, name string, ref store.JobRef) (store.Record, error) {
	records, err := s.queryRecords(ctx, s.db.newCall("find_job", name, int64(ref.ID.Origin), int64(ref.ID.Seq), ref.Token, ref.WithPayload, ref.MaxQueuedBehind))
	if err != nil {
		return store.Record{}, err
	}
	if len(records) == 0 {
		return store.Record{}, store.ErrNotFound
	}
	return records[0], nil
}

var pendingSetNames = map[store.RecordSet]string{
	store.PendingJobs: "pending", store.FailingJobs: "failing", store.InboxJobs: "inbox", store.KeyQueueJobs: "line",
}

func (s *pgStore) ListJobs(ctx context.Context, name string, q store.Query) ([]store.Record, error) {
	after, jobs := int64(q.After.Seq), min(q.Budget.Jobs, math.MaxInt32)
	var c call
	switch q.Set {
	case store.DeadJobs:
		c = s.db.newCall("list_dead_jobs", name, after, jobs, q.Budget.Bytes, q.WithPayloads)
	case store.Receipts:
		if after == 0 {
			after = math.MaxInt64
		}
		c = s.db.newCall("list_job_receipts", name, after, q.After.Tiebreaker, jobs)
	default:
		c = s.db.newCall("list_pending_jobs", name, pendingSetNames[q.Set], q.Key, after, jobs, q.Budget.Bytes, q.WithPayloads, q.MaxQueuedBehind)
	}
	records, err := s.queryRecords(ctx, c)
	for i := range records { // the server counts only the payloads
		if q.Budget.Consume(records[i].Size()); q.Budget.IsExhausted() {
			return records[:i+1], err
		}
	}
	return records, err
}

// queryRecords runs a call that returns rows of the SQL type record_row.
func (s *pgStore) queryRecords(ctx context.Context, c call) (records []store.Record, err error) {
	if err := s.checkOpen(ctx); err != nil {
		return nil, err
	}
	var row jobRow
	var r store.Record
	var completedAt int64
	dest := row.scanTargets(&r.State, &completedAt, &r.PayloadBytes, &r.IsReceipt, &r.Parked, &r.InKeyQueue, &r.Index, &r.Due, &r.QueuedBehind)
	err = execRead(ctx, s.db.pool, c.scanEach(dest, func() {
		r.Job, r.History = row.decode()
		r.Reason = row.reason
		r.Cursor, r.CompletedAt = store.PageCursor{Seq: store.Seq(row.seq)}, time.Time{}
		if r.IsReceipt {
			r.Cursor.Tiebreaker = int64(r.ID.Origin)
		}
		if r.State != store.Pending {
			r.CompletedAt = time.Unix(0, completedAt)
		}
		records = append(records, r)
	}))
	if err != nil {
		return nil, err
	}
	return records, nil
}
