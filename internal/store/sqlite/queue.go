package sqlite

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// seqBits is the width of a queue's seq range: 44 years at 100,000 jobs per second.
const seqBits = 47

const maxQueues = 1 << (63 - seqBits)

type queueID int64

// maxSeq returns the last seq of the queue's range.
func (id queueID) maxSeq() store.Seq { return id.baseSeq() + 1<<seqBits - 1 }

// baseSeq returns the seq before the queue's first.
func (id queueID) baseSeq() store.Seq { return store.Seq(id) << seqBits }

func (id queueID) containsJob(job store.ID) bool {
	return id.baseSeq() < job.Seq && job.Seq <= id.maxSeq()
}

// maxUncountedJobs is how many appended jobs a queue's row may lag behind. Not updating the row halves
// the pages that a single push writes. Every other change saves the row, so all jobs after its
// last_seq still exist and can be counted.
const maxUncountedJobs = 32

// A queue is a row of the queues table, with its uncounted jobs added.
type queue struct {
	store.AdmissionState
	id           queueID
	checkpoint   store.Seq
	clock        store.Instant
	doneCount    int64
	savedLastSeq store.Seq // the row's last_seq
}

// uncountedJobsJoin joins the queues table to the jobs that its rows do not count.
const uncountedJobsJoin = `queues LEFT JOIN pending_jobs ON seq > last_seq AND seq < (id + 1) << 47`

var selectQueue = `SELECT id, last_seq, floor_seq, pending, dead, bytes, done, clock, forgotten,
		coalesce(max(seq), last_seq), count(seq), sum(` + jobSizeSQL + `) FILTER (WHERE seq IS NOT NULL)
	FROM ` + uncountedJobsJoin + ` WHERE name = ? GROUP BY id`

// loadQueue returns the named queue. If found is false, q is empty and has an unused ID.
func loadQueue(db querier, name string) (q queue, found bool, err error) {
	var retentionCutoff, uncountedBytes int64
	var uncountedJobs int
	found, err = queryRow(db, selectQueue,
		args{name}, (*int64)(&q.id), (*int64)(&q.savedLastSeq), (*int64)(&q.checkpoint), &q.Pending, &q.Dead, &q.Bytes, &q.doneCount,
		(*int64)(&q.clock), &retentionCutoff, (*int64)(&q.LastSeq), &uncountedJobs, &uncountedBytes)
	q.Pending += uncountedJobs
	q.Bytes += uncountedBytes
	q.RetentionCutoff = time.Unix(0, retentionCutoff)
	return q, found, err
}

func createQueue(db *conn, name string) (queue, error) {
	err := db.exec(`INSERT INTO queues (id, name, last_seq, floor_seq)
		SELECT id, ?1, id << ?2, id << ?2 FROM (SELECT coalesce(max(id), 0) + 1 AS id FROM queues)`, name, int64(seqBits))
	if err != nil {
		return queue{}, err
	}
	q, _, err := loadQueue(db, name)
	if err != nil {
		return queue{}, err
	}
	return q, db.exec(`INSERT INTO controls (queue) VALUES (?)`, int64(q.id))
}

func (q *queue) saveRow(db *conn) error {
	q.savedLastSeq = q.LastSeq
	return db.exec(`UPDATE queues SET last_seq = ?, floor_seq = ?, pending = ?, dead = ?, bytes = ?, done = ?, clock = ?, forgotten = ? WHERE id = ?`,
		int64(q.LastSeq), int64(q.checkpoint), int64(q.Pending), int64(q.Dead), q.Bytes, q.doneCount, int64(q.clock), q.RetentionCutoff.UnixNano(), int64(q.id))
}
