package postgres

import (
	"maps"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestDecodeAdmissionState(t *testing.T) {
	const prefix = `{"Pending" : 1, "Dead" : 2, "Bytes" : 3, "Forgotten" : 1799069133417882819, "Holders" : `
	expectedState := store.AdmissionState{Usage: store.Usage{Pending: 1, Dead: 2, Bytes: 3}, RetentionCutoff: time.Unix(0, 1799069133417882819)}
	for text, expectedRecords := range map[string]map[string]store.TokenRecord{
		prefix + `null}`: {},
		prefix + `[{"token":"a","origin":-6621210541277796590,"seq":4,"fingerprint":"00ff"}, ` + "\n" +
			` {"token":"b","origin":5,"seq":6,"fingerprint":null}]}`: {
			"a": {ID: store.ID{Origin: -6621210541277796590, Seq: 4}, Fingerprint: "\x00\xff"},
			"b": {ID: store.ID{Origin: 5, Seq: 6}},
		},
	} {
		state, records, err := decodeAdmissionState(text)
		if err != nil || state != expectedState || records == nil || !maps.Equal(records, expectedRecords) {
			t.Errorf("%s decoded as %+v, %#v, %v; expected %+v, %+v", text, state, records, err, expectedState, expectedRecords)
		}
	}
}

func TestDecodeAdmissionStateRejectsMalformedInput(t *testing.T) {
	for _, text := range []string{``, `{"Pending" : "1"}`, `{"Holders" : [{"fingerprint":"not hex"}]}`} {
		if _, _, err := decodeAdmissionState(text); err == nil {
			t.Errorf("%q decoded without an error", text)
		}
	}
}
