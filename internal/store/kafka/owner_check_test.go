package kafka

import (
	"context"
	"testing"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

func TestOwnerCheckReportsPartitionThatIsNotReleased(t *testing.T) {
	s := newFixture(t, 2)
	joinQueue := func() (<-chan store.ShardAssignment, context.CancelFunc) {
		ctx, cancel := context.WithCancel(t.Context())
		assignments, err := s.openStore().JoinQueue(ctx, "q", store.JoinOptions{OnError: func(err error) { t.Log(err) }})
		s.must(err)
		return assignments, cancel
	}
	receiveShard := func(assignments <-chan store.ShardAssignment) *shard {
		received := testutil.Receive(t, "a shard assignment", assignments).Shard.(*shard)
		t.Cleanup(received.Release)
		return received
	}
	firstAssignments, stopFirst := joinQueue()
	released, kept := receiveShard(firstAssignments), receiveShard(firstAssignments)
	secondAssignments, _ := joinQueue()
	stopFirst()
	testutil.Receive(t, "the revocation", released.RevocationRequested())
	released.Release()
	second := receiveShard(secondAssignments).subscription

	var owners ownerCheck
	var err error
	s.waitUntil("an unreleased partition", func() bool {
		owners = nil
		s.must(owners.findUnreleasedPartitions(second)) // the first check has nothing to compare with
		err = owners.findUnreleasedPartitions(second)
		return err != nil
	})
	s.assertErrorContains(err, kept.partition.String(), kept.lease.memberID)
	kept.Release()
	receiveShard(secondAssignments)
	s.must(owners.findUnreleasedPartitions(second))
}
