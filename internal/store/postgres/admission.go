package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
)

// A usageCache estimates a queue's usage: the value last read, plus this process's pushes since.
type usageCache struct {
	mu        sync.Mutex
	usage     store.Usage
	readAt    time.Time
	lastIDSeq store.Seq
}

// admitRequests applies [store.AdmitPushes] to each request in order, and sets its admissionErr.
func (q *queue) admitRequests(ctx context.Context, db textQuerier, requests []*appendRequest) error {
	var tokens []string
	for _, r := range requests {
		for i := range r.pushes {
			if token := r.pushes[i].Token; token != "" {
				tokens = append(tokens, token)
			}
		}
	}
	c := &q.usageCache
	var state store.AdmissionState
	var tokenRecords map[string]store.TokenRecord
	mustRead := len(tokens) > 0 || !c.canAdmit(requests)
	if mustRead {
		var err error
		if state, tokenRecords, err = q.readAdmissionState(ctx, db, tokens); err != nil {
			return err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if mustRead {
		c.usage, c.readAt = state.Usage, time.Now()
	}
	state.Usage, state.LastSeq = c.usage, c.lastIDSeq
	for _, r := range requests {
		// An ID's Seq is at least the push time in microseconds, so retention can scan receipts by id_seq.
		state.LastSeq = max(state.LastSeq, store.Seq(r.pushes[0].Pushed.UnixMicro()))
		before := state.LastSeq
		if state, r.admissionErr = store.AdmitPushes(state, q.origin, r.limits, tokenRecords, r.pushes, r.getTargetUsage); r.admissionErr != nil {
			for i := range r.pushes {
				if h := tokenRecords[r.pushes[i].Token]; h.ID.Origin == q.origin && h.ID.Seq > before {
					delete(tokenRecords, r.pushes[i].Token)
				}
			}
		}
	}
	c.usage, c.lastIDSeq = state.Usage, state.LastSeq
	return nil
}

func (c *usageCache) getPendingCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usage.Pending
}

func (c *usageCache) canAdmit(requests []*appendRequest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	usage := c.usage
	for _, r := range requests {
		usage.Pending += len(r.pushes)
		usage.Bytes += int64(r.byteCount())
		if !r.limits.HasHeadroom(usage) {
			return false
		}
	}
	return time.Since(c.readAt) < store.MaxEstimateAge
}

func (q *queue) readAdmissionState(ctx context.Context, db textQuerier, tokens []string) (store.AdmissionState, map[string]store.TokenRecord, error) {
	var text string
	if err := db.queryText(ctx, q.store.db.newCall("read_admission_state", q.name, tokens), &text); err != nil {
		return store.AdmissionState{}, nil, err
	}
	return decodeAdmissionState(text)
}
