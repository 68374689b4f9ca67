package sqlite

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/later-queue/later/internal/store"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// durationModulus reduces a delay or a TTL to a term of the checksum.
const durationModulus = 1<<31 - 1

// subtractChecksumTermSQL returns SQL that subtracts the term of column from a checksum, for a
// statement that clears column.
func subtractChecksumTermSQL(column string) string {
	return fmt.Sprint(" - ", column, " % ", durationModulus)
}

// computeChecksum returns the value of the checksum column. SQLite does not checksum its pages.
func computeChecksum(j *store.Job) int64 {
	head := make([]byte, 0, 24+len(j.Key)+len(j.Target)+len(j.Token)+3)
	for _, n := range [...]int64{int64(j.ID.Origin), int64(j.ID.Seq), j.Pushed.UnixNano()} {
		head = binary.BigEndian.AppendUint64(head, uint64(n))
	}
	for _, text := range [...]string{j.Key, j.Target, j.Token} {
		head = append(append(head, text...), 0)
	}
	crc := crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, j.Payload)
	return int64(crc) + int64(j.Delay)%durationModulus + int64(j.TTL)%durationModulus
}

// jobColumns is what a [jobRow] scans, after the seq of the job's ID.
const jobColumns = `origin, pushed, delay, ttl, checksum, key, target, token, trace, payload`

const (
	deadColumns    = `seq, state, ended, attempts, failures, size, ` + jobColumns
	receiptColumns = `seq, state, ended, attempts, origin, pushed, key, token`
)

// appendJobValues appends the values of [jobColumns].
func appendJobValues(values args, j *store.Job, checksum int64) args {
	return append(values, int64(j.ID.Origin), j.Pushed.UnixNano(), int64(j.Delay), int64(j.TTL), checksum,
		j.Key, textOrNull(j.Target != "", j.Target), textOrNull(j.Token != "", j.Token), textOrNull(j.Trace != "", j.Trace), j.Payload)
}

// jobColumnsWithPayloadIf is [jobColumns] with a payload only where a condition holds.
func jobColumnsWithPayloadIf(condition string) string {
	return strings.Replace(jobColumns, "payload", "CASE WHEN "+condition+" THEN payload END", 1)
}

// A jobRow is the scan target for a job and its history.
type jobRow struct {
	job      store.Job
	pushed   int64
	checksum int64
	attempts int64
	failures string
	metadata string
}

// scanTargets returns the targets for the seq of the job's ID and [jobColumns], followed by more.
func (r *jobRow) scanTargets(more ...any) []any {
	j := &r.job
	return append([]any{
		(*int64)(&j.ID.Seq), (*int64)(&j.ID.Origin), &r.pushed, (*int64)(&j.Delay), (*int64)(&j.TTL),
		&r.checksum, &j.Key, &j.Target, &j.Token, &j.Trace, &j.Payload,
	}, more...)
}

func (r *jobRow) toEntry(seq store.Seq, inKeyQueue bool) store.Entry {
	e := store.Entry{Job: r.job, Seq: seq, InKeyQueue: inKeyQueue}
	e.Pushed = time.Unix(0, r.pushed)
	e.Damaged = computeChecksum(&e.Job) != r.checksum
	e.Attempts = int(r.attempts)
	e.Failures = store.DecodeFailures(r.failures)
	e.Metadata = store.DecodeMetadata(r.metadata)
	return e
}

// encodeFailures returns the value of a failures column, which is NULL for none.
func encodeFailures(failures []store.Failure) any {
	text := store.EncodeFailures(failures)
	return textOrNull(text != "", text)
}

// encodeJSONArray returns numbers as an argument for json_each, or NULL for none.
func encodeJSONArray[T ~int64](numbers []T) any {
	if len(numbers) == 0 {
		return nil
	}
	text, _ := json.Marshal(numbers) // cannot fail for integers
	return string(text)
}
