package sqlite

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/groupcommit"
	"github.com/later-queue/later/internal/syncutil"
)

const (
	// lockTimeout bounds the wait for another process to finish writing.
	lockTimeout = 10 * time.Second

	// smallRequestBytes is [groupcommit.Queue.SmallRequestBytes]. The write-ahead
	// log and the page cache hold a full batch without growing.
	smallRequestBytes = 4 << 10
)

var (
	errLocked     = errors.New("cannot write to the store: another process is holding its write lock")
	errFailedSync = errors.New("the disk failed a sync, so the store takes no writes until it is opened again")
)

// A writer is the store's group commit: it commits the queued requests as one transaction, so that any
// number of callers share one fsync. The goroutine that holds leaderLock is the leader, and commits
// for all.
//
// A single caller is its own leader, because two thread wake-ups take half as long as the fsync.
type writer struct {
	transactor
	reserve    *diskReserve
	owned      *shardRegistry // receives the jobs of each transaction; nil in a replica
	wake       chan struct{}
	leaderLock chan struct{} // a semaphore that guards db

	mu                 sync.Mutex
	waiting            groupcommit.Queue[*request]
	lastBatchWasShared bool  // the last transaction had several requests
	stopErr            error // if not nil, every write fails with it
}

// A request is one caller's part of a transaction.
type request struct {
	queue        string
	payloadBytes int // counted against the batch size limit

	// apply performs the write. A rejection fails only this request, and apply must then have written
	// nothing. An err fails the whole transaction.
	apply func(q *txQueue) (rejection, err error)

	// uninterruptible waits for the result of a commit in progress even after the context is done.
	uninterruptible bool

	rejection error
	result    chan error
}

// Size implements [groupcommit.Request].
func (r *request) Size() int { return r.payloadBytes }

func newWriter(dir string, db *conn, owned *shardRegistry) *writer {
	return &writer{
		transactor: transactor{db: db, queues: map[string]*txQueue{}},
		reserve:    &diskReserve{dir: dir, db: db},
		owned:      owned,
		wake:       make(chan struct{}, 1),
		leaderLock: make(chan struct{}, 1),
		waiting:    groupcommit.Queue[*request]{SmallRequestBytes: smallRequestBytes},
	}
}

// write runs apply in a transaction, and returns once that is committed.
func (w *writer) write(ctx context.Context, queue string, apply func(q *txQueue) (rejection, err error)) error {
	return w.executeRequest(ctx, &request{queue: queue, apply: apply})
}

func (w *writer) executeRequest(ctx context.Context, r *request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.result = make(chan error, 1)
	// An fsync cannot be interrupted, so a caller with a deadline never becomes the leader.
	_, hasDeadline := ctx.Deadline()
	isLeader, err := w.enqueueRequest(r, !hasDeadline)
	if err != nil {
		return err
	}
	if isLeader {
		w.commitAsLeader(w.db.exec("BEGIN IMMEDIATE"))
	}
	result, err := groupcommit.WaitForResult(ctx, r.result, func() bool { return w.withdrawRequest(r) },
		groupcommit.WaitOptions{Backend: "the disk", Uninterruptible: r.uninterruptible})
	if err != nil {
		return err
	}
	return result
}

// enqueueRequest queues r. If isLeader, the caller holds leaderLock and must call commitAsLeader.
func (w *writer) enqueueRequest(r *request, mayLead bool) (isLeader bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopErr != nil {
		return false, w.stopErr
	}
	if w.waiting.Enqueue(r); w.waiting.Len() > 1 {
		return false, nil
	}
	if mayLead && !w.lastBatchWasShared {
		select {
		case w.leaderLock <- struct{}{}:
			return true, nil
		default:
		}
	}
	syncutil.Notify(w.wake)
	return false, nil
}

// withdrawRequest removes r from the queue, and returns false if r is already in a batch.
func (w *writer) withdrawRequest(r *request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting.Withdraw(r)
}

// takeBatch returns the requests of the next transaction, and wakes the writer goroutine for the rest.
func (w *writer) takeBatch() []*request {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastBatchWasShared = w.waiting.Len() > 1
	batch := w.waiting.TakeBatch()
	if w.waiting.Len() > 0 {
		syncutil.Notify(w.wake)
	}
	return batch
}

func (w *writer) takeAll() []*request {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastBatchWasShared = w.waiting.Len() > 1
	return w.waiting.TakeAll()
}

func (w *writer) run(ctx context.Context) {
	for {
		select {
		case <-w.wake:
			// Callers of the previous batch often write again at once. Yielding lets them join this batch, which
			// saves an fsync.
			runtime.Gosched()
			w.leaderLock <- struct{}{}
			w.commitAsLeader(beginTransaction(ctx, w.db))
		case <-ctx.Done():
			w.leaderLock <- struct{}{}
			if !w.isStopped() {
				w.saveCounts()
			}
			w.stop(store.ErrClosed)
			return
		}
	}
}

// saveCounts updates the queues' rows if the write lock is free, so that a rescue can count the lost
// jobs.
func (w *writer) saveCounts() {
	var batch []*request
	for name, q := range w.queues {
		if q.LastSeq > q.savedLastSeq {
			batch = append(batch, &request{queue: name, apply: func(q *txQueue) (_, _ error) {
				q.changed = true
				return nil, nil
			}})
		}
	}
	if len(batch) > 0 && w.db.exec("BEGIN IMMEDIATE") == nil {
		_ = w.commitAndPublish(batch)
	}
}

// commitAsLeader commits the next batch and releases leaderLock. err is the result of beginning the
// transaction.
func (w *writer) commitAsLeader(err error) {
	defer func() { <-w.leaderLock }()
	if primaryCode(err) == sqlite3.SQLITE_BUSY {
		syncutil.Notify(w.wake) // only the writer goroutine waits for another process
		return
	}
	var batch []*request
	if err == nil {
		batch = w.takeBatch()
		err = w.commitAndPublish(batch)
	} else {
		batch = w.takeAll() // the error applies to every queued request
	}
	w.handleWriteError(err)
	sendResults(batch, err)
}

// commitAndPublish commits batch, and passes the appended jobs to the cursors of the shards that this
// process owns. The caller holds leaderLock, so the cursors receive the jobs in commit order.
func (w *writer) commitAndPublish(batch []*request) error {
	updates, err := w.commitBatch(batch)
	for _, update := range updates {
		if sh := w.owned.get(update.queue); sh != nil {
			update.publishTo(sh.inbox)
		}
	}
	clear(updates) // the transactor reuses the slice, which must not retain the payloads
	return err
}

// handleWriteError frees space after a full disk, and stops the writer after a failed fsync. It must
// run before the next write.
func (w *writer) handleWriteError(err error) {
	if isDiskFull(err) {
		err = w.reserve.recoverFromDiskFull()
	}
	if resultCode(err) == sqlite3.SQLITE_IOERR_FSYNC {
		// The OS may have discarded the dirty pages, and reports that only once.
		w.stop(errFailedSync)
	}
}

func (w *writer) isStopped() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stopErr != nil
}

func (w *writer) stop(cause error) {
	w.mu.Lock()
	w.stopErr = cause
	w.mu.Unlock()
	sendResults(w.takeAll(), cause)
}

func sendResults(batch []*request, err error) {
	for _, r := range batch {
		if err != nil {
			r.result <- err
		} else {
			r.result <- r.rejection
		}
	}
}

// beginTransaction acquires the write lock, retrying for up to lockTimeout. SQLite's busy handler
// backs off so far that a process that releases the lock for only microseconds could starve this one.
// The busy_timeout of db must be 0.
func beginTransaction(ctx context.Context, db *conn) error {
	for start := time.Now(); ; time.Sleep(200 * time.Microsecond) {
		err := db.exec("BEGIN IMMEDIATE")
		if primaryCode(err) != sqlite3.SQLITE_BUSY {
			return err
		}
		if time.Since(start) > lockTimeout || ctx.Err() != nil {
			return errLocked
		}
	}
}
