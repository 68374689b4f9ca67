package kafka

import (
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// Each record that Later writes has a [recordHeader], as JSON, in the Kafka header headerKey.
const (
	headerKey = "later"

	// maxChunkBytes is the largest part of a commit or snapshot that one record holds.
	maxChunkBytes = 512 << 10
)

// A recordHeader identifies the type of a record: one of its pointers is set. It is the in-memory form for
// every format version, and its JSON is that of formatVersion.
type recordHeader struct {
	Version int `json:"v"`

	Job       *jobHeader       `json:"job,omitempty"`
	Claim     *claimHeader     `json:"claim,omitempty"`
	Release   *releaseHeader   `json:"release,omitempty"`
	Commit    *commitHeader    `json:"commit,omitempty"`
	Command   *commandHeader   `json:"command,omitempty"`
	Resolve   *resolveHeader   `json:"resolve,omitempty"`
	Retention *retentionHeader `json:"forget,omitempty"`

	Snapshot *snapshotHeader `json:"snapshot,omitempty"` // only in the snapshots topic
}

// A jobHeader is a push. The record's key and value are the job's key and payload, and its offset determines
// the job's ID. Times and durations are in nanoseconds.
type jobHeader struct {
	Origin      store.Origin  `json:"origin"`
	Pushed      int64         `json:"pushed"`
	Target      string        `json:"target,omitempty"`
	Token       string        `json:"token,omitempty"`
	Fingerprint []byte        `json:"fingerprint,omitempty"`
	Delay       time.Duration `json:"delay,omitempty"`
	TTL         time.Duration `json:"ttl,omitempty"`
	Trace       string        `json:"trace,omitempty"`
}

// A fencingToken identifies one period of ownership of a partition. Tokens are random, not increasing: log
// order decides which is current. [partitionState.isFenced] is the fencing check.
type fencingToken int64

// A claimHeader is a compare-and-swap: it makes FencingToken current if PreviousToken still is.
type claimHeader struct {
	PreviousToken fencingToken `json:"after"`
	FencingToken  fencingToken `json:"epoch"`
	Owner         string       `json:"owner"` // a member ID in the queue's consumer group
}

type releaseHeader struct {
	FencingToken fencingToken `json:"epoch"`
}

// A commitHeader marks a record whose value is a chunk of the JSON of a [wireCommit].
type commitHeader struct {
	FencingToken   fencingToken `json:"epoch"`
	CommitSequence int64        `json:"serial"`
	chunkRange
}

// A chunkRange locates a record's value within a commit or snapshot of TotalSize bytes.
type chunkRange struct {
	Start     int64 `json:"at,omitempty"`
	TotalSize int64 `json:"of"`
}

type commandHeader struct {
	Kind   store.CommandKind `json:"verb"`
	ID     wireID            `json:"id,omitzero"`
	Detail string            `json:"detail,omitempty"` // since version 2
}

type resolveHeader struct {
	Replay bool      `json:"replay"`
	Now    time.Time `json:"now"`
	IDs    []wireID  `json:"ids"`
}

type retentionHeader struct {
	Now       time.Time     `json:"now"`
	Retention time.Duration `json:"keep"`
}

// A snapshotHeader marks a record whose value is a chunk of a replica's database file.
type snapshotHeader struct {
	ID        int64 `json:"id"`
	EndOffset int64 `json:"covers"` // the snapshot includes at least the records before this offset
	chunkRange
}

func newRecord(topic string, partition int32, header recordHeader, value []byte) (*kgo.Record, error) {
	header.Version = header.selectVersion()
	data, err := json.Marshal(header)
	return &kgo.Record{Topic: topic, Partition: partition, Value: value, Headers: []kgo.RecordHeader{{Key: headerKey, Value: data}}}, err
}

func newJobHeader(p *store.Push, origin store.Origin) recordHeader {
	return recordHeader{Job: &jobHeader{
		Origin: origin, Pushed: p.Pushed.UnixNano(), Target: p.Target, Token: p.Token,
		Fingerprint: []byte(p.Fingerprint), Delay: p.Delay, TTL: p.TTL, Trace: p.Trace,
	}}
}

func (h *jobHeader) toPush(r *kgo.Record) store.Push {
	return store.Push{Fingerprint: string(h.Fingerprint), Job: store.Job{
		ID: computeJobID(h.Origin, r), Key: string(r.Key), Target: h.Target, Token: h.Token, Payload: r.Value,
		Pushed: time.Unix(0, h.Pushed), Delay: h.Delay, TTL: h.TTL, Trace: h.Trace,
	}}
}

// partitionMask selects the bits of an origin that hold the job's partition number.
const partitionMask = maxPartitions - 1

func computeJobID(origin store.Origin, r *kgo.Record) store.ID {
	return store.ID{Origin: origin&^partitionMask | store.Origin(r.Partition), Seq: sqlite.SeqAtPosition(r.Offset)}
}
