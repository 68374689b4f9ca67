package storetest

import (
	"errors"
	"fmt"
	"time"

	"github.com/later-queue/later/internal/store"
)

var completionTests = []testCase{
	{"DoneJobLeavesReceipt", func(f *fixture) {
		p := f.newTokenPush("t", "a")
		p.Key = "k"
		id := f.appendJobs(p)[0].ID
		if r := f.findJob(store.JobRef{Token: "t"}); r.ID != id || r.State != store.Pending || !r.CompletedAt.IsZero() {
			f.Fatalf("before completion the record is %+v", r)
		}
		o := f.acquireShard()
		e := o.readInbox()[0]
		e.Attempts = 3
		f.now = f.now.Add(time.Minute)
		o.completeJobs(store.Done, e)

		f.restartOwner(o)
		for _, ref := range []store.JobRef{{ID: id}, {Token: "t"}} {
			r := f.findJob(ref)
			if r.ID != id || r.State != store.Done || r.Key != "k" || r.Token != "t" || r.Attempts != 3 ||
				len(r.Payload) > 0 || !r.Pushed.Equal(p.Pushed) || !r.CompletedAt.Equal(f.now) {
				f.Fatalf("the receipt is %+v", r)
			}
		}
		for _, ref := range []store.JobRef{{}, {Token: "u"}, {ID: store.ID{Origin: id.Origin + 1, Seq: id.Seq}}} {
			f.assertNotFound(ref)
		}
		f.assertUsage(0, 0)
	}},

	{"DeadLettersKeepPayloadAndArePaged", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c")
		o := f.acquireShard()
		e := o.readInbox()
		e[0].History = store.History{Attempts: 1, Failures: []store.Failure{{At: f.now, Error: "no"}}}
		o.completeJobs(store.Expired, e[2])
		o.completeJobs(store.Dead, e[1], e[0])

		f.assertPayloads(f.restartOwner(o).readInbox())
		f.assertUsage(0, 3)
		first := f.assertDeadLetters(store.PageCursor{}, store.Budget{Jobs: 2, Bytes: largeBudget.Bytes}, "a", "b")
		rest := f.assertDeadLetters(first[1].Cursor, largeBudget, "c")
		f.assertDeadLetters(store.PageCursor{}, store.Budget{Jobs: largeBudget.Jobs, Bytes: 1}, "a")
		if a := first[0]; a.State != store.Dead || a.Attempts != 1 || a.Failures[0].Error != "no" || !a.CompletedAt.Equal(f.now) || rest[0].State != store.Expired {
			f.Fatalf("got %+v and %+v", a, rest[0])
		}
	}},

	{"ReplayAndPurgeAffectOnlyDeadLetters", func(f *fixture) {
		expiring := f.newPush("", "a")
		expiring.TTL = 1
		f.appendJobs(expiring, f.newTokenPush("t", "b"), f.newPush("", "c"))
		o := f.acquireShard()
		e := o.readInbox()
		e[0].Attempts = 4
		o.completeJobs(store.Dead, e[0], e[1])
		f.pushPayloads("", "d")

		f.assertResolved(store.Resolution{Replay: true}, 1, e[0].ID, e[0].ID, e[2].ID, store.ID{Seq: e[1].ID.Seq})
		f.assertResolved(store.Resolution{Now: f.now}, 1, e[0].ID, e[1].ID)
		o.waitForNotification(store.JobsAppended)
		requeued := f.assertPayloads(o.readInbox(), "d", "a")
		if a := requeued[1]; a.ID != e[0].ID || a.Attempts != 0 || a.TTL != 0 || a.Damaged {
			f.Fatalf("replayed as %+v", a)
		}
		if r := f.findJob(store.JobRef{Token: "t"}); r.State != store.Dead || !r.IsReceipt {
			f.Fatalf("the purged job's receipt is %+v", r)
		}
		f.assertDeadLetters(store.PageCursor{}, largeBudget)
		o.completeJobs(store.Done, append(requeued, e[2])...)
		f.assertUsage(0, 0)
	}},

	{"RetentionDeletesReceiptsAndTokens", func(f *fixture) {
		pushes := []store.Push{f.newTokenPush("slow", ""), f.newTokenPush("dead", ""), f.newTokenPush("pending", "")}
		for i := range 1500 {
			pushes = append(pushes, f.newTokenPush(fmt.Sprint(i), ""))
		}
		f.appendJobs(pushes...)
		o := f.acquireShard()
		e := o.readInbox()
		f.now = f.now.Add(time.Hour)
		cutoff := f.now
		o.completeJobs(store.Done, e[3:]...)
		o.completeJobs(store.Dead, e[1])
		f.now = f.now.Add(time.Hour)
		o.completeJobs(store.Done, e[0])
		f.must(f.store.DeleteExpiredReceipts(f.Context(), queueName, f.now, time.Minute))

		f.restartOwner(o)
		f.assertNotFound(store.JobRef{ID: e[3].ID})
		f.assertNotFound(store.JobRef{Token: "1499"})
		for _, c := range []struct {
			token    string
			since    time.Time
			expected store.PushResult
		}{
			{"slow", cutoff, store.Duplicate},
			{"dead", cutoff, store.Duplicate},
			{"pending", cutoff, store.Duplicate},
			{"0", cutoff, store.OutsideRetention},
			{"0", time.Time{}, store.Stored},
			{"new", cutoff.Add(time.Millisecond), store.Stored},
		} {
			p := f.newTokenPush(c.token, "")
			p.Since = c.since
			if actual := f.appendJobs(p)[0].Result; actual != c.expected {
				f.Fatalf("token %q since %v: result %d, expected %d", c.token, c.since, actual, c.expected)
			}
		}
	}},
}

func (f *fixture) assertNotFound(ref store.JobRef) {
	f.Helper()
	if r, err := f.store.FindJob(f.Context(), queueName, ref); !errors.Is(err, store.ErrNotFound) {
		f.Fatalf("%+v: got %+v, %v; expected ErrNotFound", ref, r, err)
	}
}

func (f *fixture) assertDeadLetters(after store.PageCursor, budget store.Budget, payloads ...string) []store.Record {
	f.Helper()
	records, err := f.store.ListJobs(f.Context(), queueName, store.Query{Set: store.DeadJobs, After: after, Budget: budget, WithPayloads: true})
	f.must(err)
	var entries []store.Entry
	for _, r := range records {
		entries = append(entries, store.Entry{Job: r.Job})
	}
	f.assertPayloads(entries, payloads...)
	return records
}

func (f *fixture) assertResolved(resolution store.Resolution, expectedCount int, ids ...store.ID) {
	f.Helper()
	if n, err := f.store.ResolveDeadLetters(f.Context(), queueName, resolution, ids); n != expectedCount || err != nil {
		f.Fatalf("%+v: resolved %d jobs, %v; expected %d", resolution, n, err, expectedCount)
	}
}
