package sqlite

import (
	"fmt"
	"slices"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
)

// A transactor turns a batch of requests into one transaction.
type transactor struct {
	db *conn

	queues      map[string]*txQueue // a cache, valid until another process writes
	dataVersion uint32              // of the file after the last commit
	touched     []*txQueue
	updates     []inboxUpdate // the buffer that commitBatch returns
}

// A txQueue is a queue's state within the open transaction.
type txQueue struct {
	queue
	targetCounters
	db       *conn
	appended []*store.Job // inserted together, just before the commit
	changed  bool         // by anything other than appended
}

func (q *txQueue) saveCounters() error {
	if err := q.saveTargetUsage(); err != nil {
		return err
	}
	return q.saveRow(q.db)
}

// An inboxUpdate is the effect of a committed transaction on one queue's inbox.
type inboxUpdate struct {
	queue    queueID
	lastSeq  store.Seq
	appended []*store.Job
}

// publishTo passes the appended jobs to inbox in memory, which saves the owner a read.
func (u inboxUpdate) publishTo(inbox *cursor.Cursor) {
	count := store.Seq(len(u.appended))
	if count == 0 || u.appended[0].ID.Seq != u.lastSeq-count+1 { // requeued or replayed jobs lie among them
		inbox.NotifyAppended(u.lastSeq)
		return
	}
	entries := make([]store.Entry, count)
	for i, job := range u.appended {
		entries[i] = store.Entry{Job: *job, Seq: job.ID.Seq}
	}
	inbox.BufferAppended(u.lastSeq-count, u.lastSeq, entries)
}

// commitBatch applies batch in the open transaction, and commits it. It returns an
// update for each queue in batch, in a slice that is valid until the next call.
func (t *transactor) commitBatch(batch []*request) ([]inboxUpdate, error) {
	t.touched = t.touched[:0]
	err := t.applyRequests(batch)
	if err == nil {
		// On a full disk the commit record is not written. After other errors it may be.
		if err = t.db.exec("COMMIT"); err != nil && !isDiskFull(err) {
			err = fmt.Errorf("%w: %w", store.ErrMaybeStored, err)
		}
	}
	if err != nil {
		_ = t.db.exec("ROLLBACK") // fails only if SQLite has rolled back already
		clear(t.queues)
		if isDiskFull(err) {
			return nil, fmt.Errorf("%w: there is no space left on the disk: %w", store.ErrFull, err)
		}
		return nil, fmt.Errorf("cannot write to the store: %w", err)
	}

	if t.dataVersion, err = t.db.driver.FileControlDataVersion("main"); err != nil {
		clear(t.queues)
	}
	t.updates = t.updates[:0]
	for _, q := range t.touched {
		t.updates = append(t.updates, inboxUpdate{queue: q.id, lastSeq: q.LastSeq, appended: q.appended})
		q.appended, q.changed = nil, false
	}
	return t.updates, nil
}

func (t *transactor) applyRequests(batch []*request) error {
	if version, err := t.db.driver.FileControlDataVersion("main"); err != nil || version != t.dataVersion {
		clear(t.queues)
	}
	for _, r := range batch {
		q, err := t.getQueue(r.queue)
		if err != nil {
			return err
		}
		before, appended := q.queue, len(q.appended)
		if r.rejection, err = r.apply(q); err != nil {
			return err
		}
		q.changed = q.changed || q.queue != before && len(q.appended) == appended
	}
	for _, q := range t.touched {
		err := insertJobs(t.db, q.appended)
		if err == nil && (q.changed || q.LastSeq-q.savedLastSeq > maxUncountedJobs) {
			err = q.saveCounters()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transactor) getQueue(name string) (*txQueue, error) {
	q := t.queues[name]
	if q == nil {
		row, found, err := loadQueue(t.db, name)
		if err == nil && !found {
			row, err = createQueue(t.db, name)
		}
		if err != nil {
			return nil, err
		}
		q = &txQueue{queue: row, db: t.db}
		if err := q.loadTargetCounters(); err != nil {
			return nil, err
		}
		t.queues[name] = q
	}
	if !slices.Contains(t.touched, q) {
		t.touched = append(t.touched, q)
	}
	return q, nil
}
