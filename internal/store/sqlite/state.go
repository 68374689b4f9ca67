package sqlite

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

var upsertStateRows = newMultiRowStatement(`INSERT OR REPLACE INTO states (queue, name, value, expires) VALUES `, `(?,?,?,?)`, ``)

// saveStates applies [store.CommitBatch.States].
func (q *txQueue) saveStates(states []store.StateRecord, now time.Time) error {
	if len(states) == 0 {
		return nil
	}
	if err := q.db.exec(`DELETE FROM states INDEXED BY states_expiring WHERE queue = ? AND expires < ?`, int64(q.id), now.UnixNano()); err != nil {
		return err
	}
	var values args
	for _, state := range states {
		values = append(values, int64(q.id), state.Name, state.Value, state.Expires.UnixNano())
	}
	return upsertStateRows.runInChunks(values, q.db.exec)
}

func loadStates(db querier, id queueID) (states []store.StateRecord, err error) {
	var name, value string
	var expires int64
	err = db.forEachRow(`SELECT name, value, expires FROM states WHERE queue = ?`, args{int64(id)}, []any{&name, &value, &expires}, func() bool {
		states = append(states, store.StateRecord{Name: name, Value: value, Expires: time.Unix(0, expires)})
		return true
	})
	return states, err
}
