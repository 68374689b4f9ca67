package kafka

import (
	"fmt"
	"hash/fnv"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// A partitionState is the ownership state that a partition's log yields up to NextOffset. Decoding is
// deterministic, so all processes agree on which claim succeeded and which commits are valid. Its JSON is the
// replica's checkpoint, and so part of every snapshot.
type partitionState struct {
	NextOffset int64 `json:"next"`

	FencingToken   fencingToken `json:"epoch"`
	Owner          string       `json:"owner"`  // empty once released
	CommitSequence int64        `json:"serial"` // of the last commit with FencingToken

	PartialCommit []byte `json:"partial,omitempty"` // the chunks so far of the next commit
}

// isFenced is the fencing check: it reports whether token is not that of the latest successful claim.
// Kafka cannot reject a former owner's writes, so every mirror ignores a commit, release or claim
// that carries a fenced token. The former owner detects this in [shard.waitForOffset].
func (s *partitionState) isFenced(token fencingToken) bool { return token != s.FencingToken }

// decodeRecords advances s past records, and returns one mutation for each of them.
func (s *partitionState) decodeRecords(decoders decoderTable, records []*kgo.Record) ([]sqlite.Mutation, error) {
	mutations := make([]sqlite.Mutation, len(records))
	for i, r := range records {
		operation, err := s.decodeRecord(decoders, r)
		if err != nil {
			return nil, err
		}
		mutations[i] = sqlite.Mutation{Position: r.Offset, Operation: operation}
	}
	return mutations, nil
}

// decodeRecord advances s past r, and returns the operation for the replica, or nil if there is none.
func (s *partitionState) decodeRecord(decoders decoderTable, r *kgo.Record) (sqlite.Operation, error) {
	header, err := decoders.decodeHeader(r)
	if err != nil {
		return nil, err
	}
	s.NextOffset = r.Offset + 1
	switch {
	case r.Attrs.IsControl():
	case header.Job != nil && utf8.Valid(r.Key):
		return &sqlite.AppendOp{Push: header.Job.toPush(r)}, nil
	case header.Claim != nil:
		if !s.isFenced(header.Claim.PreviousToken) {
			*s = partitionState{NextOffset: s.NextOffset, FencingToken: header.Claim.FencingToken, Owner: header.Claim.Owner}
		}
	case header.Release != nil:
		if !s.isFenced(header.Release.FencingToken) {
			s.Owner = ""
		}
	case header.Commit != nil:
		return s.decodeCommitChunk(decoders[header.Version], header.Commit, r.Value)
	case header.Command != nil:
		return &sqlite.CommandOp{Command: store.Command{Kind: header.Command.Kind, ID: fromWireID(header.Command.ID), Detail: header.Command.Detail}}, nil
	case header.Resolve != nil:
		resolution := store.Resolution{Replay: header.Resolve.Replay, Now: header.Resolve.Now}
		return &sqlite.ResolveDeadLettersOp{IDs: convertSlice(header.Resolve.IDs, fromWireID), Resolution: resolution}, nil
	case header.Retention != nil:
		return &sqlite.DeleteExpiredReceiptsOp{Now: header.Retention.Now, Retention: header.Retention.Retention}, nil
	default:
		return newForeignRecordOp(r), nil
	}
	return nil, nil
}

// decodeCommitChunk adds value to the partial commit, and returns the commit once it is complete.
func (s *partitionState) decodeCommitChunk(decoder formatDecoder, header *commitHeader, value []byte) (sqlite.Operation, error) {
	if s.isFenced(header.FencingToken) { // a former owner's commit
		return nil, nil
	}
	if header.CommitSequence <= s.CommitSequence { // a retry of a commit that is already applied
		return nil, nil
	}
	if header.Start == 0 {
		s.PartialCommit = nil
	}
	if header.Start != int64(len(s.PartialCommit)) { // an earlier chunk was lost, so the owner will resend all of them
		return nil, nil
	}
	if s.PartialCommit = append(s.PartialCommit, value...); int64(len(s.PartialCommit)) < header.TotalSize {
		return nil, nil
	}
	commit, err := decoder.decodeCommit(s.PartialCommit)
	if err != nil {
		return nil, fmt.Errorf("cannot decode the commit at offset %d: %w", s.NextOffset-1, err)
	}
	s.CommitSequence, s.PartialCommit = header.CommitSequence, nil
	return commit, nil
}

// newForeignRecordOp stores the value of a record that Later did not write as a skipped job, which a replay of
// all dead jobs leaves alone.
func newForeignRecordOp(r *kgo.Record) *sqlite.AppendSkippedOp {
	origin := fnv.New64a()
	_, _ = fmt.Fprint(origin, r.Topic, r.Timestamp.UnixMilli())
	return &sqlite.AppendSkippedOp{
		Job: store.Job{ID: computeJobID(store.Origin(origin.Sum64()), r), Payload: r.Value, Pushed: r.Timestamp},
		Reason: fmt.Sprintf("set aside, because Later did not write it: the record at offset %d of partition %d, with key %.100q",
			r.Offset, r.Partition, r.Key),
	}
}
