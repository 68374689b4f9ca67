package store

import (
	"context"
	"encoding/json"
	"time"
)

// A Job is the data of a push. Its strings are valid UTF-8 without NUL.
type Job struct {
	ID      ID
	Key     string
	Target  string
	Token   string
	Payload []byte
	Pushed  time.Time
	Delay   time.Duration // from Pushed; zero for none
	TTL     time.Duration // from Pushed; zero for none
	Trace   string        // the push's W3C traceparent, if it was traced

	// Action replaces the payload. Only the memory store receives one.
	Action func(context.Context) error
}

// DefaultMaxJobSize is the default limit on the length of a payload.
const DefaultMaxJobSize = 16 << 20

// jobOverhead approximates the storage cost of a job beyond its own bytes, so that a byte
// limit also bounds the number of empty jobs.
const jobOverhead = 256

// Size returns the bytes that the job counts in [Usage], [Limits] and [Budget].
func (j *Job) Size() int {
	return len(j.Payload) + len(j.Key) + len(j.Target) + len(j.Token) + jobOverhead
}

// ExpiresAt returns the end of the job's TTL, which must be set.
func (j *Job) ExpiresAt() time.Time { return j.Pushed.Add(j.TTL) }

// A State is a stage of a job's lifecycle.
type State string

// A job is pending until it completes in one of the other states.
const (
	Pending State = "pending"
	Done    State = "done"    // leaves a receipt
	Dead    State = "dead"    // failed permanently; in the dead-letter queue
	Expired State = "expired" // past its TTL; in the dead-letter queue
	Skipped State = "skipped" // by an operator; in the dead-letter queue
)

// History records a job's attempts.
type History struct {
	Attempts int
	Failures []Failure // the most recent, oldest first
	Metadata Metadata  // kept only while the job is pending
}

// Metadata is the scheduler's state of a parked job. A store keeps it as opaque JSON, so a
// new field needs no migration. The JSON keys are a stored format.
type Metadata struct {
	// FirstFailedAt is when the job first failed.
	FirstFailedAt Instant `json:"first_failed,omitempty"`

	// HandoverToken identifies the attempt that a previous owner is still running.
	HandoverToken int64 `json:"handover,omitempty"`

	// CrashCount is the crash marker: the number of consecutive attempts that never returned.
	CrashCount int32 `json:"crashes,omitempty"`

	// Refused says that the last failure was a refusal that was not taken as final.
	Refused bool `json:"refused,omitempty"`
}

// Encode returns the stored JSON of the metadata, or "" if it is zero.
func (m Metadata) Encode() string {
	if m == (Metadata{}) {
		return ""
	}
	text, _ := json.Marshal(m) // cannot fail for numbers and booleans
	return string(text)
}

// DecodeMetadata is the inverse of [Metadata.Encode]. No field is needed to deliver the job,
// so malformed text yields the zero value.
func DecodeMetadata(text string) Metadata {
	if text == "" {
		return Metadata{}
	}
	var m Metadata
	_ = json.Unmarshal([]byte(text), &m)
	return m
}

// A Failure is one failed attempt. The JSON keys are a stored format.
type Failure struct {
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}
