package storetest

import (
	"context"
	"errors"

	"github.com/later-queue/later/internal/store"
)

var controlTests = []testCase{
	{"CommandIsPolledUntilApplied", func(f *fixture) {
		f.pushPayloads("k", "a", "b")
		o := f.acquireShard()
		e := o.readInbox()
		o.completeJobs(store.Done, e[0])
		other := f.openStore()
		for _, id := range []store.ID{e[0].ID, {}} {
			if err := other.SubmitCommand(f.Context(), queueName, store.Command{Kind: store.Skip, ID: id}); !errors.Is(err, store.ErrNotFound) {
				f.Fatalf("command for a job that is not pending: got %v, expected ErrNotFound", err)
			}
		}
		f.must(other.SubmitCommand(f.Context(), queueName, store.Command{Kind: store.Retry, ID: e[1].ID}))
		o.waitForNotification(store.CommandsChanged)
		f.submitCommand(store.Skip, e[1].ID)

		o = f.restartOwner(o)
		commands := o.readCommands(2)
		if a, b := commands[0], commands[1]; a.Kind != store.Retry || b.Kind != store.Skip || b.Job.ID != e[1].ID ||
			b.Job.Cursor.Seq != e[1].Seq || b.Job.State != store.Pending || b.Job.FullSize() != e[1].Size() || f.readOverview().PendingCommands != 2 {
			f.Fatalf("the commands are %+v", commands)
		}
		o.commitBatch(store.CommitBatch{AppliedCommandIDs: []int64{commands[0].ID}, Completions: []store.Completion{newCompletion(o.readInbox()[0], store.Done)}})
		if remaining := o.readCommands(1)[0]; remaining.ID != commands[1].ID || remaining.Job.State == store.Pending {
			f.Fatalf("the remaining command is %+v", remaining)
		}
	}},

	{"SkipCompletesJobInAnyPosition", func(f *fixture) {
		f.pushPayloads("k", "first", "second", "third", "fourth")
		o := f.acquireShard()
		e := o.readInbox()
		o.parkJobs(parkInKeyQueue(e[0], store.DueIndex), parkInKeyQueue(e[1], ""), parkInKeyQueue(e[2], ""), parkInKeyQueue(e[3], ""))
		unread := f.appendJobs(f.newPush("", "before"), f.newPush("", "unread"), f.newPush("", "after"))[1]

		o.skipJobs(e[2].ID, unread.ID)
		f.assertListed(store.Query{Set: store.KeyQueueJobs, Key: "k"}, "first", "second", "fourth")
		f.assertPayloads(o.readIndex(store.DueIndex), "first")
		o = f.restartOwner(o)
		o.skipJobs(e[0].ID, e[1].ID)
		o.completeJobs(store.Done, f.assertPayloads(o.readIndex(store.DueIndex), "fourth")...)
		o.completeJobs(store.Done, f.assertPayloads(o.readInbox(), "before", "after")...)

		// With no key queues, a store may return jobs from its in-memory buffer.
		o.skipJobs(f.appendJobs(f.newPush("", "fresh"), f.newPush("", "kept"))[0].ID)
		o.completeJobs(store.Done, f.assertPayloads(o.readInbox(), "kept")...)
		f.assertUsage(0, 5)
		if r := f.assertListed(store.Query{Set: store.DeadJobs}, "first", "second", "third", "unread", "fresh")[0]; r.State != store.Skipped {
			f.Fatalf("the skipped job is %+v", r)
		}
	}},

	{"PollOmitsJobSkippedBetweenPages", func(f *fixture) {
		pushed := f.appendJobs(f.newPush("", "a"), f.newPush("", "b"), f.newPush("", "c"), f.newPush("", "d"))
		o := f.acquireShard()
		one := store.PollRequest{Inbox: store.Budget{Jobs: 1, Bytes: largeBudget.Bytes}}
		f.assertPayloads(o.pollShard(one).Inbox, "a")
		o.skipJobs(pushed[1].ID)
		f.assertPayloads(o.pollShard(one).Inbox, "c")
		f.assertPayloads(o.readInbox(), "d")
	}},

	{"OverviewPersistsAcrossOwners", func(f *fixture) {
		f.pushPayloads("", "a", "b")
		o := f.acquireShard()
		report := store.Report{DownTargetCount: 1, Outages: []store.Outage{{Target: "t", Since: f.now}}}
		o.commitBatch(store.CommitBatch{Completions: []store.Completion{newCompletion(o.readInbox()[0], store.Done)}, Report: &report})
		f.submitCommand(store.Pause, store.ID{})
		o.waitForNotification(store.CommandsChanged)
		o = f.restartOwner(o)
		v := f.readOverview()
		if !o.HasReport || !o.pollShard(store.PollRequest{Commands: true}).Commands.Paused || !v.Paused || v.Pending != 1 || v.Done != 1 ||
			v.Profile != profile || v.Shards != 1 || v.Owned != 1 || len(v.Reports) != 1 || !v.Reports[0].Outages[0].Since.Equal(f.now) {
			f.Fatalf("the assignment is %+v, and the overview %+v", o.ShardAssignment, v)
		}

		o.commitBatch(store.CommitBatch{Report: new(store.Report)})
		f.submitCommand(store.Resume, store.ID{})
		o.release()
		if v := f.readOverview(); v.Paused || v.Owned != 0 || len(v.Reports) != 0 {
			f.Fatalf("the overview is %+v", v)
		}
	}},

	{"CommandsOnlyJoinTakesOnlyUnownedShard", func(f *fixture) {
		countAssignments := func() (count int) {
			ctx, cancel := context.WithCancel(f.Context())
			assignments, err := f.openStore().JoinQueue(ctx, queueName, store.JoinOptions{CommandsOnly: true, OnError: func(error) {}})
			cancel()
			f.must(err)
			for assignment := range assignments {
				count++
				assignment.Shard.Release()
			}
			return count
		}
		o := f.acquireShard()
		whileOwned := countAssignments()
		o.release()
		if whileFree := countAssignments(); whileOwned != 0 || whileFree != 1 || f.readOverview().Profile != profile {
			f.Fatalf("got %d assignments while owned and %d after release, expected 0 and 1: %+v", whileOwned, whileFree, f.readOverview())
		}
	}},
}

func (f *fixture) submitCommand(kind store.CommandKind, id store.ID) {
	f.Helper()
	f.must(f.store.SubmitCommand(f.Context(), queueName, store.Command{Kind: kind, ID: id}))
}

func (f *fixture) readOverview() store.Overview {
	f.Helper()
	all, err := f.store.ListQueues(f.Context())
	if f.must(err); len(all) != 1 || all[0].Name != queueName {
		f.Fatalf("the overviews are %+v", all)
	}
	return all[0]
}

func (o *owner) readCommands(expectedCount int) []store.PendingCommand {
	o.Helper()
	commands := o.pollShard(store.PollRequest{Commands: true}).Commands.Commands
	if len(commands) != expectedCount {
		o.Fatalf("the commands are %+v, expected %d", commands, expectedCount)
	}
	return commands
}

// skipJobs submits a Skip command for each of ids, and applies them in one commit.
func (o *owner) skipJobs(ids ...store.ID) {
	o.Helper()
	for _, id := range ids {
		o.submitCommand(store.Skip, id)
	}
	var c store.CommitBatch
	for _, command := range o.readCommands(len(ids)) {
		c.AppliedCommandIDs = append(c.AppliedCommandIDs, command.ID)
		c.Completions = append(c.Completions, newRecordCompletion(&command.Job, store.Skipped))
	}
	o.commitBatch(c)
}
