package storetest

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/later-queue/later/internal/store"
)

var listTests = []testCase{
	{"ListJobsOrdersAndPagesEachSet", func(f *fixture) {
		f.pushPayloads("k", "done", "dead", "head", "behind")
		f.pushPayloads("", "delayed", "running")
		o := f.acquireShard()
		e := o.readInbox()
		e[2].History = store.History{Attempts: 2, Failures: []store.Failure{{At: f.now, Error: "no"}}}
		o.completeJobs(store.Done, e[0])
		o.completeJobs(store.Dead, e[1])
		o.parkJobs(parkInKeyQueue(e[2], store.DueIndex), parkInKeyQueue(e[3], ""), parkInIndex(e[4], store.DueIndex, 77))
		f.pushPayloads("k", "unread")

		all := f.assertListed(store.Query{Set: store.PendingJobs, MaxQueuedBehind: 9}, "head", "behind", "delayed", "running", "unread")
		f.assertListed(store.Query{Set: store.FailingJobs}, "head")
		f.assertListed(store.Query{Set: store.InboxJobs}, "running", "unread")
		f.assertListed(store.Query{Set: store.KeyQueueJobs, Key: "k"}, "head", "behind")
		f.assertListed(store.Query{Set: store.KeyQueueJobs, Key: "other"})
		f.assertListed(store.Query{Set: store.DeadJobs}, "dead")
		for i, expected := range []string{"true true due 0 1 2", "true true  0 0 0", "true false due 77 0 0", "false false  0 0 0"} {
			for _, r := range []store.Record{all[i], f.findJob(store.JobRef{ID: all[i].ID, MaxQueuedBehind: 9})} {
				actual := fmt.Sprintf("%t %t %s %d %d %d", r.Parked, r.InKeyQueue, r.Index, r.Due, r.QueuedBehind, r.Attempts)
				if actual != expected || r.Cursor.Seq != e[i+2].Seq || r.State != store.Pending || r.FullSize() != e[i+2].Size() {
					f.Fatalf("job %q is %q, expected %q: %+v", all[i].Payload, actual, expected, r)
				}
			}
		}
	}},

	{"PayloadIsReadOnlyOnRequest", func(f *fixture) {
		ids := f.appendJobs(f.newPush("", "abc"), f.newPush("", "defg"))
		o := f.acquireShard()
		o.completeJobs(store.Dead, o.readInbox()[1])
		for i, set := range []store.RecordSet{store.PendingJobs, store.DeadJobs} {
			listed, err := f.store.ListJobs(f.Context(), queueName, store.Query{Set: set, Budget: largeBudget})
			f.must(err)
			for _, r := range []store.Record{listed[0], f.findJob(store.JobRef{ID: ids[i].ID})} {
				if len(r.Payload) > 0 || r.PayloadBytes != 3+i || r.Damaged || r.IsReceipt {
					f.Fatalf("without its payload the record is %+v", r)
				}
			}
			if r := f.findJob(store.JobRef{ID: ids[i].ID, WithPayload: true}); !slices.Equal(r.Payload, ids[i].Payload) || r.Damaged {
				f.Fatalf("with its payload the record is %+v", r)
			}
		}
	}},

	{"ReceiptsAreListedNewestFirst", func(f *fixture) {
		o := f.acquireShard()
		for i := range 5 {
			f.now = f.now.Add(1e9)
			f.pushPayloads(strconv.Itoa(i), "")
			o.waitForNotification(store.JobsAppended)
			o.completeJobs(store.Done, o.readInbox()...)
		}
		for i, r := range f.assertListed(store.Query{Set: store.Receipts}, "", "", "", "", "") {
			if r.Key != strconv.Itoa(4-i) || !r.IsReceipt || r.Damaged || r.State != store.Done {
				f.Fatalf("receipt %d is %+v", i, r)
			}
		}
	}},

	{"QueuedBehindIsCapped", func(f *fixture) {
		f.pushPayloads("k", make([]string, 8)...)
		o := f.acquireShard()
		var parks []store.Park
		entries := o.readInbox()
		for _, e := range entries {
			parks = append(parks, parkInKeyQueue(e, ""))
		}
		parks[0].Index = store.DueIndex
		o.parkJobs(parks...)
		for limit, expected := range map[int]int{0: 0, 5: 5, 7: 7, 100: 7} {
			listed, err := f.store.ListJobs(f.Context(), queueName, store.Query{Set: store.PendingJobs, Budget: largeBudget, MaxQueuedBehind: limit})
			f.must(err)
			if found := f.findJob(store.JobRef{ID: entries[0].ID, MaxQueuedBehind: limit}); found.QueuedBehind != expected || listed[0].QueuedBehind != expected {
				f.Fatalf("with MaxQueuedBehind %d, QueuedBehind is %d from FindJob and %d from ListJobs", limit, found.QueuedBehind, listed[0].QueuedBehind)
			}
		}
	}},

	{"TraceSurvivesParkAndReplay", func(f *fixture) {
		p := f.newPush("", "a")
		p.Trace = "trace"
		id := f.appendJobs(p)[0].ID
		o := f.acquireShard()
		o.parkJobs(parkInIndex(o.readInbox()[0], store.DueIndex, 0))
		o = f.restartOwner(o)
		parked := o.readIndex(store.DueIndex)[0]
		o.completeJobs(store.Dead, parked)
		f.assertResolved(store.Resolution{Replay: true}, 1, id)
		if replayed := f.restartOwner(o).readInbox()[0]; parked.Trace != "trace" || replayed.Trace != "trace" {
			f.Fatalf("got %+v, and then %+v", parked, replayed)
		}
	}},
}

// assertListed reads a whole set, two records at a time, and checks their payloads.
func (f *fixture) assertListed(query store.Query, payloads ...string) (records []store.Record) {
	f.Helper()
	query.Budget, query.WithPayloads = store.Budget{Jobs: 2, Bytes: largeBudget.Bytes}, true
	var entries []store.Entry
	for len(records) <= len(payloads) {
		page, err := f.store.ListJobs(f.Context(), queueName, query)
		if f.must(err); len(page) == 0 {
			break
		}
		for _, r := range page {
			records, entries, query.After = append(records, r), append(entries, store.Entry{Job: r.Job}), r.Cursor
		}
	}
	f.assertPayloads(entries, payloads...)
	return records
}
