package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

// listAllJobs returns the queue's pending jobs, dead jobs and receipts.
func (s *fixture) listAllJobs(st *kafkaStore) (all []store.Record) {
	s.Helper()
	for _, set := range []store.RecordSet{store.PendingJobs, store.DeadJobs, store.Receipts} {
		records, err := st.ListJobs(s.Context(), "q", store.Query{Set: set, WithPayloads: true, MaxQueuedBehind: 10, Budget: store.Budget{Jobs: 1 << 20, Bytes: 1 << 30}})
		s.must(err)
		all = append(all, records...)
	}
	return all
}

// readRecordValues returns the concatenated record values of partition 0 of topic.
func (s *fixture) readRecordValues(st *kafkaStore, topic string) string {
	s.Helper()
	start, startErr := st.fetchOffset(s.Context(), topic, logStart, 0)
	end, endErr := st.fetchOffset(s.Context(), topic, logEnd, 0)
	s.must(errors.Join(startErr, endErr))
	var all strings.Builder
	for reader := s.newClient(consumeFrom(topic, 0, start), kgo.KeepControlRecords()); start < end; {
		fetches := reader.PollFetches(s.Context())
		s.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			all.Write(r.Value)
			start = r.Offset + 1
		}
	}
	return all.String()
}

func TestSnapshotKeepsStateAndDropsCompletedPayloads(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	pushes := []store.Push{newPush("k", "head"), newPush("k", "behind"), newPush("", "dead"), newPush("", "done"), newPush("", "unread")}
	pushes[0].Payload = []byte(strings.Repeat("long", maxChunkBytes))
	pushes[3].Payload = []byte("a finished job's payload")
	s.appendJobs(st, pushes...)
	o := s.acquireShard(st, store.JoinOptions{})
	s.must(o.snapshotAndTruncate(t.Context()))
	e := o.pollInbox()
	c := newCompletionBatch(store.Dead, e[2])
	c.Completions = append(c.Completions, newCompletionBatch(store.Done, e[3]).Completions...)
	c.Parks = []store.Park{{Seq: e[0].Seq, Key: "k", InKeyQueue: true, Index: store.DueIndex, Due: 7}, {Seq: e[1].Seq, Key: "k", InKeyQueue: true}}
	s.must(o.commitNext(c))
	s.must(o.snapshotAndTruncate(t.Context()))
	s.must(o.commitNext(newCompletionBatch(store.Done, e[4]))) // valid only if the snapshot has the fencing token

	if kept := s.readRecordValues(st, s.logTopic()) + s.readRecordValues(st, s.snapshotsTopic()); strings.Contains(kept, string(pushes[3].Payload)) {
		t.Fatal("the brokers still have the payload of a finished job")
	}
	fresh := s.openStore()
	if expected, actual := s.listAllJobs(st), s.listAllJobs(fresh); len(actual) != len(pushes) || !reflect.DeepEqual(actual, expected) {
		t.Fatalf("a new process has %d records, which differ from the owner's", len(actual))
	}
	for _, p := range pushes {
		if duplicate := s.appendJobs(fresh, newPush(p.Key, p.Token))[0]; duplicate.ID != p.ID {
			t.Fatalf("token %q is missing from the snapshot", p.Token)
		}
	}
}

func TestFencingStopsFormerOwnersSnapshot(t *testing.T) {
	s := newFakeFixture(t, 1)
	former := s.acquireShard(s.openStore(), store.JoinOptions{CommandsOnly: true})
	s.appendJobs(former.partition.store, newPush("a", ""))

	// The former owner has written its snapshot file, and blocks while uploading it.
	stall := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.snapshotsTopic(), Err: kerr.NotEnoughReplicas, Count: -1})
	stalled := make(chan error)
	go func() { stalled <- former.snapshotAndTruncate(t.Context()) }()
	s.waitUntil("the upload", func() bool { return stall.Hits() > 0 })
	st := s.openStore()
	current := s.acquireShard(st, store.JoinOptions{})
	s.appendJobs(st, newPush("b", ""))
	stall.Remove()
	s.must(current.snapshotAndTruncate(t.Context()))
	if err := <-stalled; err == nil {
		t.Fatal("the former owner completed its snapshot")
	}
	s.assertUsage(s.openStore(), 2, 0)
}

func TestRestoreSkipsIncompleteSnapshot(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	s.appendJobs(st, newPush("k", ""))
	o := s.acquireShard(st, store.JoinOptions{})
	for _, p := range []chunkRange{{Start: 0, TotalSize: 8}, {Start: 5, TotalSize: 8}} {
		record, err := newRecord(s.snapshotsTopic(), 0, recordHeader{Snapshot: &snapshotHeader{ID: 1, EndOffset: 99, chunkRange: p}}, []byte("abc"))
		s.must(errors.Join(err, st.produceAsync(record).waitForResult(t.Context())))
	}
	// Simulate an owner that crashes after truncating the log, and before truncating the snapshots topic.
	h, err := o.partition.readState(t.Context())
	s.must(err)
	path := t.TempDir() + "/copy"
	s.must(o.partition.mirror.replica.WriteSnapshot(t.Context(), path))
	_, err = o.partition.uploadSnapshot(t.Context(), path, snapshotHeader{ID: 2, EndOffset: h.NextOffset})
	s.must(errors.Join(err, st.deleteRecordsBefore(t.Context(), s.logTopic(), 0, h.NextOffset)))
	s.assertUsage(s.openStore(), 1, 0)
}

func TestLaggingMirrorRestartsFromSnapshot(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	o := s.acquireShard(st, store.JoinOptions{})
	var network pausableNetwork
	slow := s.openStore(network.dialerOption())
	s.assertUsage(slow, 0, 0)

	resume := network.pause(t)
	for range 20 {
		s.appendJobs(st, newPush("k", ""))
	}
	s.must(o.commitNext(newCompletionBatch(store.Dead, o.pollInbox()[0])))
	s.must(o.snapshotAndTruncate(t.Context()))
	resume()
	s.assertUsage(slow, 19, 1)
}

func TestOwnerCompactsLogBySizeAndAge(t *testing.T) {
	s := newFixture(t, 1)
	box := s.openBox()
	st := bridge.GetStore(box).(*kafkaStore)
	q := later.Handle(box, "q", func(context.Context, []byte) error { return nil })
	payload := make([]byte, 1<<20)
	_, _ = rand.Read(payload)
	for range minTailBytes>>20 + 1 {
		_, err := q.Push(t.Context(), payload)
		s.must(err)
	}
	var start int64
	s.waitUntil("the log to be truncated", func() bool {
		start, _ = st.fetchOffset(t.Context(), s.logTopic(), logStart, 0)
		return start > 0
	})

	_, err := q.Push(t.Context(), nil)
	s.must(err)
	s.waitUntil("the log to be truncated again", func() bool {
		s.makeSnapshotsDue(box)
		now, _ := st.fetchOffset(t.Context(), s.logTopic(), logStart, 0)
		return now > start
	})
}

func TestMirrorsConvergeAfterFailuresRebalancesAndSnapshots(t *testing.T) {
	s := newFixture(t, 2)
	checker := s.newOrderChecker()
	handle := func(ctx context.Context, n int) error {
		switch j := later.JobFrom(ctx); {
		case n == -1:
			return later.Permanent(errors.New("never"))
		case n == 0:
			return nil
		case j.Attempt == 1 && n%3 == 0:
			return errors.New("not yet")
		}
		return checker.handleJob(ctx, n)
	}
	start := func() *later.Box {
		box := s.openBox()
		later.Handle(box, "q", handle, later.RetryEvery(time.Millisecond))
		return box
	}
	observer := s.openBox()
	q, st := later.Producer[int](observer, "q"), bridge.GetStore(observer).(*kafkaStore)
	fleet := []*later.Box{start(), start()}
	rounds := testutil.SelectByTier(1, 4)
	for round := range rounds {
		before, _ := st.fetchOffset(t.Context(), s.logTopic(), logStart, 0)
		s.waitUntil("a snapshot", func() bool {
			checker.pushNextJobs(q, 12)
			_, err := q.PushMany(t.Context(), make([]int, 20), later.Key("delayed"), later.After(time.Millisecond))
			s.must(err)
			s.pushJob(q, -1, later.Once(strconv.Itoa(round)))
			_, err = q.ReplayAll(t.Context())
			s.must(err)
			for _, box := range fleet {
				s.makeSnapshotsDue(box)
			}
			now, _ := st.fetchOffset(t.Context(), s.logTopic(), logStart, 0)
			return now > max(before, 0)
		})
		s.must(fleet[0].Close())
		fleet = append(fleet[1:], start())
	}
	s.waitForStats(q, 0, rounds)
	expected := s.listAllJobs(st)
	for _, box := range append(fleet, s.openBox()) {
		if !reflect.DeepEqual(s.listAllJobs(bridge.GetStore(box).(*kafkaStore)), expected) {
			t.Fatal("two mirrors differ")
		}
	}
	_, err := q.PurgeAll(t.Context())
	s.must(err)
	if duplicates := checker.waitUntilHandled(q); duplicates > 0 {
		t.Fatalf("%d jobs ran again", duplicates)
	}
}

// makeSnapshotsDue backdates the log tail of each partition, so that its owner writes a snapshot.
func (s *fixture) makeSnapshotsDue(box *later.Box) {
	q, err := bridge.GetStore(box).(*kafkaStore).openOrCreateQueue(s.Context(), "q")
	s.must(err)
	for _, p := range q.partitions {
		p.mirror.mu.Lock()
		p.mirror.tail.oldestRecordTime = time.Now().Add(-maxTailAge)
		p.mirror.mu.Unlock()
	}
}
