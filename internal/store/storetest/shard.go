package storetest

import (
	"fmt"
	"slices"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

var shardTests = []testCase{
	{"PollReturnsInboxJobsOnceWithinBudget", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c")
		o := f.acquireShard()
		f.pushPayloads("", "d", "e")
		f.assertPayloads(o.pollShard(store.PollRequest{}).Inbox)
		byJobs := o.pollShard(store.PollRequest{Inbox: store.Budget{Jobs: 2, Bytes: largeBudget.Bytes}})
		byBytes := o.pollShard(store.PollRequest{Inbox: store.Budget{Jobs: largeBudget.Jobs, Bytes: 1}})
		f.assertPayloads(byJobs.Inbox, "a", "b")
		f.assertPayloads(byBytes.Inbox, "c")
		if !byJobs.InboxHasMore || !byBytes.InboxHasMore {
			f.Fatal("InboxHasMore is false with jobs left")
		}
		f.assertPayloads(o.readInbox(), "d", "e")
		f.assertPayloads(o.readInbox())
	}},

	{"PollReturnsLargeInboxInOrder", func(f *fixture) {
		o := f.acquireShard()
		var payloads []string
		for i := range 3000 {
			payloads = append(payloads, fmt.Sprintf("%01000d", i))
		}
		for chunk := range slices.Chunk(payloads, 700) {
			f.pushPayloads("", chunk...)
		}
		f.assertPayloads(o.readInbox(), payloads...)
	}},

	{"RemoteAppendNotifiesOwner", func(f *fixture) {
		o := f.acquireShard()
		f.must(f.openStore().AppendJobs(f.Context(), queueName, noLimits, []store.Push{f.newPush("", "remote")}))
		o.waitForNotification(store.JobsAppended)
		f.pushPayloads("", "local")
		f.assertPayloads(o.readInbox(), "remote", "local")
	}},

	{"NextOwnerReceivesUncommittedJobs", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c", "d", "e")
		o := f.acquireShard()
		e := o.readInbox()
		o.commitBatch(store.CommitBatch{Clock: 77, Parks: []store.Park{parkInIndex(e[0], "x", 1), parkInIndex(e[3], "y", 1)}, Completions: []store.Completion{newCompletion(e[2], store.Done)}})

		o = f.restartOwner(o)
		if o.Clock != 77 || !slices.Equal(slices.Sorted(slices.Values(o.Indexes)), []string{"x", "y"}) {
			f.Fatalf("the assignment has Clock %d and Indexes %q", o.Clock, o.Indexes)
		}
		f.assertPayloads(o.readInbox(), "b", "e")
		f.assertPayloads(o.readIndex("y"), "d")
	}},

	{"ShardOwnershipIsExclusive", func(f *fixture) {
		first := f.acquireShard()
		f.pushPayloads("", "a")
		f.assertPayloads(first.readInbox(), "a")

		assignments, leave := f.joinQueue(f.openStore())
		if len(assignments) > 0 {
			f.Fatal("a shard was assigned twice")
		}
		first.release()
		f.assertPayloads(f.newOwner(testutil.Receive(f, "the released shard", assignments), leave).readInbox(), "a")
	}},

	{"CommitIsIdempotent", func(f *fixture) {
		f.pushPayloads("k", "a", "b", "c", "d")
		o := f.acquireShard()
		e := o.readInbox()
		c := o.commitBatch(store.CommitBatch{
			Parks:       []store.Park{parkInIndex(e[2], "x", 1)},
			Requeues:    []store.Seq{e[2].Seq},
			Completions: []store.Completion{newCompletion(e[0], store.Done), newCompletion(e[1], store.Dead)},
		})
		before := f.assertUsage(2, 1)
		f.must(o.Shard.Commit(f.Context(), c))
		if after := f.assertUsage(2, 1); after != before {
			f.Fatalf("usage went from %+v to %+v", before, after)
		}
		f.assertPayloads(o.readInbox(), "c")
	}},
}
