package kafka

import (
	"encoding/json"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// The structs in this file are the stored form of the types in package store that have no
// JSON tags. Their tags and field order are part of the format; their Go names are not.

// A wireCommit is the value of a commit, which may be split across records.
type wireCommit struct {
	CommitSequence    int64            `json:"sequence"`
	Now               time.Time        `json:"now"`
	Clock             store.Instant    `json:"clock"`
	Checkpoint        store.Seq        `json:"checkpoint"`
	Parks             []wirePark       `json:"parks,omitempty"`
	Requeues          []store.Seq      `json:"requeues,omitempty"`
	Completions       []wireCompletion `json:"completions,omitempty"`
	AppliedCommandIDs []int64          `json:"commands,omitempty"`
	Report            *store.Report    `json:"report,omitempty"`
	States            []wireState      `json:"states,omitempty"`
}

type wirePark struct {
	Seq        store.Seq        `json:"seq"`
	Key        string           `json:"key,omitempty"`
	InKeyQueue bool             `json:"queued,omitempty"`
	Index      string           `json:"index,omitempty"`
	Due        store.Instant    `json:"due,omitempty"`
	Reason     store.ParkReason `json:"reason,omitempty"`
	Attempts   int              `json:"attempts,omitempty"`
	Failures   []store.Failure  `json:"failures,omitempty"`
	Metadata   store.Metadata   `json:"metadata,omitzero"`
}

// A wireCompletion has no metadata, which is kept only while a job is pending.
type wireCompletion struct {
	Seq        store.Seq       `json:"seq"`
	State      store.State     `json:"state"`
	Size       int             `json:"size"`
	Key        string          `json:"key,omitempty"`
	InKeyQueue bool            `json:"queued,omitempty"`
	BehindHead bool            `json:"behind,omitempty"`
	Attempts   int             `json:"attempts,omitempty"`
	Failures   []store.Failure `json:"failures,omitempty"`
}

type wireState struct {
	Name    string    `json:"name"`
	Value   string    `json:"value"`
	Expires time.Time `json:"expires"`
}

// A wireID is a job's ID in a record header.
type wireID struct {
	Origin store.Origin `json:"Origin"`
	Seq    store.Seq    `json:"Seq"`
}

// A wireSummary is a [usageSummary] in the metadata of a committed offset.
type wireSummary struct {
	Pending int   `json:"Pending"`
	Dead    int   `json:"Dead"`
	Bytes   int64 `json:"Bytes"`
	Offset  int64 `json:"At"`
}

func encodeCommit(batch *store.CommitBatch, checkpoint store.Seq) ([]byte, error) {
	return json.Marshal(&wireCommit{
		CommitSequence:    batch.CommitSequence,
		Now:               batch.Now,
		Clock:             batch.Clock,
		Parks:             convertSlice(batch.Parks, toWirePark),
		Requeues:          batch.Requeues,
		Completions:       convertSlice(batch.Completions, toWireCompletion),
		AppliedCommandIDs: batch.AppliedCommandIDs,
		Report:            batch.Report,
		States:            convertSlice(batch.States, toWireState),
		Checkpoint:        checkpoint,
	})
}

func decodeCommit(data []byte) (*sqlite.CommitOp, error) {
	w, err := decodeJSON[wireCommit](data)
	if err != nil {
		return nil, err
	}
	return &sqlite.CommitOp{Checkpoint: w.Checkpoint, Batch: store.CommitBatch{
		CommitSequence:    w.CommitSequence,
		Now:               w.Now,
		Clock:             w.Clock,
		Parks:             convertSlice(w.Parks, fromWirePark),
		Requeues:          w.Requeues,
		Completions:       convertSlice(w.Completions, fromWireCompletion),
		AppliedCommandIDs: w.AppliedCommandIDs,
		Report:            w.Report,
		States:            convertSlice(w.States, fromWireState),
	}}, nil
}

func toWirePark(p store.Park) wirePark {
	return wirePark{
		Attempts: p.Attempts, Failures: p.Failures, Metadata: p.Metadata,
		Seq: p.Seq, Key: p.Key, InKeyQueue: p.InKeyQueue, Index: p.Index, Due: p.Due, Reason: p.Reason,
	}
}

func fromWirePark(w wirePark) store.Park {
	return store.Park{
		History: store.History{Attempts: w.Attempts, Failures: w.Failures, Metadata: w.Metadata},
		Seq:     w.Seq, Key: w.Key, InKeyQueue: w.InKeyQueue, Index: w.Index, Due: w.Due, Reason: w.Reason,
	}
}

func toWireState(s store.StateRecord) wireState { return wireState(s) }

func fromWireState(w wireState) store.StateRecord { return store.StateRecord(w) }

func toWireCompletion(c store.Completion) wireCompletion {
	return wireCompletion{
		Attempts: c.Attempts, Failures: c.Failures,
		Seq: c.Seq, State: c.State, Key: c.Key, Size: c.Size, InKeyQueue: c.InKeyQueue, BehindHead: c.BehindHead,
	}
}

func fromWireCompletion(w wireCompletion) store.Completion {
	return store.Completion{
		History: store.History{Attempts: w.Attempts, Failures: w.Failures},
		Seq:     w.Seq, State: w.State, Key: w.Key, Size: w.Size, InKeyQueue: w.InKeyQueue, BehindHead: w.BehindHead,
	}
}

func toWireID(id store.ID) wireID { return wireID{Origin: id.Origin, Seq: id.Seq} }

func fromWireID(w wireID) store.ID { return store.ID{Origin: w.Origin, Seq: w.Seq} }

func encodeSummary(s usageSummary) string {
	data, _ := json.Marshal(wireSummary{Pending: s.Pending, Dead: s.Dead, Bytes: s.Bytes, Offset: s.Offset}) // integers cannot fail
	return string(data)
}

func decodeSummary(metadata string) (usageSummary, error) {
	var w wireSummary
	if err := json.Unmarshal([]byte(metadata), &w); err != nil {
		return usageSummary{}, err
	}
	return usageSummary{Usage: store.Usage{Pending: w.Pending, Dead: w.Dead, Bytes: w.Bytes}, Offset: w.Offset}, nil
}

// convertSlice applies convert to each element of source. It returns nil for a nil source.
func convertSlice[From, To any](source []From, convert func(From) To) []To {
	if source == nil {
		return nil
	}
	result := make([]To, len(source))
	for i := range source {
		result[i] = convert(source[i])
	}
	return result
}
