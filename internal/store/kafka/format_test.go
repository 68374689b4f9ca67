package kafka

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// newNextVersionDecoderTable simulates a build whose format version is formatVersion+1. That version stores a
// job under the key "push", and its decoder can read no older data.
func newNextVersionDecoderTable() decoderTable {
	errWrongDecoder := errors.New("the decoder of the next version was called with older data")
	decoders := newDecoderTable()
	decoders[formatVersion+1] = formatDecoder{
		decodeHeader: func(data []byte) (recordHeader, error) {
			var header struct {
				Version int        `json:"v"`
				Push    *jobHeader `json:"push"`
			}
			err := json.Unmarshal(data, &header)
			return recordHeader{Version: header.Version, Job: header.Push}, err
		},
		decodeCommit: func([]byte) (*sqlite.CommitOp, error) { return nil, errWrongDecoder },
		decodeState:  func([]byte) (partitionState, error) { return partitionState{}, errWrongDecoder },
	}
	return decoders
}

func TestDecoderTableCoversEveryVersion(t *testing.T) {
	decoders := newDecoderTable()
	if actual := decoders.currentVersion(); actual != formatVersion {
		t.Errorf("the current version is %d, expected %d", actual, formatVersion)
	}
	for version := 1; version <= formatVersion; version++ {
		if d := decoders[version]; d.decodeHeader == nil || d.decodeCommit == nil || d.decodeState == nil {
			t.Errorf("the decoder for version %d is incomplete", version)
		}
	}
}

func TestDecodeHeaderTreatsInvalidVersionAsForeign(t *testing.T) {
	for _, data := range []string{`{"job":{}}`, `{"v":0,"job":{}}`, `{"v":-1,"job":{}}`, `{"v":"1","job":{}}`, `{"v":1,"job":[]}`, `{"v":2,"job":[]}`, `{"v":3`} {
		record := &kgo.Record{Headers: []kgo.RecordHeader{{Key: headerKey, Value: []byte(data)}}}
		if header, err := newNextVersionDecoderTable().decodeHeader(record); err != nil || header != (recordHeader{}) {
			t.Errorf("%s decoded as %+v, %v; expected the zero header", data, header, err)
		}
	}
}

func TestNextVersionReadsCurrentSnapshotAndLog(t *testing.T) {
	s := newFixture(t, 1)
	current := s.openStore()
	s.appendJobs(current, newPush("a", ""), newPush("b", ""))
	owner := s.acquireShard(current, store.JoinOptions{})
	s.must(owner.snapshotAndTruncate(t.Context()))
	s.appendJobs(current, newPush("c", "token"))
	s.must(owner.commitNext(newCompletionBatch(store.Done, owner.pollInbox()[0]))) // valid only with the snapshot's fencing token
	owner.leave()

	config := s.newConfig()
	s.must(config.validateAndSetDefaults())
	next, err := openStore(t.Context(), config, newNextVersionDecoderTable())
	s.must(err)
	defer func() { s.must(next.Close()) }()
	s.assertUsage(next, 2, 0)
	if actual, expected := s.listAllJobs(next), s.listAllJobs(current); !reflect.DeepEqual(actual, expected) {
		t.Fatalf("the next version lists %+v, expected %+v", actual, expected)
	}

	s.produceRawRecord(`{"v":3,"push":{"origin":256,"pushed":1}}`, "d", "")
	s.assertUsage(next, 3, 0)

	s.produceRawRecord(`{"v":4}`, "", "")
	_, err = next.ReadUsage(t.Context(), "q")
	s.assertErrorContains(err, "has format version 4, and this build reads up to 3: use a newer Later")
}
