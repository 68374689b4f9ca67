package sqlite

import (
	"fmt"

	"github.com/later-queue/later/internal/store"
)

// targetCounters buffers a queue's changes to the target_usage table. They are saved with the
// queue's row, so most pushes write no page of that table.
type targetCounters struct {
	unsavedUsage map[string]store.Usage
	hasTargets   bool // false only if no pending job has a target, which saves a lookup for each completion
}

var (
	// jobSizeSQL is [store.Job.Size] for a row of pending_jobs.
	jobSizeSQL = fmt.Sprint(`(coalesce(octet_length(payload), 0) + coalesce(octet_length(key), 0)
		+ coalesce(octet_length(target), 0) + coalesce(octet_length(token), 0) + `, new(store.Job).Size(), `)`)

	selectTargetSizes = `SELECT target, ` + jobSizeSQL + ` FROM pending_jobs WHERE seq BETWEEN ? AND ? AND target IS NOT NULL`

	upsertTargetRows = newMultiRowStatement(`INSERT OR FAIL INTO target_usage (queue, target, pending, bytes) VALUES `, `(?,?,?,?)`,
		` ON CONFLICT DO UPDATE SET pending = pending + excluded.pending, bytes = bytes + excluded.bytes`)
	deleteEmptyTargetRows = newMultiRowStatement(`DELETE FROM target_usage WHERE queue = ? AND pending <= 0 AND target IN (`, `?`, `)`)
)

// loadTargetCounters counts the jobs that were appended since the queue's row was saved.
func (q *txQueue) loadTargetCounters() error {
	q.unsavedUsage = map[string]store.Usage{}
	_, err := queryRow(q.db, `SELECT EXISTS (SELECT 1 FROM target_usage WHERE queue = ?)`, args{int64(q.id)}, &q.hasTargets)
	if err != nil || q.LastSeq == q.savedLastSeq {
		return err
	}
	return q.addTargetUsageOfRows(q.savedLastSeq+1, q.LastSeq, +1)
}

// addTargetUsage counts a job that becomes pending (sign +1) or completes (sign -1).
func (q *txQueue) addTargetUsage(target string, sign, size int) {
	if target != "" {
		q.hasTargets = true
		q.unsavedUsage[target] = q.unsavedUsage[target].Add(store.Usage{Pending: sign, Bytes: int64(sign * size)})
	}
}

// addTargetUsageOfRows calls addTargetUsage for each pending job with a seq in [first, last].
func (q *txQueue) addTargetUsageOfRows(first, last store.Seq, sign int) error {
	var target string
	var size int
	return q.db.forEachRow(selectTargetSizes, args{int64(first), int64(last)}, []any{&target, &size}, func() bool {
		q.addTargetUsage(target, sign, size)
		return true
	})
}

// readTargetUsage is a [store.TargetUsageReader].
func (q *txQueue) readTargetUsage(target string) (store.Usage, error) {
	var saved store.Usage
	_, err := queryRow(q.db, `SELECT pending, bytes FROM target_usage WHERE queue = ? AND target = ?`, args{int64(q.id), target}, &saved.Pending, &saved.Bytes)
	return saved.Add(q.unsavedUsage[target]), err
}

// saveTargetUsage must run in each transaction that saves the queue's row.
func (q *txQueue) saveTargetUsage() error {
	if len(q.unsavedUsage) == 0 {
		return nil
	}
	var deltas, decreasedTargets args
	for target, delta := range q.unsavedUsage {
		if delta == (store.Usage{}) {
			continue
		}
		deltas = append(deltas, int64(q.id), target, int64(delta.Pending), delta.Bytes)
		if delta.Pending <= 0 {
			decreasedTargets = append(decreasedTargets, target)
		}
	}
	q.unsavedUsage = map[string]store.Usage{} // clear would keep the capacity, and slow every later iteration
	if err := upsertTargetRows.runInChunks(deltas, q.db.exec); err != nil {
		return err
	}
	return deleteEmptyTargetRows.runInChunks(decreasedTargets, func(query string, targets ...any) error {
		return q.db.exec(query, append(args{int64(q.id)}, targets...)...)
	})
}
