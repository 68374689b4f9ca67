package kafka

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// formatVersion is the latest version of the records that this build writes: see [recordHeader.selectVersion].
//
// To raise it, add the new version to [newDecoderTable]. Where the JSON changes, first give the older
// decoders their own copies of the structs, and make them convert to the in-memory form.
const formatVersion = 2

// selectVersion returns the lowest format version that can represent the record. A process stops reading a
// partition at the first record that is too new for it, and its running jobs are then repeated. With the
// lowest version, that happens only after it has handed the partition over.
//
// A header that uses a field which version 1 lacks must be listed here, or a version 1 process would ignore the field.
func (h *recordHeader) selectVersion() int {
	if h.Commit != nil || h.Snapshot != nil || h.Command != nil && (h.Command.Kind == store.ReportAttempt || h.Command.Detail != "") {
		return formatVersion
	}
	return 1
}

// A formatDecoder converts the stored data of one format version to the current in-memory form.
type formatDecoder struct {
	// decodeHeader decodes the JSON of a record header. It sets Version to the value in data.
	decodeHeader func(data []byte) (recordHeader, error)

	// decodeCommit decodes the concatenated values of a commit's records.
	decodeCommit func(data []byte) (*sqlite.CommitOp, error)

	// decodeState decodes the replica checkpoint in a snapshot. Package sqlite versions the rest of the file.
	decodeState func(data []byte) (partitionState, error)
}

// A decoderTable has a decoder for every format version from 1 to the current one. A log is never
// rewritten, so a version is never removed.
type decoderTable map[int]formatDecoder

func newDecoderTable() decoderTable {
	return decoderTable{
		1: {decodeHeader: decodeJSON[recordHeader], decodeCommit: decodeCommitV1, decodeState: decodeJSON[partitionState]},
		2: {decodeHeader: decodeJSON[recordHeader], decodeCommit: decodeCommit, decodeState: decodeJSON[partitionState]},
	}
}

func (t decoderTable) currentVersion() int { return len(t) }

// decodeHeader returns the header of r, whose Version selects the decoder for the record's value. For a
// foreign record it returns the zero header. A newer version is an error, because skipping the record could lose a job.
func (t decoderTable) decodeHeader(r *kgo.Record) (recordHeader, error) {
	for _, h := range r.Headers {
		if h.Key != headerKey {
			continue
		}
		// Try version 1 first, so that a job's header is parsed only once.
		if header, err := t[1].decodeHeader(h.Value); err == nil && header.Version == 1 {
			return header, nil
		}
		version := parseFormatVersion(h.Value)
		if err := store.CheckFormatVersion(version, t.currentVersion()); err != nil {
			return recordHeader{}, fmt.Errorf("the record at offset %d %w", r.Offset, err)
		}
		if decoder, known := t[version]; known {
			if header, err := decoder.decodeHeader(h.Value); err == nil {
				return header, nil
			}
		}
	}
	return recordHeader{}, nil
}

// parseFormatVersion returns the version in the JSON of a record header, or 0 if it has none.
func parseFormatVersion(data []byte) int {
	var header struct {
		Version int `json:"v"`
	}
	_ = json.Unmarshal(data, &header) // malformed JSON is a foreign record
	return header.Version
}

func decodeJSON[T any](data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}
