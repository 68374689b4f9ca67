package storetest

import (
	"github.com/later-queue/later/internal/store"
)

var parkTests = []testCase{
	{"IndexIsSortedByDueTime", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c", "d", "e")
		o := f.acquireShard()
		e := o.readInbox()
		o.parkJobs(parkInIndex(e[0], "x", 30), parkInIndex(e[2], "x", 10), parkInIndex(e[1], "x", 10), parkInIndex(e[3], "x", 20), parkInIndex(e[4], "y", 1))

		for _, c := range []struct {
			scan store.IndexScan
			jobs []string
			next store.Instant
		}{
			{store.IndexScan{Until: 9}, nil, 10},
			{store.IndexScan{Until: 20}, []string{"b", "c", "d"}, 30},
			{store.IndexScan{Until: 99}, []string{"b", "c", "d", "a"}, store.Never},
			{store.IndexScan{Until: 20, Exclude: []store.Seq{e[0].Seq, e[1].Seq}}, []string{"c", "d"}, store.Never},
		} {
			c.scan.Index, c.scan.MaxJobs = "x", 10
			page := o.scanIndex(c.scan)
			if f.assertPayloads(page.Entries, c.jobs...); page.NextDue != c.next {
				f.Fatalf("%+v: NextDue is %d, expected %d", c.scan, page.NextDue, c.next)
			}
		}
		f.assertPayloads(o.scanIndex(store.IndexScan{Index: "x", Until: 25, MaxJobs: 2, Descending: true}).Entries, "d", "c")
		if page := o.scanIndex(store.IndexScan{Index: "none", Until: 99, MaxJobs: 1}); page.NextDue != store.Never {
			f.Fatalf("an empty index has NextDue %d", page.NextDue)
		}
	}},

	{"IndexScansShareByteBudget", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c")
		o := f.acquireShard()
		e := o.readInbox()
		o.parkJobs(parkInIndex(e[0], "x", 1), parkInIndex(e[1], "x", 2), parkInIndex(e[2], "y", 3))
		pages := o.pollShard(store.PollRequest{ScanBytes: 1, Scans: []store.IndexScan{{Index: "x", Until: 5, MaxJobs: 9}, {Index: "y", Until: 5, MaxJobs: 9}}}).Pages
		f.assertPayloads(pages[0].Entries, "a")
		f.assertPayloads(pages[1].Entries)
		if pages[0].NextDue > 5 || pages[1].NextDue > 5 {
			f.Fatalf("NextDue is %d and %d, which hides jobs that are due", pages[0].NextDue, pages[1].NextDue)
		}
	}},

	{"ParkReplacesIndexAndHistory", func(f *fixture) {
		f.pushPayloads("", "a")
		o := f.acquireShard()
		e := o.readInbox()[0]
		o.parkJobs(parkInIndex(e, "x", 1))
		e.History = store.History{Attempts: 2, Failures: []store.Failure{{At: f.now, Error: "\"é\"\n"}}}
		o.parkJobs(parkInIndex(e, "z", 1), parkInIndex(e, "y", 2))

		o = f.restartOwner(o)
		f.assertPayloads(o.readIndex("x"))
		f.assertPayloads(o.readIndex("z"))
		for _, h := range []store.History{f.assertPayloads(o.readIndex("y"), "a")[0].History, f.findJob(store.JobRef{ID: e.ID}).History} {
			if h.Attempts != 2 || len(h.Failures) != 1 || h.Failures[0].Error != "\"é\"\n" || !h.Failures[0].At.Equal(f.now) {
				f.Fatalf("history is %+v", h)
			}
		}
	}},

	{"KeyQueueAdvancesOnCompletion", func(f *fixture) {
		for _, key := range []string{"k", ""} {
			o := f.acquireShard()
			f.pushPayloads(key, "a", "b")
			e := o.readInbox()
			o.parkJobs(parkInKeyQueue(e[0], "x"), parkInKeyQueue(e[1], ""))

			f.pushPayloads(key, "c")
			f.pushPayloads("other", "free")
			if e = o.readInbox(); !e[0].InKeyQueue || e[1].InKeyQueue {
				f.Fatalf("InKeyQueue is %v for a key with a key queue and %v for another key", e[0].InKeyQueue, e[1].InKeyQueue)
			}
			o.commitBatch(store.CommitBatch{Parks: []store.Park{parkInKeyQueue(e[0], "")}, Completions: []store.Completion{newCompletion(e[1], store.Done)}})

			o = f.restartOwner(o)
			f.assertPayloads(o.readIndex(store.DueIndex))
			o.commitBatch(store.CommitBatch{Clock: 50, Completions: []store.Completion{newCompletion(f.assertPayloads(o.readIndex("x"), "a")[0], store.Done)}})
			if page := o.scanIndex(store.IndexScan{Index: store.DueIndex, Until: 49, MaxJobs: 1}); page.NextDue != 50 {
				f.Fatalf("the next job is due at %d, expected the commit's clock", page.NextDue)
			}
			o.completeJobs(store.Expired, f.assertPayloads(o.readIndex(store.DueIndex), "b")...)
			o.completeJobs(store.Done, f.assertPayloads(o.readIndex(store.DueIndex), "c")...)
			f.assertPayloads(o.readIndex(store.DueIndex))

			f.pushPayloads(key, "d")
			if e = o.readInbox(); e[0].InKeyQueue {
				f.Fatal("InKeyQueue is true although the key queue is empty")
			}
			o.completeJobs(store.Done, e...)
			o.release()
		}
	}},

	{"CommitParksAndCompletesSameJob", func(f *fixture) {
		f.pushPayloads("k", "a", "b")
		o := f.acquireShard()
		e := o.readInbox()
		e[0].InKeyQueue = true
		o.commitBatch(store.CommitBatch{Parks: []store.Park{parkInKeyQueue(e[0], store.DueIndex), parkInKeyQueue(e[1], "")}, Completions: []store.Completion{newCompletion(e[0], store.Done)}})
		f.assertPayloads(o.readIndex(store.DueIndex), "b")
		f.assertUsage(1, 0)
	}},

	{"RequeueAppendsJobUnderSameID", func(f *fixture) {
		delayed := f.newPush("k", "a")
		delayed.Delay, delayed.TTL = 5, 9
		id := f.appendJobs(delayed)[0].ID
		o := f.acquireShard()
		o.parkJobs(parkInIndex(o.readInbox()[0], store.DueIndex, 1))
		f.pushPayloads("k", "b")
		o.commitBatch(store.CommitBatch{Requeues: []store.Seq{o.readIndex(store.DueIndex)[0].Seq}})
		f.pushPayloads("k", "c")

		f.assertPayloads(o.readIndex(store.DueIndex))
		e := f.assertPayloads(o.readInbox(), "b", "a", "c")
		if requeued := e[1]; requeued.ID != id || requeued.Delay != 0 || requeued.TTL != 9 || requeued.Damaged || f.findJob(store.JobRef{ID: id}).State != store.Pending {
			f.Fatalf("the requeued job is %+v", requeued)
		}
		o.completeJobs(store.Done, e...)
		if r := f.findJob(store.JobRef{ID: id}); r.State != store.Done {
			f.Fatalf("its receipt is %+v", r)
		}
		f.assertUsage(0, 0)
	}},
}
