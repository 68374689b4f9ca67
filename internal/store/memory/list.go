package memory

import (
	"context"
	"time"

	"github.com/later-queue/later/internal/store"
)

// FindJob implements [store.Store].
func (s *Store) FindJob(_ context.Context, name string, ref store.JobRef) (store.Record, error) {
	q, err := s.lockQueue(name)
	if err != nil {
		return store.Record{}, err
	}
	defer q.mu.Unlock()
	return q.findByRef(ref)
}

func (q *queue) findByRef(ref store.JobRef) (store.Record, error) {
	id := ref.ID
	if ref.Token != "" {
		id = q.tokens[ref.Token].ID
	}
	record, found := q.findByID(id)
	if !found {
		return store.Record{}, store.ErrNotFound
	}
	return trimRecord(record, ref.WithPayload, ref.MaxQueuedBehind), nil
}

func (q *queue) findByID(id store.ID) (store.Record, bool) {
	if id.Origin != q.origin {
		return store.Record{}, false
	}
	if number := q.receipts.numberBySeq.get(id.Seq); number != 0 {
		return q.buildReceiptRecord(number), true
	}
	seq, requeued := q.requeuedSeqs[id.Seq]
	if !requeued {
		seq = id.Seq
	}
	if j := q.pending.get(seq); j != nil && j.ID == id {
		return q.buildPendingRecord(j), true
	}
	return q.deadLetters.Get(id.Seq)
}

func (q *queue) buildPendingRecord(j *job) store.Record {
	r := store.Record{
		Job: j.Job, History: j.History, State: store.Pending, Cursor: store.PageCursor{Seq: j.Seq},
		Parked: j.parked, InKeyQueue: j.InKeyQueue, Index: j.index, Due: j.Due, Reason: j.Reason,
	}
	if j.InKeyQueue && j.index != "" {
		r.QueuedBehind = len(q.keyQueues[j.Key]) - 1
	}
	return r
}

func (q *queue) buildReceiptRecord(number store.Seq) store.Record {
	r := q.receipts.byNumber.get(number)
	return store.Record{
		Job:         store.Job{ID: store.ID{Origin: q.origin, Seq: r.seq}, Key: r.key, Token: r.token, Pushed: time.Unix(0, r.pushed)},
		History:     store.History{Attempts: r.attempts},
		State:       r.state,
		CompletedAt: time.Unix(0, r.completedAt),
		IsReceipt:   true,
		Cursor:      store.PageCursor{Seq: number},
	}
}

func trimRecord(r store.Record, keepPayload bool, maxQueuedBehind int) store.Record {
	r.QueuedBehind = min(r.QueuedBehind, maxQueuedBehind)
	if r.PayloadBytes = len(r.Payload); !keepPayload {
		r.Payload, r.Action = nil, nil
	}
	return r
}

// ListJobs implements [store.Store].
func (s *Store) ListJobs(_ context.Context, name string, query store.Query) (records []store.Record, err error) {
	q, err := s.lockQueue(name)
	if err != nil {
		return nil, err
	}
	defer q.mu.Unlock()

	add := func(r store.Record) bool {
		r = trimRecord(r, query.WithPayloads, query.MaxQueuedBehind)
		records = append(records, r)
		query.Budget.Consume(r.Size())
		return !query.Budget.IsExhausted()
	}
	switch query.Set {
	case store.DeadJobs:
		q.deadLetters.Ascend(query.After.Seq+1, func(_ store.Seq, r store.Record) bool { return add(r) })
	case store.Receipts:
		q.listReceipts(query.After.Seq, add)
	default:
		q.listPending(query, add)
	}
	return records, nil
}

func (q *queue) listReceipts(after store.Seq, add func(store.Record) bool) {
	number := q.receipts.lastNumber
	if after != 0 {
		number = min(number, after-1)
	}
	for number > q.receipts.lastDeleted && add(q.buildReceiptRecord(number)) {
		number--
	}
}

// listPending may visit every pending job, which is cheap in memory.
func (q *queue) listPending(query store.Query, add func(store.Record) bool) {
	j := q.pending.get(query.After.Seq)
	if j == nil {
		j = q.oldest
	}
	for ; j != nil; j = j.newer {
		switch {
		case j.Seq <= query.After.Seq:
		case query.Set == store.FailingJobs && len(j.Failures) == 0:
		case query.Set == store.InboxJobs && j.parked:
		case query.Set == store.KeyQueueJobs && (!j.InKeyQueue || j.Key != query.Key):
		case !add(q.buildPendingRecord(j)):
			return
		}
	}
}
