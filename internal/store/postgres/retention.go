package postgres

import (
	"context"
	"time"

	"github.com/later-queue/later/internal/store"
)

func (s *pgStore) ResolveDeadLetters(ctx context.Context, name string, resolution store.Resolution, ids []store.ID) (int, error) {
	if err := s.checkOpen(ctx); err != nil {
		return 0, err
	}
	origins, seqs := make([]int64, len(ids)), make([]int64, len(ids))
	for i, id := range ids {
		origins[i], seqs[i] = int64(id.Origin), int64(id.Seq)
	}
	var resolved int
	var last store.Seq
	c := s.db.newCall("resolve_dead_jobs", s.shards, name, resolution.Replay, resolution.Now.UnixNano(), origins, seqs).scanInto(&resolved, &last)
	if err := s.db.execWrite(ctx, s.db.pool, c); err != nil {
		return 0, err
	}
	s.getQueue(name).notifyAllOwners(last)
	return resolved, nil
}

func (s *pgStore) DeleteExpiredReceipts(ctx context.Context, name string, now time.Time, retention time.Duration) (err error) {
	for after := new(int64); after != nil && err == nil; {
		if err = s.checkOpen(ctx); err == nil {
			err = s.db.execWrite(ctx, s.db.pool, s.db.newCall("delete_receipts", name, now.Add(-retention).UnixNano(), *after).scanInto(&after))
		}
	}
	return err
}
