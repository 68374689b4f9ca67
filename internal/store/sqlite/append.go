package sqlite

import (
	"context"

	"github.com/later-queue/later/internal/store"
)

// OR FAIL avoids the statement journal. Any failure rolls back the whole transaction anyway.
var (
	insertJobRows = newMultiRowStatement(
		`INSERT OR FAIL INTO pending_jobs (seq, `+jobColumns+`) VALUES `,
		`(?,?,?,?,?,?,?,?,?,?,?)`, ``)
	insertTokenRows = newMultiRowStatement(`INSERT OR FAIL INTO tokens (queue, token, origin, seq, fingerprint) VALUES `, `(?,?,?,?,?)`, ``)
	selectTokenRows = newMultiRowStatement(
		`SELECT token, origin, seq, fingerprint FROM (VALUES `, `(?,?)`,
		`) CROSS JOIN tokens ON queue = column1 AND token = column2`)
)

// AppendJobs implements [store.Store].
func (s *Store) AppendJobs(ctx context.Context, name string, limits store.Limits, pushes []store.Push) error {
	r := &request{queue: name}
	for i := range pushes {
		r.payloadBytes += len(pushes[i].Payload)
	}
	r.apply = func(q *txQueue) (rejection, err error) {
		tokenRecords, err := q.findTokenRecords(pushes)
		if err != nil {
			return nil, err
		}
		var readErr error
		admission, rejection := store.AdmitPushes(q.AdmissionState, s.origin, limits, tokenRecords, pushes, func(target string) (usage store.Usage, _ error) {
			usage, readErr = q.readTargetUsage(target)
			return usage, readErr
		})
		if readErr != nil {
			return nil, readErr
		}
		if rejection == nil {
			rejection, err = s.writer.reserve.admitBytes(int(admission.Bytes - q.Bytes))
		}
		if rejection != nil || err != nil {
			return rejection, err
		}
		q.AdmissionState = admission
		var tokens args
		for i := range pushes {
			p := &pushes[i]
			if p.Result != store.Stored {
				continue
			}
			q.appended = append(q.appended, &p.Job)
			q.addTargetUsage(p.Target, +1, p.Size())
			if p.Token != "" {
				tokens = q.appendTokenValues(tokens, p)
			}
		}
		return nil, insertTokenRows.runInChunks(tokens, q.db.exec)
	}
	return s.writer.executeRequest(ctx, r)
}

// appendTokenValues appends a row of [insertTokenRows].
func (q *txQueue) appendTokenValues(values args, p *store.Push) args {
	return append(values, int64(q.id), p.Token, int64(p.ID.Origin), int64(p.ID.Seq), []byte(p.Fingerprint))
}

// findTokenRecords returns the stored records of the tokens in pushes, or nil if no push has a token.
func (q *txQueue) findTokenRecords(pushes []store.Push) (map[string]store.TokenRecord, error) {
	var lookupValues args
	for i := range pushes {
		if pushes[i].Token != "" {
			lookupValues = append(lookupValues, int64(q.id), pushes[i].Token)
		}
	}
	if lookupValues == nil {
		return nil, nil
	}
	tokenRecords := make(map[string]store.TokenRecord, len(pushes))
	var token string
	var h store.TokenRecord
	var fingerprint []byte
	dest := []any{&token, (*int64)(&h.ID.Origin), (*int64)(&h.ID.Seq), &fingerprint}
	return tokenRecords, selectTokenRows.runInChunks(lookupValues, func(query string, values ...any) error {
		return q.db.forEachRow(query, values, dest, func() bool {
			h.Fingerprint = string(fingerprint)
			tokenRecords[token] = h
			return true
		})
	})
}

func insertJobs(db *conn, jobs []*store.Job) error {
	values := make(args, 0, len(jobs)*insertJobRows.parametersPerRow)
	for _, j := range jobs {
		values = appendJobValues(append(values, int64(j.ID.Seq)), j, computeChecksum(j))
	}
	return insertJobRows.runInChunks(values, db.exec)
}
