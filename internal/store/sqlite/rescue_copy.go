package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/later-queue/later/internal/store"
)

type rescue struct {
	ctx                 context.Context
	source, destination *conn
	sourceVersion       int
	queues              map[queueID]*rescuedQueue
	indexedNames        map[queueID]string
	rowCount            int
	progress            func(rows int)

	// Damaged jobs are copied in a second pass, so that they never take the seq of an intact job.
	foundDamaged, isSecondPass bool
}

type rescuedQueue struct {
	Rescued
	queue                      queue
	paused                     bool
	profile                    string
	countedJobs, uncountedJobs int // in the queue's row, and known to be appended after it was saved
}

func (r *rescue) copyStore() (rescued []Rescued, err error) {
	// Corruption can give two rows the same seq or token. The first one copied keeps it.
	for _, step := range []func() error{
		func() error { return r.source.exec("BEGIN") }, // one snapshot for all page reads
		func() error { return r.destination.exec("BEGIN") }, r.readNameIndex, r.readQueues,
		r.copyPending, r.copyDead, r.copyDamaged, r.copyReceipts, r.copyFingerprints, r.readControls,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	usedNames := map[string]bool{}
	for id := range queueID(maxQueues) {
		if q := r.queues[id]; q != nil {
			for usedNames[q.Queue] { // a corrupt name can equal another queue's
				q.Queue = fmt.Sprint(q.Queue, "-", id)
			}
			usedNames[q.Queue] = true
			if err := r.saveQueue(q); err != nil {
				return nil, err
			}
			rescued = append(rescued, q.Rescued)
		}
	}
	return rescued, r.destination.exec("COMMIT")
}

// getOrCreateQueue returns the queue of seq, which must be from a verified row. It creates the queue
// if its row was lost.
func (r *rescue) getOrCreateQueue(seq store.Seq) *rescuedQueue {
	id := queueID(seq >> seqBits)
	q := r.queues[id]
	if q == nil {
		q = &rescuedQueue{queue: queue{id: id, checkpoint: id.baseSeq()}}
		q.Queue, q.queue.RetentionCutoff = cmp.Or(r.indexedNames[id], fmt.Sprint("unnamed-", id)), time.Now()
		r.queues[id] = q
	}
	q.queue.LastSeq = max(q.queue.LastSeq, seq)
	return q
}

// readNameIndex reads the index of queue names, which is on other pages than the table.
func (r *rescue) readNameIndex() error {
	var id int64
	var name string
	r.indexedNames = map[queueID]string{}
	_, err := r.walkBtree("sqlite_autoindex_queues_1", indexBtree, nil, []any{&name, &id}, func() error {
		r.indexedNames[queueID(id)] = cmp.Or(r.indexedNames[queueID(id)], name)
		return nil
	})
	return err
}

// isSeqAvailable reports whether seq, from an unverified row, is unused and in a known queue.
func (r *rescue) isSeqAvailable(seq store.Seq) (bool, error) {
	taken, err := queryRow(r.destination, `SELECT 1 FROM jobs WHERE seq = ?1 OR first_seq = ?1
		UNION ALL SELECT 1 FROM dead WHERE seq = ?1 UNION ALL SELECT 1 FROM receipts WHERE seq = ?1`,
		args{int64(seq)}, new(int))
	return err == nil && !taken && r.queues[queueID(seq>>seqBits)] != nil, err
}

func (r *rescue) readQueues() error {
	var id, last, done, retentionCutoff int64
	var pending, dead int
	var name string
	_, err := r.walkRows("queues", &id,
		[]any{nil, &name, &last, nil, &pending, &dead, nil, &done, nil, &retentionCutoff}, func() error {
			if name != "" && id > 0 && last>>seqBits == id {
				q := r.getOrCreateQueue(store.Seq(last))
				q.Queue, q.countedJobs = name, pending+dead
				q.queue.savedLastSeq, q.queue.doneCount, q.queue.RetentionCutoff = store.Seq(last), done, time.Unix(0, retentionCutoff)
			}
			return nil
		})
	return err
}

func (r *rescue) copyPending() error {
	var row jobRow
	var seq int64
	var foundMoved bool
	table := "pending_jobs"
	if r.sourceVersion == 1 {
		table = "jobs"
	}
	_, err := r.walkRows(table, &seq,
		append([]any{nil}, row.scanTargets()...), func() error {
			row.job.ID.Seq = cmp.Or(row.job.ID.Seq, store.Seq(seq)) // first_seq is NULL unless the job has moved
			e := row.toEntry(store.Seq(seq), false)
			e.Damaged = e.Damaged || e.Seq>>seqBits != e.ID.Seq>>seqBits
			if !r.belongsToPass(&e) {
				return nil
			}
			if e.Damaged {
				e.Failures = []store.Failure{{At: time.Now(), Error: store.ErrDamaged.Error()}}
				return r.insertDeadLetter(&row, e, string(store.Dead), time.Now().UnixNano())
			}
			// A moved job can also be read from its deleted row, before or after its current one.
			if foundMoved = foundMoved || e.Seq != e.ID.Seq; foundMoved {
				if copied, err := queryRow(r.destination, `SELECT 1 FROM jobs WHERE first_seq = ?1 OR seq = ?1 AND first_seq IS NULL`,
					args{int64(e.ID.Seq)}, new(int)); copied || err != nil {
					return err
				}
			}
			stored, err := queryRow(r.destination, `INSERT OR IGNORE INTO jobs (seq, first_seq, `+jobColumns+`)
				VALUES (?1, nullif(?2, ?1), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING 1`,
				appendJobValues(args{seq, int64(e.ID.Seq)}, &e.Job, row.checksum), new(int))
			if !stored {
				return err
			}
			q := r.getOrCreateQueue(e.Seq)
			if q.queue.savedLastSeq > 0 && q.queue.savedLastSeq < e.Seq && e.Seq <= q.queue.savedLastSeq+maxUncountedJobs {
				q.uncountedJobs = max(q.uncountedJobs, int(e.Seq-q.queue.savedLastSeq))
			}
			q.Pending++
			q.queue.Bytes += int64(e.Size())
			return r.insertToken(&e.Job)
		})
	return err
}

func (r *rescue) copyDead() error {
	var row jobRow
	var state string
	var completedAt int64
	_, err := r.walkRows("dead", (*int64)(&row.job.ID.Seq),
		append([]any{nil, &state, &completedAt, &row.attempts, &row.failures, nil}, row.scanTargets()[1:]...), func() error {
			e := row.toEntry(0, false)
			if !r.belongsToPass(&e) {
				return nil
			}
			if !e.Damaged {
				r.getOrCreateQueue(e.ID.Seq)
			}
			return r.insertDeadLetter(&row, e, state, completedAt)
		})
	return err
}

// belongsToPass reports whether a job belongs to this pass.
func (r *rescue) belongsToPass(e *store.Entry) bool {
	r.foundDamaged = r.foundDamaged || e.Damaged
	return e.Damaged == r.isSecondPass
}

func (r *rescue) copyDamaged() error {
	if r.isSecondPass = true; !r.foundDamaged {
		return nil
	}
	return errors.Join(r.copyPending(), r.copyDead())
}

// insertDeadLetter keeps the stored checksum, so that a damaged job stays damaged.
func (r *rescue) insertDeadLetter(row *jobRow, e store.Entry, state string, completedAt int64) error {
	if available, err := r.isSeqAvailable(e.ID.Seq); !available {
		return err
	}
	q := r.getOrCreateQueue(e.ID.Seq)
	q.Dead++
	q.queue.Bytes += int64(e.Size())
	err := r.destination.exec(`INSERT INTO dead (`+deadColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		appendJobValues(args{int64(e.ID.Seq), state, completedAt, int64(e.Attempts), encodeFailures(e.Failures), int64(e.Size())}, &e.Job, row.checksum)...)
	if e.Damaged { // its token stays unused, so that a backfill can replace the job
		q.Damaged++
		return err
	}
	return errors.Join(err, r.insertToken(&e.Job))
}

func (r *rescue) copyReceipts() error {
	var job store.Job
	var state string
	var completedAt, attempts, pushed int64
	columns := []any{nil, &state, &completedAt, &attempts, (*int64)(&job.ID.Origin), &pushed, &job.Key, &job.Token}
	complete, err := r.walkRows("receipts", (*int64)(&job.ID.Seq), columns, func() error {
		if available, err := r.isSeqAvailable(job.ID.Seq); !available {
			return err
		}
		r.getOrCreateQueue(job.ID.Seq).Receipts++
		return errors.Join(r.insertToken(&job), r.destination.exec(`INSERT INTO receipts (`+receiptColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
			int64(job.ID.Seq), state, completedAt, attempts, int64(job.ID.Origin), pushed, job.Key, textOrNull(job.Token != "", job.Token)))
	})
	for _, q := range r.queues {
		if !complete { // so that a backfill does not resend a job whose receipt was lost
			q.queue.RetentionCutoff = time.Now()
		}
	}
	return err
}

func (r *rescue) insertToken(j *store.Job) error {
	if j.Token == "" {
		return nil
	}
	return r.destination.exec(`INSERT OR IGNORE INTO tokens (queue, token, origin, seq) VALUES (?, ?, ?, ?)`,
		int64(j.ID.Seq>>seqBits), j.Token, int64(j.ID.Origin), int64(j.ID.Seq))
}

// copyFingerprints skips unreadable rows: a token works without a fingerprint.
func (r *rescue) copyFingerprints() error {
	var queue int64
	var token string
	var fingerprint []byte
	_, err := r.walkBtree("tokens", indexBtree, nil, []any{&queue, &token, nil, nil, &fingerprint}, func() error {
		if len(fingerprint) == 0 {
			return nil
		}
		return r.destination.exec(`UPDATE tokens SET fingerprint = ? WHERE queue = ? AND token = ?`, fingerprint, queue, token)
	})
	return err
}

func (r *rescue) readControls() error {
	var id int64
	var paused bool
	var profile string
	_, err := r.walkBtree("controls", tableBtree, &id, []any{nil, &paused, nil, &profile}, func() error {
		if q := r.queues[queueID(id)]; q != nil {
			q.paused, q.profile = paused, profile
		}
		return nil
	})
	return err
}

func (r *rescue) saveQueue(q *rescuedQueue) error {
	q.Lost = max(0, q.countedJobs+q.uncountedJobs-q.Pending-q.Dead)
	q.queue.Pending, q.queue.Dead = q.Pending, q.Dead
	return errors.Join(
		r.destination.exec(`INSERT INTO queues (id, name, last_seq, floor_seq) VALUES (?, ?, 0, 0)`, int64(q.queue.id), q.Queue),
		r.destination.exec(`INSERT INTO controls (queue, paused, profile) VALUES (?, ?, ?)`, int64(q.queue.id), q.paused, q.profile),
		q.queue.saveRow(r.destination))
}
