package sqlite

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// selectExpiring reads the payload of an expired job only, to verify its checksum. ?2 is ExpiredBy,
// and ?4 is Running. The expressions must equal those of the index.
var selectExpiring = buildSelectPending("pushed + ttl <= ?2") + ` FROM pending_jobs INDEXED BY jobs_expiring LEFT JOIN parked USING (seq)
	WHERE ttl > 0 AND pending_jobs.seq >> 47 = ?1 AND (?4 IS NULL OR pending_jobs.seq NOT IN (SELECT value FROM json_each(?4)))
	ORDER BY pushed + ttl, pending_jobs.seq`

// readExpired returns the Expired and NextExpiry of a [store.PollResult].
func (s *shard) readExpired(request store.PollRequest) (expired []store.Record, nextExpiry time.Time, err error) {
	var row recordRow
	values := args{int64(s.id), request.ExpiredBy.UnixNano(), int64(0), encodeJSONArray(request.Running)}
	err = s.store.readers.forEachRow(selectExpiring, values, row.scanTargets(), func() bool {
		record := row.toRecord(true)
		if record.ExpiresAt().After(request.ExpiredBy) {
			nextExpiry = record.ExpiresAt()
			return false
		}
		if !record.Damaged {
			record.Payload = nil
			expired = append(expired, record)
		}
		return len(expired) < store.MaxCommandsPerPoll
	})
	return expired, nextExpiry, err
}
