package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
	"github.com/later-queue/later/internal/syncutil"
)

// A queueStatus is one row of the SQL function refresh_member.
type queueStatus struct {
	lastSeq       store.Seq
	hasStagedJobs bool // that are committed and not yet swept
	shardCount    int
	handlers      []int64 // the members that accept shards, in the order that they joined
	exclusive     bool
	freeShards    []int
	commandCount  int64
}

// computeQuota returns the number of shards that member should own, given that it owns ownedCount.
func (status queueStatus) computeQuota(member int64, ownedCount int) int {
	switch rank, n := slices.Index(status.handlers, member), len(status.handlers); {
	case n == 0: // member is leaving, and no other handler exists
		return ownedCount
	case rank < 0 || status.exclusive && rank > 0:
		return 0
	case status.exclusive:
		if ownedCount+len(status.freeShards) < status.shardCount { // claim none while another member owns a shard
			return ownedCount
		}
		return status.shardCount
	case rank < status.shardCount%n:
		return status.shardCount/n + 1
	default:
		return status.shardCount / n
	}
}

// rebalance revokes or claims shards to reach the quota, and passes status on to the owned shards.
func (m *leaseManager) rebalance(ctx context.Context, s *subscription, status queueStatus) (err error) {
	q := s.queue
	q.notifyLocalOwners(status.lastSeq)
	q.notifyCommandCount(status.commandCount)

	owned := q.ownedShards()
	// A lost shard is not claimed again before its release, because its handlers may still be running.
	free := slices.DeleteFunc(slices.Clone(status.freeShards), func(number int) bool {
		return slices.ContainsFunc(owned, func(sh *shard) bool { return sh.number == number })
	})
	owned = slices.DeleteFunc(owned, func(sh *shard) bool { return sh.lease != m.lease })
	slices.SortFunc(owned, func(a, b *shard) int { return cmp.Compare(a.number, b.number) })

	quota := status.computeQuota(m.lease.memberID, len(owned))
	if s.options.CommandsOnly {
		quota = status.shardCount
	}
	kept := slices.DeleteFunc(slices.Clone(owned), (*shard).isRevocationRequested)
	for _, sh := range kept[min(quota, len(kept)):] {
		close(sh.revocation)
	}
	if len(owned) < quota && len(free) > 0 && s.ctx.Err() == nil {
		err = m.claimShards(ctx, s, free, quota-len(owned))
	}
	if status.hasStagedJobs {
		err = errors.Join(err, m.sweepOnce(ctx, q))
	}
	return err
}

// sweepOnce sweeps one batch of staged jobs, and schedules another refresh if more remain.
func (m *leaseManager) sweepOnce(ctx context.Context, q *queue) error {
	err := q.sweepStaged(ctx, m.store.db.reserved)
	if errors.Is(err, errRetryAppend) {
		syncutil.Notify(m.wake)
		return nil
	}
	return err
}

func (m *leaseManager) claimShards(ctx context.Context, s *subscription, free []int, maxCount int) error {
	db, q := m.store.db, s.queue
	var assignments []store.ShardAssignment
	var sh shard
	var assignment store.ShardAssignment
	var states stateColumns
	var checkpoint, last store.Seq
	c := db.newCall("claim_shards", m.lease.memberID, q.name, free, maxCount).scanEach(
		[]any{
			&sh.number, &sh.fencingToken, &sh.version, &checkpoint, &assignment.Clock, &sh.parkedCount, &sh.keyQueuedCount, &last,
			&assignment.PreviousOwnerCrashed, &assignment.HasReport, &assignment.Indexes, &states.names, &states.values, &states.expiries,
		},
		func() {
			assignment.States, assignment.Shard = states.decode(), &shard{
				queue: q, number: sh.number, lease: m.lease, fencingToken: sh.fencingToken, revocation: make(chan struct{}),
				inbox: cursor.New(checkpoint, last), version: sh.version, parkedCount: sh.parkedCount, keyQueuedCount: sh.keyQueuedCount,
			}
			assignments = append(assignments, assignment)
		})
	if err := db.execWrite(ctx, db.reserved, c); err != nil {
		if errors.Is(err, store.ErrMaybeStored) {
			m.lease.Revoke() // the only way to release shards that may have been claimed
		}
		return err
	}
	for _, assignment := range assignments {
		claimed := assignment.Shard.(*shard)
		q.mu.Lock()
		q.owned[claimed.number] = claimed
		q.mu.Unlock()
		s.assignments <- assignment
	}
	return nil
}
