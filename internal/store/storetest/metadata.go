package storetest

import (
	"fmt"
	"strings"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

var sampleMetadata = store.Metadata{FirstFailedAt: 1<<62 + 1, HandoverToken: -1<<62 - 1, CrashCount: 2, Refused: true}

var metadataTests = []testCase{
	{"ParkStoresReasonDueAndMetadata", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c")
		o := f.acquireShard()
		e := o.readInbox()
		parks := []store.Park{parkInIndex(e[0], "x", 0), parkInIndex(e[1], "x", 7), parkInIndex(e[2], "x", store.Held)}
		parks[0].Reason, parks[1].Reason, parks[2].Reason = store.ParkedForTarget, store.ParkedForRetry, store.ParkedHeld
		parks[1].Metadata, parks[2].Metadata = sampleMetadata, store.Metadata{CrashCount: 3}
		o.parkJobs(parks...)
		o.assertParked("x", parks...)
		o = f.restartOwner(o)
		o.assertParked("x", parks...)
		f.assertListed(store.Query{Set: store.FailingJobs})

		parks[1].Reason, parks[1].Due, parks[1].Metadata = store.ParkedByCommand, 8, store.Metadata{}
		o.parkJobs(parks[1])
		o.assertParked("x", parks...)
	}},

	{"KeyQueueAdvancePreservesReasonAndMetadata", func(f *fixture) {
		f.pushPayloads("k", "a", "b")
		o := f.acquireShard()
		e := o.readInbox()
		second := parkInKeyQueue(e[1], "")
		second.Reason, second.Metadata = store.ParkedForKey, sampleMetadata
		o.parkJobs(parkInKeyQueue(e[0], "x"), second)
		o.commitBatch(store.CommitBatch{Clock: 50, Completions: []store.Completion{newCompletion(o.readIndex("x")[0], store.Done)}})
		second.Due = 50
		o.assertParked(store.DueIndex, second)
	}},

	{"RequeueAndCompletionClearReasonAndMetadata", func(f *fixture) {
		f.pushPayloads("", "requeued", "replayed")
		o := f.acquireShard()
		for _, e := range o.readInbox() {
			p := parkInIndex(e, "x", 5)
			p.Reason, p.Metadata = store.ParkedForDelay, sampleMetadata
			o.parkJobs(p)
		}
		e := o.readIndex("x")
		o.commitBatch(store.CommitBatch{Requeues: []store.Seq{e[0].Seq}, Completions: []store.Completion{newCompletion(e[1], store.Dead)}})
		if r := f.findJob(store.JobRef{ID: e[1].ID}); r.Reason != "" || r.Metadata != (store.Metadata{}) {
			f.Fatalf("the dead job is %+v, expected no Reason and no Metadata", r)
		}
		f.assertResolved(store.Resolution{Replay: true}, 1, e[1].ID)
		o.waitForNotification(store.JobsAppended)
		for _, e := range f.assertPayloads(o.readInbox(), "requeued", "replayed") {
			if e.Reason != "" || e.Due != 0 || e.Metadata != (store.Metadata{}) {
				f.Fatalf("the inbox job is %+v, expected no Reason, Due or Metadata", e)
			}
		}
	}},

	{"IndexScanStartsAtFrom", func(f *fixture) {
		f.pushPayloads("", "a", "b", "c", "d")
		o := f.acquireShard()
		e := o.readInbox()
		o.parkJobs(parkInIndex(e[0], "x", 0), parkInIndex(e[1], "x", 10), parkInIndex(e[2], "x", 10), parkInIndex(e[3], "x", 30))
		for _, c := range []struct {
			scan store.IndexScan
			jobs []string
			next store.Instant
		}{
			{store.IndexScan{Until: 0}, []string{"a"}, 10},
			{store.IndexScan{From: 10, Until: 10}, []string{"b", "c"}, 30},
			{store.IndexScan{From: 1, Until: 99, Exclude: []store.Seq{e[1].Seq}}, []string{"c", "d"}, store.Never},
			{store.IndexScan{From: 11, Until: 29}, nil, 30},
			{store.IndexScan{From: 31, Until: 99}, nil, store.Never},
		} {
			c.scan.Index, c.scan.MaxJobs = "x", 10
			page := o.scanIndex(c.scan)
			if f.assertPayloads(page.Entries, c.jobs...); page.NextDue != c.next {
				f.Fatalf("%+v: NextDue is %d, expected %d", c.scan, page.NextDue, c.next)
			}
		}
	}},

	{"PollScansManyIndexes", func(f *fixture) {
		const indexCount = 64
		var payloads []string
		for i := range 2 * indexCount {
			payloads = append(payloads, fmt.Sprint(i))
		}
		f.pushPayloads("", payloads...)
		o := f.acquireShard()
		var parks []store.Park
		request := store.PollRequest{ScanBytes: largeBudget.Bytes}
		for i, e := range o.readInbox() {
			parks = append(parks, parkInIndex(e, fmt.Sprint("target:", i%indexCount), store.Instant(i)))
			if i < indexCount {
				request.Scans = append(request.Scans, store.IndexScan{Index: parks[i].Index, Until: store.Never - 1, MaxJobs: 1})
			}
		}
		o.parkJobs(parks...)
		for i, page := range o.pollShard(request).Pages {
			if f.assertPayloads(page.Entries, payloads[i]); page.NextDue == store.Never {
				f.Fatalf("page %d has NextDue Never, but its index has another job", i)
			}
		}
	}},

	{"ReportAttemptCarriesDetail", func(f *fixture) {
		id := f.appendJobs(f.newPush("", "a"))[0].ID
		previous := f.acquireShard()
		p := parkInIndex(previous.readInbox()[0], store.DueIndex, 9)
		p.Reason, p.Metadata = store.ParkedForHandover, sampleMetadata
		previous.parkJobs(p)
		assignments, leave := f.joinQueue(f.openStore())
		previous.release()
		o := f.newOwner(testutil.Receive(f, "the released shard", assignments), leave)

		// The previous owner's store submits the commands, after its JoinQueue context has ended.
		details := []string{"", "{\"error\":\"é'\\u0000\"}\n", strings.Repeat("é", 8<<10)}
		for _, detail := range details {
			f.must(f.store.SubmitCommand(f.Context(), queueName, store.Command{Kind: store.ReportAttempt, ID: id, Detail: detail}))
		}
		for len(o.pollShard(store.PollRequest{Commands: true}).Commands.Commands) < len(details) {
			o.waitForNotification(store.CommandsChanged)
		}
		for i, c := range f.restartOwner(o).readCommands(len(details)) {
			if c.Kind != store.ReportAttempt || c.Detail != details[i] || c.Job.ID != id || c.Job.Reason != p.Reason || c.Job.Metadata != p.Metadata {
				f.Fatalf("command %d is %+v", i, c)
			}
		}
	}},
}

// assertParked checks that index holds exactly the jobs of parks, which must be all pending jobs,
// and that a scan, FindJob and ListJobs return their Reason, Due and Metadata.
func (o *owner) assertParked(index string, parks ...store.Park) {
	o.Helper()
	entries := o.readIndex(index)
	listed, err := o.store.ListJobs(o.Context(), queueName, store.Query{Set: store.PendingJobs, Budget: largeBudget})
	if o.must(err); len(entries) != len(parks) || len(listed) != len(parks) {
		o.Fatalf("the scan has %d jobs and the list %d, expected %d", len(entries), len(listed), len(parks))
	}
	for i, p := range parks {
		if e := entries[i]; e.Seq != p.Seq || e.Reason != p.Reason || e.Due != p.Due || e.Metadata != p.Metadata {
			o.Fatalf("the scan returned %+v for %+v", e, p)
		}
		for _, r := range []store.Record{o.findJob(store.JobRef{ID: entries[i].ID}), listed[i]} {
			if !r.Parked || r.Index != index || r.Reason != p.Reason || r.Due != p.Due || r.Metadata != p.Metadata {
				o.Fatalf("the record is %+v for %+v", r, p)
			}
		}
	}
}
