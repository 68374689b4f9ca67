package kafka

import (
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// This file converts a commit of format version 1. One process replays such a commit while another
// restores a snapshot that includes it, so the result must equal that of the SQLite migration to format 2.

type wireCommitV1 struct {
	CommitSequence    int64              `json:"Serial"`
	Now               time.Time          `json:"Now"`
	Clock             store.Instant      `json:"Clock"`
	Parks             []wireParkV1       `json:"Parks"`
	Requeues          []store.Seq        `json:"Requeues"`
	Completions       []wireCompletionV1 `json:"Ends"`
	AppliedCommandIDs []int64            `json:"Obeyed"`
	Report            *store.Report      `json:"Report"`
	Checkpoint        store.Seq          `json:"Floor"`
}

type wireParkV1 struct {
	Attempts   int             `json:"Attempts"`
	Failures   []wireFailureV1 `json:"Failures"`
	Seq        store.Seq       `json:"Seq"`
	Key        string          `json:"Key"`
	InKeyQueue bool            `json:"Lined"`
	Index      string          `json:"List"`
	Due        store.Instant   `json:"Due"`
}

// A wireFailureV1 with a CrashCount is a crash marker. Only a job's last failure can be one.
type wireFailureV1 struct {
	store.Failure
	CrashCount int32         `json:"marks"`
	HeldUntil  store.Instant `json:"held_until"` // the job is held if this equals its due time
}

type wireCompletionV1 struct {
	Seq        store.Seq       `json:"Seq"`
	State      store.State     `json:"State"`
	Size       int             `json:"Size"`
	Key        string          `json:"Key"`
	InKeyQueue bool            `json:"Lined"`
	BehindHead bool            `json:"Behind"`
	Attempts   int             `json:"Attempts"`
	Failures   []store.Failure `json:"Failures"`
}

func decodeCommitV1(data []byte) (*sqlite.CommitOp, error) {
	w, err := decodeJSON[wireCommitV1](data)
	if err != nil {
		return nil, err
	}
	return &sqlite.CommitOp{IsFormat1: true, Checkpoint: w.Checkpoint, Batch: store.CommitBatch{
		CommitSequence:    w.CommitSequence,
		Now:               w.Now,
		Clock:             w.Clock,
		Parks:             convertSlice(w.Parks, fromWireParkV1),
		Requeues:          w.Requeues,
		Completions:       convertSlice(w.Completions, fromWireCompletionV1),
		AppliedCommandIDs: w.AppliedCommandIDs,
		Report:            w.Report,
	}}, nil
}

// fromWireParkV1 converts a crash marker. Reasons other than [store.ParkedHeld] depend on the job's
// row, so the replica derives them.
func fromWireParkV1(w wireParkV1) store.Park {
	p := store.Park{
		History: store.History{Attempts: w.Attempts},
		Seq:     w.Seq, Key: w.Key, InKeyQueue: w.InKeyQueue, Index: w.Index, Due: w.Due, Reason: store.ParkedForKey,
	}
	if last := len(w.Failures) - 1; last >= 0 && w.Failures[last].CrashCount > 0 {
		marker := w.Failures[last]
		p.Metadata.CrashCount = marker.CrashCount
		if marker.HeldUntil != 0 && marker.HeldUntil == w.Due {
			p.Reason, p.Due = store.ParkedHeld, store.Held
		} else {
			w.Failures = w.Failures[:last]
		}
	}
	for _, f := range w.Failures {
		p.Failures = append(p.Failures, f.Failure)
	}
	return p
}

func fromWireCompletionV1(w wireCompletionV1) store.Completion {
	return fromWireCompletion(wireCompletion(w))
}
