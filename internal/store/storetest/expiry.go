package storetest

import (
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
)

var expiryTests = []testCase{
	{"ExpiredSelectsByEndOfTTL", func(f *fixture) {
		o := f.acquireShard()
		f.pushPayloads("", "no TTL")
		o.assertExpired(time.Hour, nil, 0)

		earlier := f.newExpiringPush("", "earlier", time.Hour+time.Second)
		earlier.Pushed = f.now.Add(-time.Hour)
		p := f.appendJobs(f.newExpiringPush("", "late", 3*time.Second), f.newExpiringPush("", "middle", 2*time.Second), earlier)
		f.must(f.store.AppendJobs(f.Context(), "other", noLimits, []store.Push{f.newExpiringPush("", "other", time.Second)}))
		for range 2 {
			e := f.assertPayloads(o.readInbox(), "no TTL", "late", "middle", "earlier")
			o.assertExpired(time.Second-time.Millisecond, nil, time.Second)
			o.assertExpired(2*time.Second, nil, 3*time.Second, p[2], p[1])
			o.assertExpired(time.Hour, nil, 0, p[2], p[1], p[0])
			o.assertExpired(time.Second, []store.Seq{e[3].Seq, e[2].Seq}, 3*time.Second)
			o.assertExpired(2*time.Second, []store.Seq{e[1].Seq}, 0, p[2], p[1])
			if result := o.pollShard(store.PollRequest{Commands: true}); len(result.Expired) > 0 {
				f.Fatalf("Expired is %+v without ExpiredBy", result.Expired)
			}
			o = f.restartOwner(o)
		}
		o.completeJobs(store.Done, o.readInbox()...)
		o.assertExpired(time.Hour, nil, 0)
	}},

	{"ExpiredJobCompletesFromAnyPosition", func(f *fixture) {
		p := f.appendJobs(
			f.newExpiringPush("k", "head", 1*time.Second), f.newPush("k", "second"), f.newExpiringPush("k", "third", 2*time.Second),
			f.newExpiringPush("", "indexed", 3*time.Second), f.newExpiringPush("", "read", 4*time.Second))
		o := f.acquireShard()
		e := o.readInbox()
		e[3].History = store.History{Attempts: 1, Failures: []store.Failure{{At: f.now, Error: "no"}}, Metadata: sampleMetadata}
		indexed := parkInIndex(e[3], "y", 9)
		indexed.Reason = store.ParkedForRetry
		o.parkJobs(parkInKeyQueue(e[0], "x"), parkInKeyQueue(e[1], ""), parkInKeyQueue(e[2], ""), indexed)
		unread := f.appendJobs(f.newPush("", "before"), f.newExpiringPush("", "unread", 5*time.Second), f.newPush("", "after"))[1]
		o.waitForNotification(store.JobsAppended)

		expired := o.assertExpired(time.Hour, nil, 0, p[0], p[2], p[3], p[4], unread)
		if r := expired[2]; !r.Parked || r.Index != "y" || r.Due != 9 || r.Reason != indexed.Reason || r.Attempts != 1 || len(r.Failures) != 1 || r.Metadata != sampleMetadata {
			f.Fatalf("the expired job from an index is %+v", r)
		}
		o.expireJobs(expired)
		o.assertExpired(time.Hour, nil, 0)
		f.assertPayloads(o.readIndex("x"))
		f.assertPayloads(o.readIndex("y"))
		f.assertPayloads(o.readInbox(), "before", "after")
		f.assertListed(store.Query{Set: store.KeyQueueJobs, Key: "k"}, "second")

		o = f.restartOwner(o)
		o.completeJobs(store.Done, f.assertPayloads(append(o.readIndex(store.DueIndex), o.readInbox()...), "second", "before", "after")...)
		f.assertUsage(0, 5)
		if r := f.assertListed(store.Query{Set: store.DeadJobs}, "head", "third", "indexed", "read", "unread")[4]; r.State != store.Expired {
			f.Fatalf("the expired job is %+v", r)
		}
	}},

	{"PollOmitsJobExpiredBetweenPages", func(f *fixture) {
		before := f.appendJobs(f.newPush("", "a"), f.newExpiringPush("", "b", time.Second), f.newPush("", "c"))[1]
		o := f.acquireShard()
		f.assertPayloads(o.pollShard(store.PollRequest{Inbox: store.Budget{Jobs: 1, Bytes: largeBudget.Bytes}}).Inbox, "a")
		o.expireJobs(o.assertExpired(time.Hour, nil, 0, before))
		f.assertPayloads(o.readInbox(), "c")

		// A store may hold the jobs that were appended since the assignment in a buffer.
		buffered := f.appendJobs(f.newExpiringPush("", "d", time.Second), f.newPush("", "e"))[0]
		o.expireJobs(o.assertExpired(time.Hour, nil, 0, buffered))
		f.assertPayloads(o.readInbox(), "e")
		f.assertPayloads(f.restartOwner(o).readInbox(), "a", "c", "e")
	}},

	{"RequeueKeepsTTLAndReplayClearsIt", func(f *fixture) {
		delayed := f.newExpiringPush("", "a", time.Minute)
		delayed.Delay = time.Second
		p := f.appendJobs(delayed)[0]
		o := f.acquireShard()
		o.parkJobs(parkInIndex(o.readInbox()[0], store.DueIndex, 1))
		o.commitBatch(store.CommitBatch{Requeues: []store.Seq{o.readIndex(store.DueIndex)[0].Seq}})
		o.assertExpired(time.Second, nil, time.Minute)
		o.assertExpired(time.Hour, []store.Seq{o.readInbox()[0].Seq}, 0)

		o = f.restartOwner(o)
		o.expireJobs(o.assertExpired(time.Hour, nil, 0, p))
		f.assertPayloads(o.readInbox())
		f.assertResolved(store.Resolution{Replay: true}, 1, p.ID)
		f.assertPayloads(o.readInbox(), "a")
		o.assertExpired(time.Hour, nil, 0)
	}},

	{"ExpiredIsLimitedPerPoll", func(f *fixture) {
		var p []store.Push
		for i := range store.MaxCommandsPerPoll + 5 {
			p = append(p, f.newExpiringPush("", "a", time.Duration(i+1)*time.Millisecond))
		}
		f.appendJobs(p...)
		o := f.acquireShard()
		running := []store.Seq{o.pollShard(store.PollRequest{Inbox: store.Budget{Jobs: 1, Bytes: 1}}).Inbox[0].Seq}
		o.expireJobs(o.assertExpired(time.Hour, running, 0, p[1:store.MaxCommandsPerPoll+1]...))
		o.expireJobs(o.assertExpired(time.Hour, running, 0, p[store.MaxCommandsPerPoll+1:]...))
		f.assertUsage(1, len(p)-1)
	}},
}

func (f *fixture) newExpiringPush(key, payload string, ttl time.Duration) store.Push {
	p := f.newPush(key, payload)
	p.TTL = ttl
	return p
}

// assertExpired polls with an ExpiredBy of f.now+elapsed, and checks that Expired has the
// expected jobs in order, and that NextExpiry is f.now+nextExpiry, or zero if nextExpiry is.
func (o *owner) assertExpired(elapsed time.Duration, running []store.Seq, nextExpiry time.Duration, expected ...store.Push) []store.Record {
	o.Helper()
	result := o.pollShard(store.PollRequest{Commands: true, ExpiredBy: o.now.Add(elapsed), Running: running})
	if !slices.EqualFunc(result.Expired, expected, func(r store.Record, p store.Push) bool {
		return r.ID == p.ID && r.State == store.Pending && r.Key == p.Key && r.Target == p.Target && r.TTL == p.TTL && len(r.Payload) == 0 && r.FullSize() == p.Size()
	}) {
		o.Fatalf("after %v, Expired is %+v, expected %+v", elapsed, result.Expired, expected)
	}
	var expectedNext time.Time
	if nextExpiry != 0 {
		expectedNext = o.now.Add(nextExpiry)
	}
	if len(expected) < store.MaxCommandsPerPoll && !result.NextExpiry.Equal(expectedNext) {
		o.Fatalf("after %v, NextExpiry is %v, expected %v", elapsed, result.NextExpiry, expectedNext)
	}
	return result.Expired
}

func (o *owner) expireJobs(records []store.Record) {
	o.Helper()
	var c store.CommitBatch
	for i := range records {
		c.Completions = append(c.Completions, newRecordCompletion(&records[i], store.Expired))
	}
	o.commitBatch(c)
}

// newRecordCompletion returns the Completion of a job that need not have been polled.
func newRecordCompletion(r *store.Record, state store.State) store.Completion {
	return store.Completion{
		History: r.History, Seq: r.Cursor.Seq, State: state, Key: r.Key, Size: r.FullSize(), InKeyQueue: r.InKeyQueue, BehindHead: r.InKeyQueue && r.Index == "",
	}
}
