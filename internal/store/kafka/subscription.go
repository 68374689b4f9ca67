package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
	"github.com/later-queue/later/internal/syncutil"
)

const (
	// joinTimeout covers the broker's initial rebalance delay and a crashed member's session timeout.
	joinTimeout = 30 * time.Second

	// topicCheckInterval is how often a subscription validates its topics' configuration.
	topicCheckInterval = time.Minute
)

// A subscription is one call of JoinQueue. It claims the partitions that the consumer group assigns to it.
type subscription struct {
	groupMember
	options     store.JoinOptions
	acceptCtx   context.Context // ends when the caller accepts no more shards
	assignments chan store.ShardAssignment
	wake        chan struct{}
	groupErrors chan error // holds at most one; further errors are dropped

	shardsMu sync.Mutex // guards the fields below
	assigned []int32    // nil until the first assignment
	shards   map[int32]*shard
	leaving  bool
}

func (s *kafkaStore) JoinQueue(ctx context.Context, name string, options store.JoinOptions) (<-chan store.ShardAssignment, error) {
	q, err := s.openOrCreateQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	if options.CommandsOnly {
		return q.claimUnownedPartitions(ctx)
	}
	if err := s.catalog.setProfile(ctx, name, options.Profile); err != nil {
		return nil, err
	}
	sub := &subscription{
		options: options, assignments: make(chan store.ShardAssignment, len(q.partitions)),
		wake: make(chan struct{}, 1), groupErrors: make(chan error, 1), shards: map[int32]*shard{},
	}
	sub.queue, sub.listener = q, sub
	if err := sub.joinGroup(); err != nil {
		return nil, err
	}
	acceptCtx, stopAccepting := context.WithCancel(ctx)
	unregister := context.AfterFunc(s.ctx, stopAccepting)
	sub.acceptCtx = acceptCtx

	if err = sub.waitForAssignment(); err == nil {
		sub.reportError(sub.claimAssignedPartitions())
		if s.startGoroutine(func() { defer unregister(); sub.run() }) {
			return sub.assignments, nil
		}
		err = store.ErrClosed
	}
	unregister()
	stopAccepting()
	sub.leaveGroup()
	return nil, err
}

// claimUnownedPartitions claims the unowned partitions for a commands-only owner. That runs no job, so it does
// not join the group: any member may claim its partitions, which fences its commits.
func (q *queue) claimUnownedPartitions(ctx context.Context) (<-chan store.ShardAssignment, error) {
	assignments := make(chan store.ShardAssignment, len(q.partitions))
	err := q.runInParallel(q.partitionNumbers, func(p *partition) error {
		assignment, claimed, err := p.claimOwnership(ctx, nil, memberLease{})
		if claimed {
			assignments <- assignment
		}
		return err
	})
	if err != nil {
		for range len(assignments) {
			(<-assignments).Shard.Release()
		}
		return nil, err
	}
	context.AfterFunc(ctx, func() { close(assignments) })
	return assignments, nil
}

func (s *subscription) metadata() memberMetadata {
	s.shardsMu.Lock()
	defer s.shardsMu.Unlock()
	return memberMetadata{Partitions: s.assigned, Leaving: s.leaving, Exclusive: s.options.Exclusive}
}

func (s *subscription) onPartitionsAssigned(partitions []int32) {
	s.shardsMu.Lock()
	defer s.shardsMu.Unlock()
	s.assigned = append([]int32{}, partitions...)
	s.revokeUnassignedShards()
	syncutil.Notify(s.wake)
}

// revokeUnassignedShards requests revocation of the shards that are no longer assigned. shardsMu must be held.
func (s *subscription) revokeUnassignedShards() {
	for number, sh := range s.shards {
		if !slices.Contains(s.assigned, number) {
			sh.requestRevocation()
		}
	}
}

func (s *subscription) onLeaseAcquired() { syncutil.Notify(s.wake) }

func (s *subscription) onGroupError(err error) {
	select {
	case s.groupErrors <- err:
	default:
	}
}

func (s *subscription) reportError(err error) {
	if err != nil && s.acceptCtx.Err() == nil {
		s.options.OnError(err)
	}
}

func (s *subscription) reportWarning(message string, cause error) {
	if cause != nil && s.options.OnWarning != nil {
		s.options.OnWarning(message, cause)
	}
}

func (s *subscription) waitForAssignment() error {
	for timeout := time.After(joinTimeout); ; {
		if _, hasLease := s.currentLease(); hasLease && s.metadata().Partitions != nil {
			return nil
		}
		select {
		case <-s.wake:
		case err := <-s.groupErrors:
			return err
		case <-timeout:
			return fmt.Errorf("group %s did not admit this process within %v", s.queue.group, joinTimeout)
		case <-s.acceptCtx.Done():
			return s.acceptCtx.Err()
		}
	}
}

func (s *subscription) run() {
	defer close(s.assignments)
	topicCheck := time.NewTicker(topicCheckInterval)
	defer topicCheck.Stop()
	var owners ownerCheck
	for delay := retryInterval; s.acceptCtx.Err() == nil; {
		select {
		case <-s.wake:
		case <-time.After(delay):
		case err := <-s.groupErrors:
			s.reportError(err)
		case <-topicCheck.C:
			s.checkTopics()
			s.reportWarning("another process has not released partitions that are assigned to this one; if it runs an older Later, upgrade or stop it", owners.findUnreleasedPartitions(s))
		case <-s.acceptCtx.Done():
			continue
		}
		err := errors.Join(s.claimAssignedPartitions(), s.releaseOrphanedClaims())
		if s.reportError(err); err == nil {
			delay = retryInterval
		} else {
			delay = time.Second
		}
	}
	s.beginLeave()
}

func (s *subscription) checkTopics() {
	q := s.queue
	layout, _ := q.store.catalog.findLayout(q.name)
	_, exists, err := q.checkTopics(s.acceptCtx, layout)
	if err == nil && !exists {
		err = fmt.Errorf("topic %s was deleted: restart this process", q.logTopic)
	}
	if s.acceptCtx.Err() == nil {
		s.reportWarning("cannot confirm that the queue's topics are safe", err)
	}
}

// listUnclaimedPartitions returns the assigned partitions that this process does not own.
func (s *subscription) listUnclaimedPartitions() []int32 {
	return slices.DeleteFunc(slices.Clone(s.metadata().Partitions), func(number int32) bool {
		return int(number) >= len(s.queue.partitions) || s.queue.partitions[number].claimed.Load()
	})
}

// claimAssignedPartitions tries to claim each assigned partition that this process does not own yet.
func (s *subscription) claimAssignedPartitions() error {
	lease, hasLease := s.currentLease()
	unclaimed := s.listUnclaimedPartitions()
	if !hasLease || len(unclaimed) == 0 {
		return nil
	}
	if s.options.Exclusive {
		if shared, err := s.queue.hasOtherOwner(s.acceptCtx, lease.memberID); shared || err != nil {
			return err
		}
	}
	return s.queue.runInParallel(unclaimed, func(p *partition) error {
		assignment, claimed, err := p.claimOwnership(s.acceptCtx, s, lease)
		if claimed {
			s.shardsMu.Lock()
			defer s.shardsMu.Unlock()
			s.shards[p.number] = assignment.Shard.(*shard)
			s.revokeUnassignedShards()
			s.assignments <- assignment // never blocks: the capacity is the partition count
		}
		return err
	})
}

func (q *queue) hasOtherOwner(ctx context.Context, memberID string) (bool, error) {
	var owners []string
	err := q.forEachReplica(ctx, func(p *partition, _ *sqlite.Replica) error {
		owners = append(owners, p.mirror.currentState().Owner)
		return nil
	})
	if err != nil {
		return false, err
	}
	members, err := q.store.listGroupMembers(ctx, q.group)
	return slices.ContainsFunc(owners, func(owner string) bool { return owner != memberID && members[owner] }), err
}

// releaseOrphanedClaims releases the partitions that the log attributes to this member but that have no shard
// here, because a claim was written late or a release was lost.
func (s *subscription) releaseOrphanedClaims() error {
	lease, hasLease := s.currentLease()
	for _, p := range s.queue.partitions {
		if state := p.mirror.currentState(); hasLease && !p.claimed.Load() && state.Owner == lease.memberID {
			if _, err := p.produceLogRecord(s.acceptCtx, recordHeader{Release: &releaseHeader{state.FencingToken}}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// beginLeave leaves the group, or if shards are still owned, arranges to leave after they are released:
// membership is what prevents other members from claiming them.
func (s *subscription) beginLeave() {
	s.shardsMu.Lock()
	s.leaving = true
	draining := len(s.shards) > 0
	s.shardsMu.Unlock()
	if !draining {
		s.leaveGroup()
		return
	}
	go func() {
		if syncutil.Sleep(s.ctx, retryInterval) { // an idle process has left by then, which saves a rebalance
			s.client.ForceRebalance()
		}
		select {
		case <-s.queue.store.ctx.Done():
			syncutil.Sleep(s.ctx, leaseDuration)
			s.leaveGroup()
		case <-s.ctx.Done():
		}
	}()
}

func (s *subscription) onShardReleased(sh *shard) {
	s.shardsMu.Lock()
	delete(s.shards, sh.partition.number)
	sh.partition.claimed.Store(false)
	isLast := s.leaving && len(s.shards) == 0
	s.shardsMu.Unlock()
	if syncutil.Notify(s.wake); isLast {
		s.leaveGroup()
	}
}
