package memory

import (
	"context"
	"time"

	"github.com/later-queue/later/internal/store"
)

// MaxReceipts limits a queue's receipts. Beyond it the oldest is deleted before its
// retention ends, or memory would grow with the throughput.
const MaxReceipts = 100_000

// A receiptLog numbers receipts from 1, in completion order.
type receiptLog struct {
	byNumber                seqTable[receipt]
	numberBySeq             seqTable[store.Seq] // keyed by the Seq in the job's ID
	lastDeleted, lastNumber store.Seq           // the retained numbers are (lastDeleted, lastNumber]
}

type receipt struct {
	seq                 store.Seq
	key, token          string
	state               store.State
	pushed, completedAt int64
	attempts            int
}

// storeCompleted stores a receipt for a done job, and moves any other to the dead-letter queue.
func (q *queue) storeCompleted(r store.Record) {
	if r.State == store.Done {
		q.doneCount++
		q.addReceipt(r)
		return
	}
	q.deadLetters.Set(r.ID.Seq, r)
}

func (q *queue) addReceipt(r store.Record) {
	if q.receipts.lastNumber-q.receipts.lastDeleted == MaxReceipts {
		q.deleteOldestReceipt()
	}
	q.receipts.lastNumber++
	q.receipts.byNumber.add(q.receipts.lastNumber, receipt{r.ID.Seq, r.Key, r.Token, r.State, r.Pushed.UnixNano(), r.CompletedAt.UnixNano(), r.Attempts})
	q.receipts.numberBySeq.add(r.ID.Seq, q.receipts.lastNumber)
}

func (q *queue) deleteOldestReceipt() {
	q.receipts.lastDeleted++
	r := q.receipts.byNumber.pop(q.receipts.lastDeleted)
	q.receipts.numberBySeq.pop(r.seq)
	delete(q.tokens, r.token)
	if completedAt := time.Unix(0, r.completedAt); completedAt.After(q.admission.RetentionCutoff) {
		q.admission.RetentionCutoff = completedAt
	}
}

// DeleteExpiredReceipts implements [store.Store].
func (s *Store) DeleteExpiredReceipts(_ context.Context, name string, now time.Time, retention time.Duration) error {
	cutoff := now.Add(-retention).UnixNano()
	for {
		q, err := s.lockQueue(name)
		if err != nil {
			return err
		}
		expired := q.receipts.lastDeleted < q.receipts.lastNumber && q.receipts.byNumber.get(q.receipts.lastDeleted+1).completedAt < cutoff
		if expired {
			q.deleteOldestReceipt()
		}
		q.mu.Unlock()
		if !expired {
			return nil
		}
	}
}

// ResolveDeadLetters implements [store.Store].
func (s *Store) ResolveDeadLetters(_ context.Context, name string, resolution store.Resolution, ids []store.ID) (found int, err error) {
	q, err := s.lockQueue(name)
	if err != nil {
		return 0, err
	}
	defer q.mu.Unlock()

	for _, id := range ids {
		r, ok := q.deadLetters.Get(id.Seq)
		if !ok || r.ID != id {
			continue
		}
		found++
		q.deadLetters.Delete(id.Seq)
		q.admission.Dead--
		if resolution.Replay {
			r.TTL = 0
			q.admission.Pending++
			q.requeueJob(r.Job)
		} else {
			r.CompletedAt = resolution.Now
			q.admission.Bytes -= int64(r.Size())
			q.addReceipt(r)
		}
	}
	return found, nil
}
