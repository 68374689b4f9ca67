package simulation

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
)

// A shard is one partition of the queue, in its own memory store.
type shard struct {
	name                 string
	data                 *memory.Store
	owner                *lease
	assignmentCount      int
	previousOwnerCrashed bool
}

func newShard(i int) *shard { return &shard{name: fmt.Sprint("shard", i), data: memory.New()} }

func (s *shard) listRecords(set store.RecordSet) []store.Record {
	all := store.Budget{Jobs: math.MaxInt, Bytes: math.MaxInt}
	return must(s.data.ListJobs(context.Background(), queueName, store.Query{Set: set, Budget: all}))
}

// A member is one call of JoinQueue.
type member struct {
	process     *process
	ctx         context.Context
	options     store.JoinOptions
	assignments chan store.ShardAssignment
	heldShards  map[*shard]bool // until it releases them, even if they are lost
}

func (sim *simulator) addMember(ctx context.Context, p *process, options store.JoinOptions) *member {
	m := &member{p, ctx, options, make(chan store.ShardAssignment, len(sim.shards)), map[*shard]bool{}}
	for _, s := range sim.shards {
		if s.owner == nil && m.canOwn(s) {
			sim.assignShard(s, m)
		}
	}
	sim.members = append(sim.members, m)
	sim.revokeShardsOfFormerMembers()
	context.AfterFunc(ctx, func() {
		sim.withLock(func() {
			sim.members = slices.DeleteFunc(sim.members, func(other *member) bool { return other == m })
			close(m.assignments)
			sim.revokeShardsOfFormerMembers()
		})
	})
	return m
}

// revokeShardsOfFormerMembers requests, after a random delay, the revocation of each shard
// whose owner has left the queue, if another member could own it.
func (sim *simulator) revokeShardsOfFormerMembers() {
	for _, s := range sim.shards {
		l := s.owner
		if l == nil {
			continue
		}
		time.AfterFunc(sim.newRandom(l.name+" revocation").durationUpTo(50*time.Millisecond), func() {
			sim.withLock(func() {
				if l.member.ctx.Err() != nil && slices.ContainsFunc(sim.members, func(m *member) bool { return m.canOwn(s) }) {
					l.requestRevocation()
				}
			})
		})
	}
}

func (m *member) canOwn(s *shard) bool {
	return m.ctx.Err() == nil && !m.process.crashed && !m.heldShards[s]
}

// scheduleAssignment assigns s to a random eligible member after a random delay, if s
// still has no owner.
func (sim *simulator) scheduleAssignment(s *shard) {
	time.AfterFunc(sim.newRandom(s.name).durationUpTo(100*time.Millisecond), func() {
		sim.mu.Lock()
		defer sim.mu.Unlock()
		candidates := slices.DeleteFunc(slices.Clone(sim.members), func(m *member) bool { return !m.canOwn(s) })
		if s.owner == nil && len(candidates) > 0 {
			sim.assignShard(s, pick(sim.newRandom(s.name), candidates...))
		}
	})
}

func (sim *simulator) assignShard(s *shard, m *member) {
	assignment := <-must(s.data.JoinQueue(newCancelledContext(), queueName, m.options))
	s.assignmentCount++
	s.owner = &lease{
		Shard: assignment.Shard, sim: sim, shard: s, member: m, name: fmt.Sprint(m.process.name, "/", s.name, ".", s.assignmentCount),
		lost: make(chan struct{}), revoked: make(chan struct{}), assignedAt: time.Now(),
	}
	s.owner.recordPauseState(sim.paused)
	m.heldShards[s], assignment.Shard, assignment.PreviousOwnerCrashed = true, s.owner, s.previousOwnerCrashed
	sim.recordEvent("assignment", "%s with indexes %q", s.owner.name, assignment.Indexes)
	m.assignments <- assignment
}

func (sim *simulator) computeOverview() store.Overview {
	all := store.Overview{Name: queueName, Paused: sim.paused, Shards: len(sim.shards)}
	for _, s := range sim.shards {
		for _, o := range must(s.data.ListQueues(context.Background())) {
			all.Pending, all.Dead, all.Done = all.Pending+o.Pending, all.Dead+o.Dead, all.Done+o.Done
			all.Owned, all.PendingCommands = all.Owned+o.Owned, all.PendingCommands+o.PendingCommands
			all.Reports = append(all.Reports, o.Reports...)
		}
	}
	return all
}
