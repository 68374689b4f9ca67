package kafka

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

const frozenStorePath = "../../../test/compatibility/testdata/v1/kafka.gz"

// The JSON literals in this file are stored formats. A rename must not change them.

var goldenTime = time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)

// newGoldenBatch sets every field that a version 1 commit can yield.
func newGoldenBatch() store.CommitBatch {
	failure := store.Failure{At: goldenTime, Error: "<error>"}
	return store.CommitBatch{
		CommitSequence: 1, Now: goldenTime, Clock: 2,
		Parks: []store.Park{{
			History: store.History{Attempts: 5, Metadata: store.Metadata{CrashCount: 3}},
			Seq:     6, Key: "a", InKeyQueue: true, Index: "due", Due: 7, Reason: store.ParkedForKey,
		}},
		Requeues: []store.Seq{8},
		Completions: []store.Completion{{
			History: store.History{Attempts: 9, Failures: []store.Failure{failure}},
			Seq:     10, State: store.Dead, Key: "b", Size: 11, InKeyQueue: true, BehindHead: true,
		}, {InKeyQueue: true}},
		AppliedCommandIDs: []int64{12},
		Report: &store.Report{DownTargetCount: 13, Outages: []store.Outage{
			{Target: "c", Since: goldenTime, Probes: 14, LastFailure: failure, NextProbe: goldenTime.Add(time.Second)},
		}},
	}
}

func TestVersion1CommitDecodesFromGoldenJSON(t *testing.T) {
	for data, expected := range map[string]sqlite.CommitOp{
		`{"Serial":1,"Now":"2027-01-02T03:04:05.000000006Z","Clock":2,"Parks":[{"Attempts":5,"Failures":[{"at":"2027-01-02T03:04:05.000000006Z","error":"\u003cerror\u003e","marks":3,"held_until":4}],"Seq":6,"Key":"a","Lined":true,"List":"due","Due":7}],"Requeues":[8],"Ends":[{"Attempts":9,"Failures":[{"at":"2027-01-02T03:04:05.000000006Z","error":"\u003cerror\u003e","marks":3,"held_until":4}],"Seq":10,"State":"dead","Key":"b","Size":11,"Lined":true,"Behind":true},{"Attempts":0,"Failures":null,"Seq":0,"State":"","Key":"","Size":0,"Lined":true,"Behind":false}],"Obeyed":[12],"Report":{"down":13,"outages":[{"target":"c","since":"2027-01-02T03:04:05.000000006Z","probes":14,"last":{"at":"2027-01-02T03:04:05.000000006Z","error":"\u003cerror\u003e","marks":3,"held_until":4},"next_probe":"2027-01-02T03:04:06.000000006Z"}]},"Floor":15}`: {Batch: newGoldenBatch(), Checkpoint: 15},
		`{"Serial":0,"Now":"0001-01-01T00:00:00Z","Clock":0,"Parks":[],"Requeues":[],"Ends":[],"Obeyed":[],"Report":null,"Floor":0}`: {
			Batch: store.CommitBatch{Parks: []store.Park{}, Requeues: []store.Seq{}, Completions: []store.Completion{}, AppliedCommandIDs: []int64{}},
		},
		`{"Serial":0,"Now":"0001-01-01T00:00:00Z","Clock":0,"Parks":null,"Requeues":null,"Ends":null,"Obeyed":null,"Report":null,"Floor":0}`: {},
	} {
		expected.IsFormat1 = true
		if actual, err := newDecoderTable()[1].decodeCommit([]byte(data)); err != nil || !reflect.DeepEqual(*actual, expected) {
			t.Errorf("%s decoded as %+v, %v; expected %+v", data, actual, err, expected)
		}
	}
}

func TestVersion2CommitMatchesGoldenJSON(t *testing.T) {
	batch := newGoldenBatch()
	batch.Parks[0].Reason, batch.Parks[0].Failures = store.ParkedForHandover, batch.Completions[0].Failures
	batch.Parks[0].Metadata = store.Metadata{FirstFailedAt: 16, HandoverToken: 17, CrashCount: 3, Refused: true}
	batch.Parks = append(batch.Parks, store.Park{Seq: 18})
	batch.Report.Hanging = []store.HangingTarget{{Target: "d", Since: goldenTime, Running: 19}}
	batch.States = []store.StateRecord{{Name: "e", Value: "f", Expires: goldenTime}}
	for expected, commit := range map[string]sqlite.CommitOp{
		`{"sequence":1,"now":"2027-01-02T03:04:05.000000006Z","clock":2,"checkpoint":15,` +
			`"parks":[{"seq":6,"key":"a","queued":true,"index":"due","due":7,"reason":"handover","attempts":5,"failures":[{"at":"2027-01-02T03:04:05.000000006Z","error":"\u003cerror\u003e"}],` +
			`"metadata":{"first_failed":16,"handover":17,"crashes":3,"refused":true}},{"seq":18}],"requeues":[8],` +
			`"completions":[{"seq":10,"state":"dead","size":11,"key":"b","queued":true,"behind":true,"attempts":9,"failures":[{"at":"2027-01-02T03:04:05.000000006Z","error":"\u003cerror\u003e"}]},` +
			`{"seq":0,"state":"","size":0,"queued":true}],"commands":[12],` +
			`"report":{"down":13,"outages":[{"target":"c","since":"2027-01-02T03:04:05.000000006Z","probes":14,"last":{"at":"2027-01-02T03:04:05.000000006Z","error":"\u003cerror\u003e"},"next_probe":"2027-01-02T03:04:06.000000006Z"}],` +
			`"hanging":[{"target":"d","since":"2027-01-02T03:04:05.000000006Z","running":19}]},` +
			`"states":[{"name":"e","value":"f","expires":"2027-01-02T03:04:05.000000006Z"}]}`: {Batch: batch, Checkpoint: 15},
		`{"sequence":0,"now":"0001-01-01T00:00:00Z","clock":0,"checkpoint":0,"report":{}}`: {Batch: store.CommitBatch{Report: &store.Report{}}},
		`{"sequence":0,"now":"0001-01-01T00:00:00Z","clock":0,"checkpoint":0}`:             {},
	} {
		if data, err := encodeCommit(&commit.Batch, commit.Checkpoint); err != nil || string(data) != expected {
			t.Errorf("encoded %s, %v; expected %s", data, err, expected)
		}
		if decoded, err := newDecoderTable()[2].decodeCommit([]byte(expected)); err != nil || !reflect.DeepEqual(*decoded, commit) {
			t.Errorf("%s decoded as %+v, %v", expected, decoded, err)
		}
	}
}

func TestHeadersMatchGoldenJSON(t *testing.T) {
	id := wireID{Origin: -1, Seq: 2}
	for expected, header := range map[string]recordHeader{
		// The fields are positional, so that a new one does not compile until its version is decided.
		`{"v":1,"job":{"origin":1,"pushed":2,"target":"a","token":"b","fingerprint":"Yw==","delay":3,"ttl":4,"trace":"d"}}`: {Job: &jobHeader{1, 2, "a", "b", []byte("c"), 3, 4, "d"}},
		`{"v":1,"claim":{"after":1,"epoch":2,"owner":"a"}}`:                                                                 {Claim: &claimHeader{1, 2, "a"}},
		`{"v":1,"release":{"epoch":1}}`:                                                                                     {Release: &releaseHeader{1}},
		`{"v":1,"command":{"verb":"skip","id":{"Origin":-1,"Seq":2}}}`:                                                      {Command: &commandHeader{store.Skip, id, ""}},
		`{"v":1,"command":{"verb":"pause"}}`:                                                                                {Command: &commandHeader{Kind: store.Pause}},
		`{"v":1,"resolve":{"replay":true,"now":"0001-01-01T00:00:00Z","ids":[{"Origin":-1,"Seq":2}]}}`:                      {Resolve: &resolveHeader{true, time.Time{}, []wireID{id}}},
		`{"v":1,"forget":{"now":"0001-01-01T00:00:00Z","keep":1}}`:                                                          {Retention: &retentionHeader{time.Time{}, 1}},
		`{"v":2,"command":{"verb":"report","id":{"Origin":-1,"Seq":2}}}`:                                                    {Command: &commandHeader{store.ReportAttempt, id, ""}},
		`{"v":2,"command":{"verb":"retry","id":{"Origin":-1,"Seq":2},"detail":"a"}}`:                                        {Command: &commandHeader{store.Retry, id, "a"}},
		`{"v":2,"commit":{"epoch":1,"serial":2,"at":3,"of":4}}`:                                                             {Commit: &commitHeader{1, 2, chunkRange{3, 4}}},
		`{"v":2,"snapshot":{"id":1,"covers":2,"at":3,"of":4}}`:                                                              {Snapshot: &snapshotHeader{1, 2, chunkRange{3, 4}}},
	} {
		record, err := newRecord("topic", 0, header, nil)
		if err != nil || string(record.Headers[0].Value) != expected {
			t.Errorf("encoded %s, %v; expected %s", record.Headers[0].Value, err, expected)
		}
		header.Version = parseFormatVersion([]byte(expected))
		if decoded, err := newDecoderTable().decodeHeader(record); err != nil || !reflect.DeepEqual(decoded, header) {
			t.Errorf("%s decoded as %+v, %v", expected, decoded, err)
		}
	}
}

func TestSummaryMatchesGoldenJSON(t *testing.T) {
	const expected = `{"Pending":1,"Dead":2,"Bytes":3,"At":4}`
	value := usageSummary{Usage: store.Usage{Pending: 1, Dead: 2, Bytes: 3}, Offset: 4}
	if metadata := encodeSummary(value); metadata != expected {
		t.Errorf("encoded %s, expected %s", metadata, expected)
	}
	if decoded, err := decodeSummary(expected); err != nil || decoded != value {
		t.Errorf("decoded %+v, %v; expected %+v", decoded, err, value)
	}
}

func TestTaggedStructsMatchGoldenJSON(t *testing.T) {
	id := store.ID{Origin: -1, Seq: 2}
	if decoded := fromWireID(toWireID(id)); decoded != id {
		t.Errorf("decoded ID %v, expected %v", decoded, id)
	}
	for expected, value := range map[string]any{
		`{"next":1,"epoch":2,"owner":"a","serial":3,"partial":"ew=="}`: partitionState{NextOffset: 1, FencingToken: 2, Owner: "a", CommitSequence: 3, PartialCommit: []byte("{")},
		`{"has":[1],"leaving":true,"exclusive":true}`:                  memberMetadata{Partitions: []int32{1}, Leaving: true, Exclusive: true},
	} {
		if data, err := json.Marshal(value); err != nil || string(data) != expected {
			t.Errorf("%T encoded as %s, %v; expected %s", value, data, err, expected)
		}
	}
}

func TestFrozenVersion1RecordsDecodeWithoutLoss(t *testing.T) {
	var headerCount, commitCount, layoutCount, profileCount int
	for _, r := range readFrozenRecords(t) {
		switch {
		case bytes.HasPrefix(r.Key, []byte(layoutKeyPrefix)):
			layoutCount++
			assertRoundTrip[queueLayout](t, r.Value)
		case bytes.HasPrefix(r.Key, []byte(profileKeyPrefix)):
			profileCount++
			assertRoundTrip[store.Profile](t, r.Value)
		case len(r.Headers) != 1:
			t.Errorf("the record with key %q has %d headers, expected 1", r.Key, len(r.Headers))
		default:
			headerCount++
			if header := assertRoundTrip[recordHeader](t, r.Headers[0].Value); header.Commit == nil {
				continue
			}
			commitCount++
			decoder := json.NewDecoder(bytes.NewReader(r.Value)) // each frozen commit fits in one record
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(new(wireCommitV1)); err != nil {
				t.Errorf("cannot decode %s: %v", r.Value, err)
			}
		}
	}
	if min(headerCount, commitCount, layoutCount, profileCount) == 0 {
		t.Errorf("%s has %d headers, %d commits, %d layouts and %d profiles; expected at least one of each",
			frozenStorePath, headerCount, commitCount, layoutCount, profileCount)
	}
}

// assertRoundTrip checks that stored decodes as a T and encodes to the same bytes, and returns that T.
func assertRoundTrip[T any](t *testing.T, stored []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(stored, &value); err != nil {
		t.Fatalf("cannot decode %s as %T: %v", stored, value, err)
	}
	if data, err := json.Marshal(value); err != nil || !bytes.Equal(data, stored) {
		t.Errorf("%T encoded as %s, %v; expected %s", value, data, err, stored)
	}
	return value
}

// readFrozenRecords returns the records of every topic in frozenStorePath.
func readFrozenRecords(t *testing.T) (records []kgo.Record) {
	t.Helper()
	compressed, err := os.ReadFile(frozenStorePath)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		t.Fatal(err)
	}
	var topics map[string]struct {
		Partitions []struct{ Records []kgo.Record }
	}
	if err := json.NewDecoder(reader).Decode(&topics); err != nil {
		t.Fatal(err)
	}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			records = append(records, p.Records...)
		}
	}
	return records
}
