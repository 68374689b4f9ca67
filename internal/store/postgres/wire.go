package postgres

import (
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/later-queue/later/internal/store"
)

// A wireAdmissionState is the JSON that the SQL function read_admission_state returns. That function is
// stored in the database, so the tags are part of the format; the Go names are not.
type wireAdmissionState struct {
	wireUsage

	// RetentionCutoff is the latest completion time of any deleted receipt, in Unix nanoseconds.
	RetentionCutoff int64             `json:"Forgotten"`
	TokenRecords    []wireTokenRecord `json:"Holders"`
}

type wireUsage struct {
	Pending int   `json:"Pending"`
	Dead    int   `json:"Dead"`
	Bytes   int64 `json:"Bytes"`
}

// The keys of a wireTokenRecord are column names, and so in lower case.
type wireTokenRecord struct {
	Token          string       `json:"token"`
	Origin         store.Origin `json:"origin"`
	Seq            store.Seq    `json:"seq"`
	FingerprintHex string       `json:"fingerprint"`
}

// decodeAdmissionState returns the state in text, and its token records by token.
// The map is never nil on success, because [store.AdmitPushes] adds to it.
func decodeAdmissionState(text string) (store.AdmissionState, map[string]store.TokenRecord, error) {
	var w wireAdmissionState
	if err := json.Unmarshal([]byte(text), &w); err != nil {
		return store.AdmissionState{}, nil, err
	}
	records := make(map[string]store.TokenRecord, len(w.TokenRecords))
	for _, r := range w.TokenRecords {
		fingerprint, err := hex.DecodeString(r.FingerprintHex)
		if err != nil {
			return store.AdmissionState{}, nil, err
		}
		records[r.Token] = store.TokenRecord{ID: store.ID{Origin: r.Origin, Seq: r.Seq}, Fingerprint: string(fingerprint)}
	}
	return store.AdmissionState{Usage: store.Usage(w.wireUsage), RetentionCutoff: time.Unix(0, w.RetentionCutoff)}, records, nil
}
