package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// A shard is a partition as its owner sees it, for the lifetime of one fencing token.
type shard struct {
	local        sqlite.ReplicaShard
	partition    *partition
	fencingToken fencingToken
	subscription *subscription // nil for a commands-only owner
	lease        memberLease

	ownershipCtx        context.Context // ends when the shard is lost or released
	endOwnership        context.CancelFunc
	lostOnce            sync.Once
	lost                chan struct{}
	revocationRequested chan struct{}
	requestRevocation   func()
	releaseOnce         sync.Once
}

// claimOwnership claims the partition, unless its owner is still in the group. For a commands-only owner, sub
// is nil and lease is the zero value.
func (p *partition) claimOwnership(ctx context.Context, sub *subscription, lease memberLease) (assignment store.ShardAssignment, claimed bool, err error) {
	if !p.claimed.CompareAndSwap(false, true) {
		return assignment, false, nil
	}
	defer func() { p.claimed.Store(claimed) }()

	// Read the log before the group, so that an owner who is absent from the group has been evicted or has left.
	previous, err := p.readState(ctx)
	if err != nil {
		return assignment, false, err
	}
	crashed := previous.Owner != "" && previous.Owner != lease.memberID
	if crashed {
		if members, err := p.store.listGroupMembers(ctx, p.queue.group); err != nil || members[previous.Owner] {
			return assignment, false, err
		}
	}

	s := &shard{
		partition: p, fencingToken: fencingToken(rand.Int64() | 1), subscription: sub, lease: lease,
		lost: make(chan struct{}), revocationRequested: make(chan struct{}),
	}
	s.ownershipCtx, s.endOwnership = context.WithCancel(p.store.ctx)
	s.requestRevocation = sync.OnceFunc(func() { close(s.revocationRequested) })
	// A commands-only owner preserves Owner, so that the next one detects a crash.
	header := &claimHeader{PreviousToken: previous.FencingToken, FencingToken: s.fencingToken, Owner: previous.Owner}
	if sub != nil {
		header.Owner = lease.memberID
	}
	offset, err := p.produceLogRecord(ctx, recordHeader{Claim: header}, nil)
	if err == nil {
		err = p.mirror.withReplica(ctx, offset+1, func(*sqlite.Replica) (err error) {
			s.local, assignment, err = p.mirror.acquireShard(s.fencingToken, s.markLost)
			return err
		})
	}
	if err != nil || s.isOwnershipEnded() {
		if s.markLost(); errors.Is(err, store.ErrLost) { // a competing claim came first in the log
			err = nil
		}
		return assignment, false, err
	}
	if sub != nil {
		stop := context.AfterFunc(lease.Context(), s.markLost)
		context.AfterFunc(s.ownershipCtx, func() { stop() })
		s.startMaintenance()
	}
	assignment.Shard, assignment.PreviousOwnerCrashed = s, crashed
	return assignment, true, nil
}

func (s *shard) markLost() {
	s.lostOnce.Do(func() { close(s.lost) })
	s.endOwnership()
}

func (s *shard) LeaseLost() <-chan struct{} {
	if s.subscription != nil && s.lease.CheckExpired() {
		s.markLost()
	}
	return s.lost
}

func (s *shard) isOwnershipEnded() bool {
	s.LeaseLost()
	return s.ownershipCtx.Err() != nil
}

func (s *shard) Notifications() <-chan store.Notification { return s.local.Notifications() }

func (s *shard) RevocationRequested() <-chan struct{} { return s.revocationRequested }

// withReplica calls f with the replica on which the shard was acquired, once that has applied all records that
// this process produced. It returns [store.ErrLost] if the ownership has ended.
func (s *shard) withReplica(ctx context.Context, f func(*sqlite.Replica) error) error {
	if s.isOwnershipEnded() {
		return store.ErrLost
	}
	return s.partition.mirror.withReplica(ctx, s.partition.producedEnd.Load(), func(r *sqlite.Replica) error {
		if s.isOwnershipEnded() {
			return store.ErrLost
		}
		return f(r)
	})
}

func (s *shard) Poll(ctx context.Context, request store.PollRequest) (result store.PollResult, err error) {
	err = s.withReplica(ctx, func(*sqlite.Replica) (err error) {
		result, err = s.local.Poll(ctx, request)
		return err
	})
	return result, err
}

// Commit writes batch to the log and reads it back. The read-back is required for fencing: the
// commit takes effect only if no other owner's claim precedes it in the log.
func (s *shard) Commit(ctx context.Context, batch store.CommitBatch) error {
	if s.isOwnershipEnded() {
		return store.ErrLost
	}
	prepared := s.local.PrepareCommit(&batch)
	if err := s.produceCommit(ctx, &batch, prepared.Checkpoint); err != nil {
		return err
	}
	if err := s.waitForOffset(ctx, s.partition.producedEnd.Load(), batch.CommitSequence); err != nil {
		return err
	}
	s.local.ConfirmCommit(prepared)
	return nil
}

// produceCommit writes batch and checkpoint to the log, in as many records as their size requires.
func (s *shard) produceCommit(ctx context.Context, batch *store.CommitBatch, checkpoint store.Seq) error {
	data, err := encodeCommit(batch, checkpoint)
	if err != nil {
		return err
	}
	header := commitHeader{FencingToken: s.fencingToken, CommitSequence: batch.CommitSequence, chunkRange: chunkRange{TotalSize: int64(len(data))}}
	for value := range slices.Chunk(data, maxChunkBytes) {
		if _, err := s.partition.produceLogRecord(ctx, recordHeader{Commit: &header}, value); err != nil {
			return err
		}
		header.Start += int64(len(value))
	}
	return nil
}

// waitForOffset waits until the mirror has applied all records before offset, and checks that they
// included the commit with commitSequence. It returns [store.ErrLost] if the owner has been fenced.
func (s *shard) waitForOffset(ctx context.Context, offset, commitSequence int64) error {
	if s.isOwnershipEnded() {
		return store.ErrLost
	}
	m := s.partition.mirror
	return m.withReplica(ctx, offset, func(*sqlite.Replica) error {
		if s.isOwnershipEnded() {
			return store.ErrLost
		}
		if applied := m.currentState().CommitSequence; applied < commitSequence {
			return fmt.Errorf("commit %d was acknowledged by Kafka, but the last commit in %v is %d", commitSequence, s.partition, applied)
		}
		return nil
	})
}

func (s *shard) Release() {
	s.releaseOnce.Do(func() {
		ctx, cancel := context.WithTimeout(s.partition.store.ctx, releaseTimeout)
		defer cancel()
		if s.subscription != nil {
			_ = s.commitGroupOffset(ctx)
		}
		s.lostOnce.Do(func() {}) // LeaseLost must not fire after a release
		s.endOwnership()
		if s.subscription == nil {
			s.partition.claimed.Store(false)
			return
		}
		// On failure the subscription releases the claim, or leaves the group.
		_, _ = s.partition.produceLogRecord(ctx, recordHeader{Release: &releaseHeader{s.fencingToken}}, nil)
		s.subscription.onShardReleased(s)
	})
}
