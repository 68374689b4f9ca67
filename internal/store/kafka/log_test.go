package kafka

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func TestFencingIgnoresFormerOwnersRecords(t *testing.T) {
	s := newFixture(t, 1)
	former := s.acquireShard(s.openStore(), store.JoinOptions{CommandsOnly: true})
	s.appendJobs(former.partition.store, newPush("k", ""))
	done := newCompletionBatch(store.Done, former.pollInbox()...)

	st := s.openStore()
	current := s.acquireShard(st, store.JoinOptions{})
	// Simulate records that were in flight when the ownership changed.
	done.CommitSequence = 1
	text, err := encodeCommit(&done, 0)
	s.must(err)
	for _, late := range []recordHeader{
		{Commit: &commitHeader{FencingToken: former.fencingToken, CommitSequence: 1, chunkRange: chunkRange{TotalSize: int64(len(text))}}},
		{Release: &releaseHeader{former.fencingToken}},
		{Claim: &claimHeader{PreviousToken: former.fencingToken, FencingToken: 7, Owner: "late"}},
	} {
		_, err := former.partition.produceLogRecord(t.Context(), late, text)
		s.must(err)
	}
	if err := former.commitNext(done); !errors.Is(err, store.ErrLost) {
		t.Fatalf("the former owner's commit: %v", err)
	}
	testutil.Receive(t, "the loss of the lease", former.LeaseLost())

	s.assertUsage(st, 1, 0)
	if h := current.partition.mirror.currentState(); h.Owner != current.lease.memberID {
		t.Fatalf("the partition state is %+v", h)
	}
	s.must(current.commitNext(newCompletionBatch(store.Done, current.pollInbox()...)))
	s.assertUsage(st, 0, 0)
}

func TestCommitSpansSeveralRecords(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	pushes := make([]store.Push, 1500)
	for i := range pushes {
		pushes[i] = newPush(strconv.Itoa(i), "")
	}
	s.appendJobs(st, pushes...)
	o := s.acquireShard(st, store.JoinOptions{})
	c := newCompletionBatch(store.Dead, o.pollInbox()...)
	for i := range c.Completions {
		c.Completions[i].Failures = []store.Failure{{At: time.Now(), Error: strings.Repeat("x", 1024)}}
	}
	// Simulate an earlier attempt that wrote only its first chunk.
	_, err := o.partition.produceLogRecord(t.Context(), recordHeader{Commit: &commitHeader{FencingToken: o.fencingToken, CommitSequence: 1, chunkRange: chunkRange{TotalSize: 1 << 21}}}, []byte(`{"sequence":`))
	s.must(err)
	s.must(o.commitNext(c))
	s.assertUsage(s.openStore(), 0, len(pushes))
}

func TestReplayPreservesOrderAndLaterJobIDs(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	pushes := make([]store.Push, 100) // more than the sequence numbers of one log position
	for i := range pushes {
		pushes[i] = newPush(strconv.Itoa(i), "")
	}
	var ids []store.ID
	for _, p := range s.appendJobs(st, pushes...) {
		ids = append(ids, p.ID)
	}
	o := s.acquireShard(st, store.JoinOptions{})
	s.must(o.commitNext(newCompletionBatch(store.Dead, o.pollInbox()...)))
	_, err := st.ResolveDeadLetters(t.Context(), "q", store.Resolution{Replay: true}, ids)
	s.must(err)
	for range 10 {
		ids = append(ids, s.appendJobs(st, newPush(strconv.Itoa(len(ids)), ""))[0].ID)
	}

	entries := o.pollInbox()
	s.must(o.commitNext(newCompletionBatch(store.Done, entries...)))
	for i, id := range ids {
		if r, err := st.FindJob(t.Context(), "q", store.JobRef{ID: id}); err != nil || r.State != store.Done || r.Key != strconv.Itoa(i) || entries[i].ID != id {
			t.Fatalf("job %d is %+v, %v", i, r, err)
		}
	}
}

func (s *fixture) runKcat(input string, args ...string) string {
	s.Helper()
	cmd := testutil.NewCommand(s, testserver.RequireProgram(s, "kcat"), append([]string{"-q", "-b", s.Brokers, "-t", s.logTopic()}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		s.Fatalf("kcat: %v\n%s", err, &stderr)
	}
	return string(output)
}

func TestKcatReadsJobRecords(t *testing.T) {
	s := newFixture(t, 1)
	q := later.Producer[int](s.openBox(), "q")
	s.pushJob(q, 41, later.Key("team-7"), later.Once("lap"))
	_, err := q.PushMany(t.Context(), []int{42, 43}, later.Key("team-8"))
	s.must(err)
	if actual := s.runKcat("", "-C", "-e", "-f", "%k=%s "); actual != "team-7=41 team-8=42 team-8=43 " {
		t.Fatalf("kcat read %q", actual)
	}
	if actual := s.runKcat("", "-C", "-c1", "-f", "%h"); !strings.HasPrefix(actual, `later={"v":1,"job":{`) || !strings.Contains(actual, `"token":"lap"`) {
		t.Fatalf("kcat read the headers %q", actual)
	}
}

func TestForeignRecordIsSkippedAndReported(t *testing.T) {
	s := newFixture(t, 1)
	checker := s.newOrderChecker()
	q := later.Handle(s.openBox(), "q", checker.handleJob, later.Ordered())
	checker.pushNextJobs(q, 1)
	s.runKcat("key-0:99\n", "-P", "-K:")
	s.runKcat("\xff\x00:junk\n", "-P", "-K:", "-H", `later={"v":1,"job":{}}`)
	s.runKcat("key-0:\n", "-P", "-K:", "-Z", "-H", "later=no")
	checker.pushNextJobs(q, 1)
	s.waitForStats(q, 0, 3)
	s.waitForLog("records that Later did not write were set aside")

	if n, err := q.ReplayAll(t.Context()); n != 0 || err != nil {
		t.Fatalf("replayed %d, %v", n, err)
	}
	for dead, err := range q.Dead(t.Context()) {
		if s.must(err); dead.Value != 99 || !strings.Contains(dead.Failures[0].Error, `key "key-0"`) {
			t.Fatalf("it is kept as %+v", dead)
		}
		break
	}
	_, err := q.PurgeAll(t.Context())
	s.must(err)
	checker.waitUntilHandled(q)
}

func (s *fixture) produceRawRecord(header, key, value string) {
	s.Helper()
	s.must(s.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(s.Context(), &kgo.Record{
		Topic: s.logTopic(), Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "later", Value: []byte(header)}},
	}).FirstErr())
}

func TestNewerFormatVersionStopsPartition(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	s.appendJobs(st, newPush("k", ""))
	s.produceRawRecord(`{"v":3,"job":[]}`, "k", "")
	_, err := st.ReadUsage(t.Context(), "q")
	s.assertErrorContains(err, "format version 3", "use a newer Later")
}

// Logs outlive builds, so the meaning of these records must never change.
func TestMirrorAppliesVersion1Records(t *testing.T) {
	s := newFixture(t, 1)
	st := s.openStore()
	_, err := st.openOrCreateQueue(t.Context(), "q")
	s.must(err)
	commit := `{"Serial":1,"Now":"2027-01-02T00:00:00Z","Clock":5,"Floor":140737488355376,
		"Parks":[{"Attempts":2,"Failures":[{"at":"2027-01-02T00:00:00Z","error":"no"}],"Seq":140737488355344,"Key":"a","Lined":true,"List":"due","Due":9}],
		"Ends":[{"Attempts":1,"Seq":140737488355360,"State":"done","Key":"b","Size":258},{"Seq":140737488355376,"State":"dead","Key":"c","Size":258}]}`
	for _, r := range [][3]string{
		{`{"v":1,"job":{"origin":256,"pushed":1,"target":"host","token":"t","fingerprint":"eA==","delay":2,"ttl":3,"trace":"w"}}`, "a", "1"},
		{`{"v":1,"job":{"origin":256,"pushed":1}}`, "b", "2"},
		{`{"v":1,"job":{"origin":256,"pushed":1}}`, "c", "3"},
		{`{"v":1,"job":{"origin":256,"pushed":1,"token":"t"}}`, "a", "again"},
		{`{"v":1,"claim":{"after":0,"epoch":7,"owner":"m"}}`},
		{`{"v":1,"commit":{"epoch":7,"serial":1,"of":` + strconv.Itoa(len(commit)) + `}}`, "", commit},
		{`{"v":1,"release":{"epoch":7}}`},
		{`{"v":1,"resolve":{"replay":true,"now":"2027-01-03T00:00:00Z","ids":[{"Origin":256,"Seq":140737488355376}]}}`},
		{`{"v":1,"forget":{"now":"2027-01-04T00:00:00Z","keep":1}}`},
		{`{"v":1,"command":{"verb":"skip","id":{"Origin":256,"Seq":140737488355344}}}`},
		{`{"v":1,"command":{"verb":"pause"}}`},
	} {
		s.produceRawRecord(r[0], r[1], r[2])
	}
	all, err := st.ListQueues(t.Context())
	if s.must(err); all[0].Pending != 2 || all[0].Dead != 0 || all[0].Done != 1 || all[0].PendingCommands != 1 || !all[0].Paused {
		t.Fatalf("the overview is %+v", all[0])
	}
	r, err := st.FindJob(t.Context(), "q", store.JobRef{Token: "t", WithPayload: true})
	if s.must(err); r.ID.String() != "00000000000001000000800000000010" || string(r.Payload) != "1" || r.Target != "host" || r.Delay != 2 ||
		r.TTL != 3 || r.Trace != "w" || r.Attempts != 2 || r.Failures[0].Error != "no" || !r.InKeyQueue || r.Index != "due" || r.Due != 9 {
		t.Fatalf("the parked job is %+v", r)
	}
	if _, err := st.FindJob(t.Context(), "q", store.JobRef{ID: store.ID{Origin: 256, Seq: 140737488355360}}); !errors.Is(err, store.ErrNotFound) {
		t.Fatalf("FindJob of the expired receipt returned %v, expected ErrNotFound", err)
	}
	if q := (queue{partitions: make([]*partition, 256)}); q.selectPartition(&store.Job{Key: "123456789"}) != 0x26 {
		t.Fatal("the partition of key 123456789 is not 0x26: the key hash changed")
	}
}

func TestGroupOffsetResetRepeatsNoJob(t *testing.T) {
	s := newFixture(t, 2)
	admin, checker := s.newAdminClient(), s.newOrderChecker()
	set := func(offset int64) func() {
		return func() {
			var offsets kadm.Offsets
			offsets.AddOffset(s.logTopic(), 0, offset, -1)
			offsets.AddOffset(s.logTopic(), 1, offset, -1)
			s.must(admin.CommitAllOffsets(t.Context(), s.group(), offsets))
		}
	}
	expire := func() {
		_, err := admin.DeleteGroup(t.Context(), s.group())
		s.must(err)
	}
	for _, alterOffsets := range []func(){func() {}, expire, set(0), set(1 << 40)} {
		box := s.openBox()
		checker.pushNextJobs(later.Producer[int](box, "q"), 8)
		alterOffsets()
		if duplicates := checker.waitUntilHandled(later.Handle(box, "q", checker.handleJob)); duplicates > 0 {
			t.Fatalf("%d jobs ran again", duplicates)
		}
		s.must(box.Close())
	}
}

func TestAddedPartitionsAreIgnored(t *testing.T) {
	s := newFixture(t, 2)
	checker := s.newOrderChecker()
	checker.pushNextJobs(later.Producer[int](s.openBox(), "q"), 20)
	grown, err := s.newAdminClient().CreatePartitions(t.Context(), 3, s.logTopic(), s.snapshotsTopic())
	s.must(errors.Join(err, grown.Error()))

	s.partitions = 5
	box := s.openBox()
	checker.pushNextJobs(later.Producer[int](box, "q"), 20)
	checker.waitUntilHandled(later.Handle(box, "q", checker.handleJob))
	if all, err := bridge.GetStore(box).ListQueues(t.Context()); err != nil || all[0].Shards != 2 {
		t.Fatalf("the overview is %+v, %v", all, err)
	}
}

func TestTruncationWithoutSnapshotStopsPartition(t *testing.T) {
	s := newFixture(t, 1)
	checker, st := s.newOrderChecker(), s.openStore()
	producer := later.Producer[int](s.openBox(), "q")
	checker.pushNextJobs(producer, 1)
	checker.pushNextJobs(producer, 1)
	s.must(st.deleteRecordsBefore(t.Context(), s.logTopic(), 0, 1))

	_, err := later.Handle(s.openBox(), "q", checker.handleJob).Stats(t.Context()) // the checker fails if job 2 runs
	s.assertErrorContains(err, s.logTopic(), "records before offset 1 were deleted")
	s.waitForLog("records before offset 1 were deleted")
}

func TestQueueIsRecreatedOnlyIfBothTopicsAreDeleted(t *testing.T) {
	s := newFakeFixture(t, 1)
	first := s.openStore()
	s.appendJobs(first, newPush("k", ""))
	s.must(first.Close())

	s.must(s.Fake.DeleteTopic(s.logTopic()))
	_, err := s.newConfig().openBox(t.Context())
	s.assertErrorContains(err, "was deleted", "delete both")

	s.must(s.Fake.DeleteTopic(s.snapshotsTopic()))
	st := s.openStore()
	if all, err := st.ListQueues(t.Context()); len(all) > 0 || err != nil {
		t.Fatalf("the overviews are %+v, %v", all, err)
	}
	s.appendJobs(st, newPush("k", ""))
	s.assertUsage(st, 1, 0)
}
