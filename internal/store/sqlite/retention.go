package sqlite

import (
	"context"
	"time"

	"github.com/later-queue/later/internal/store"
)

var (
	selectDeadRows = newMultiRowStatement(`SELECT seq, origin, size, target FROM (VALUES `, `(?)`, `) CROSS JOIN dead ON seq = column1`)
	deleteDeadRows = newMultiRowStatement(`DELETE FROM dead WHERE seq IN (`, `?`, `)`)

	// Parameters per row: the dead job's seq, then its new seq (replay) or its receipt's completion time
	// (purge).
	replayDeadRows = newMultiRowStatement(
		`INSERT OR FAIL INTO pending_jobs (seq, first_seq, `+jobColumns+`)
		SELECT column2, seq, origin, pushed, 0, 0, checksum`+subtractChecksumTermSQL("delay")+subtractChecksumTermSQL("ttl")+`,
			key, target, token, trace, payload FROM (VALUES `,
		`(?,?)`, `) CROSS JOIN dead ON seq = column1`)
	receiptDeadRows = newMultiRowStatement(
		`INSERT OR FAIL INTO receipts (`+receiptColumns+`) SELECT seq, state, column2, attempts, origin, pushed, key, token FROM (VALUES `,
		`(?,?)`, `) CROSS JOIN dead ON seq = column1`)
)

// ResolveDeadLetters implements [store.Store].
func (s *Store) ResolveDeadLetters(ctx context.Context, name string, resolution store.Resolution, ids []store.ID) (int, error) {
	var resolved int
	err := s.writer.write(ctx, name, func(q *txQueue) (_, err error) {
		resolved, err = q.resolveDeadLetters(ids, resolution)
		return nil, err
	})
	if err != nil {
		return 0, err
	}
	return resolved, nil
}

func (q *txQueue) resolveDeadLetters(ids []store.ID, resolution store.Resolution) (int, error) {
	letters, err := q.readDeadLetters(ids)
	if err != nil {
		return 0, err
	}
	var copies, seqs args
	for _, id := range ids {
		letter, found := letters[id]
		if !found {
			continue
		}
		delete(letters, id) // ids may contain duplicates
		seqs = append(seqs, int64(id.Seq))
		if q.Dead--; resolution.Replay {
			q.LastSeq++
			q.Pending++
			q.addTargetUsage(letter.target, +1, letter.size)
			copies = append(copies, int64(id.Seq), int64(q.LastSeq))
		} else {
			q.Bytes -= int64(letter.size)
			copies = append(copies, int64(id.Seq), resolution.Now.UnixNano())
		}
	}
	copyRows := receiptDeadRows
	if resolution.Replay {
		copyRows = replayDeadRows
	}
	if err := copyRows.runInChunks(copies, q.db.exec); err != nil {
		return 0, err
	}
	return len(seqs), deleteDeadRows.runInChunks(seqs, q.db.exec)
}

// A deadLetter is what the counters need of a dead job.
type deadLetter struct {
	size   int
	target string
}

// readDeadLetters returns each dead job of the queue whose seq is in ids.
func (q *txQueue) readDeadLetters(ids []store.ID) (map[store.ID]deadLetter, error) {
	var seqs args
	for _, id := range ids {
		if q.id.containsJob(id) {
			seqs = append(seqs, int64(id.Seq))
		}
	}
	letters := make(map[store.ID]deadLetter, len(ids))
	var id store.ID
	var letter deadLetter
	return letters, selectDeadRows.runInChunks(seqs, func(query string, values ...any) error {
		return q.db.forEachRow(query, values, []any{(*int64)(&id.Seq), (*int64)(&id.Origin), &letter.size, &letter.target}, func() bool {
			letters[id] = letter
			return true
		})
	})
}

// DeleteExpiredReceipts implements [store.Store]. Receipts have no index on completion time, which
// would cost a write per job. They are ordered by push, and a job pushed after the cutoff also
// completed after it, so the scan stops there.
func (s *Store) DeleteExpiredReceipts(ctx context.Context, name string, now time.Time, retention time.Duration) error {
	q, _, err := loadQueue(s.readers, name)
	cutoff := now.Add(-retention).UnixNano()
	for after, recent := int64(q.id.baseSeq()), false; err == nil && !recent && ctx.Err() == nil; {
		var last, latest int64
		_, err = queryRow(s.readers, `SELECT coalesce(max(seq), 0), coalesce(max(ended) FILTER (WHERE ended < ?1), -1),
				coalesce(max(pushed BETWEEN ?1 AND ?2), 1)
			FROM (SELECT seq, pushed, ended FROM receipts WHERE seq > ?3 AND seq <= ?4 ORDER BY seq LIMIT 512)`,
			args{cutoff, now.UnixNano(), after, int64(q.id.maxSeq())}, &last, &latest, &recent)
		if err == nil && latest >= 0 {
			err = s.writer.write(ctx, name, func(q *txQueue) (_, _ error) { return nil, q.deleteReceipts(after, last, latest) })
		}
		after = last
	}
	return err
}

// deleteReceipts deletes the receipts with a seq in (after, last] that completed at or before latest,
// and their tokens.
func (q *txQueue) deleteReceipts(after, last, latest int64) error {
	const old = `FROM receipts WHERE seq > ?1 AND seq <= ?2 AND ended <= ?3`
	q.RetentionCutoff = time.Unix(0, max(q.RetentionCutoff.UnixNano(), latest))
	err := q.db.exec(`DELETE FROM tokens WHERE queue = ?4 AND token IN (SELECT token `+old+` AND token IS NOT NULL)`,
		after, last, latest, int64(q.id))
	if err != nil {
		return err
	}
	return q.db.exec(`DELETE `+old, after, last, latest)
}
