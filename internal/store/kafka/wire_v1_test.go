package kafka

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// A version1Park is a parked job in format 1, and its expected form in format 2.
type version1Park struct {
	delay    time.Duration
	index    string
	due      store.Instant
	failures string // JSON
	promoted bool   // parked without index and due, which it gets when the head of its key queue completes

	expectedReason       store.ParkReason
	expectedCrashCount   int32
	expectedFailureCount int
}

const (
	version1Failure = `{"at":"2027-01-02T00:00:00Z","error":"failure"}`
	version1Clock   = 5
)

func formatVersion1Marker(crashCount int, heldUntil store.Instant) string {
	marker := fmt.Sprintf(`{"at":"2027-01-02T00:00:00Z","error":"marker","marks":%d,"held_until":%d}`, crashCount, heldUntil)
	return strings.Replace(marker, `,"held_until":0`, "", 1)
}

func TestVersion1LogAndSnapshotYieldSameState(t *testing.T) {
	t.Parallel()
	for name, park := range map[string]version1Park{
		"behind the head":     {delay: 1, expectedReason: store.ParkedForKey},
		"due":                 {index: "due", due: 9, expectedReason: store.ParkedForKey},
		"delayed":             {delay: 1, index: "due", due: 9, expectedReason: store.ParkedForDelay},
		"promoted":            {promoted: true, index: "due", due: version1Clock, expectedReason: store.ParkedForKey},
		"promoted with delay": {promoted: true, delay: 1, index: "due", due: version1Clock, expectedReason: store.ParkedForDelay},
		"failed":              {delay: 1, index: "due", due: 9, failures: version1Failure, expectedReason: store.ParkedForRetry, expectedFailureCount: 1},
		"target":              {index: "target:a", failures: version1Failure, expectedReason: store.ParkedForTarget, expectedFailureCount: 1},
		"marker":              {index: "due", failures: formatVersion1Marker(1, 0), expectedReason: store.ParkedForKey, expectedCrashCount: 1},
		"failure and marker": {
			index: "due", due: 9, failures: version1Failure + "," + formatVersion1Marker(2, 0),
			expectedReason: store.ParkedForRetry, expectedCrashCount: 2, expectedFailureCount: 1,
		},
		"held": {
			index: "due", due: store.Held, failures: formatVersion1Marker(3, store.Held),
			expectedReason: store.ParkedHeld, expectedCrashCount: 3, expectedFailureCount: 1,
		},
		"held until its TTL ends": {
			index: "due", due: 9, failures: formatVersion1Marker(3, 9),
			expectedReason: store.ParkedHeld, expectedCrashCount: 3, expectedFailureCount: 1,
		},
		"held and retried": {index: "due", due: 9, failures: formatVersion1Marker(3, store.Held), expectedReason: store.ParkedForKey, expectedCrashCount: 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := &fixture{T: t}
			replayed, migrated := s.replayVersion1Log(park), s.migrateVersion1Snapshot(park)
			if !reflect.DeepEqual(replayed, migrated) {
				t.Errorf("the log yields\n%+v\nand the snapshot\n%+v", replayed, migrated)
			}
			expectedDue := park.due
			if park.expectedReason == store.ParkedHeld {
				expectedDue = store.Held
			}
			if replayed.Reason != park.expectedReason || replayed.Due != expectedDue ||
				replayed.Metadata.CrashCount != park.expectedCrashCount || len(replayed.Failures) != park.expectedFailureCount {
				t.Errorf("got %+v, expected %+v", replayed, park)
			}
		})
	}
}

// The job at offset 0 is the head of the key queue. The job at offset 1 is the one under test.
var version1HeadSeq, version1JobSeq = sqlite.SeqAtPosition(0), sqlite.SeqAtPosition(1)

func (s *fixture) replayVersion1Log(park version1Park) store.Record {
	if park.promoted {
		park.index, park.due = "", 0
	}
	commit := fmt.Sprintf(`{"Serial":1,"Clock":%d,"Floor":%d,"Parks":[{"Seq":%d,"Key":"k","Lined":true,"List":"due"},
		{"Attempts":2,"Failures":[%s],"Seq":%[2]d,"Key":"k","Lined":true,"List":%[5]q,"Due":%d}],
		"Ends":[{"Seq":%[3]d,"State":"done","Key":"k","Lined":%[7]t}]}`,
		version1Clock, version1JobSeq, version1HeadSeq, park.failures, park.index, park.due, park.promoted)
	var records []*kgo.Record
	for offset, r := range [][2]string{
		{`{"v":1,"job":{"origin":256,"pushed":1}}`},
		{fmt.Sprintf(`{"v":1,"job":{"origin":256,"pushed":1,"delay":%d}}`, park.delay)},
		{fmt.Sprintf(`{"v":1,"commit":{"epoch":0,"serial":1,"of":%d}}`, len(commit)), commit},
	} {
		records = append(records, &kgo.Record{Offset: int64(offset), Key: []byte("k"), Value: []byte(r[1]), Headers: []kgo.RecordHeader{{Key: headerKey, Value: []byte(r[0])}}})
	}
	mutations, err := new(partitionState).decodeRecords(newDecoderTable(), records)
	s.must(err)
	return s.applyAndFindJob(s.TempDir(), mutations)
}

func (s *fixture) migrateVersion1Snapshot(park version1Park) store.Record {
	scripts, err := filepath.Glob("../sqlite/migrations/0001_*.sql")
	s.must(err)
	schema, err := os.ReadFile(scripts[0])
	s.must(err)
	dir := s.TempDir()
	db, err := sql.Open("sqlite", sqlite.ReplicaPath(dir))
	s.must(err)
	_, err = db.ExecContext(s.Context(), fmt.Sprintf(`PRAGMA synchronous = OFF; BEGIN; %s
		PRAGMA application_id = 0x4c617472; PRAGMA user_version = 1;
		INSERT INTO queues (id, name, last_seq, floor_seq, pending) VALUES (1, 'replica', %d, %[2]d, 1);
		INSERT INTO controls (queue) VALUES (1);
		INSERT INTO jobs (seq, origin, pushed, delay, ttl, key) VALUES (%[2]d, 256, 1, %d, 0, 'k');
		INSERT INTO parked VALUES (%[2]d, 1, 'k', nullif('%[4]s', ''), %d, 2, nullif('[%s]', '[]'));
		COMMIT`, schema, version1JobSeq, park.delay, park.index, park.due, park.failures))
	s.must(cmp.Or(err, db.Close()))
	return s.applyAndFindJob(dir, nil)
}

func (s *fixture) applyAndFindJob(dir string, mutations []sqlite.Mutation) store.Record {
	replica, _, err := sqlite.OpenReplica(dir)
	s.must(err)
	defer func() { s.must(replica.Close()) }()
	s.must(replica.Apply(mutations, nil))
	job, err := replica.FindJob(store.JobRef{ID: store.ID{Origin: 256, Seq: version1JobSeq}})
	s.must(err)
	return job
}
