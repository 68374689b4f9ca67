package memory

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/later-queue/later/internal/store"
)

func newExpiryIndex() *btree.BTreeG[*job] {
	return btree.NewBTreeGOptions(func(a, b *job) bool {
		return cmp.Or(a.ExpiresAt().Compare(b.ExpiresAt()), cmp.Compare(a.Seq, b.Seq)) < 0
	}, btree.Options{NoLocks: true})
}

// readExpired returns the Expired and NextExpiry of a [store.PollResult].
func (q *queue) readExpired(request store.PollRequest) (expired []store.Record, nextExpiry time.Time) {
	q.expiries.Scan(func(j *job) bool {
		switch {
		case slices.Contains(request.Running, j.Seq):
		case j.ExpiresAt().After(request.ExpiredBy):
			nextExpiry = j.ExpiresAt()
			return false
		default:
			expired = append(expired, trimRecord(q.buildPendingRecord(j), false, 0))
		}
		return len(expired) < store.MaxCommandsPerPoll
	})
	return expired, nextExpiry
}
