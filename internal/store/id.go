package store

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
)

// A Seq is a job's sequence number in an inbox. It is positive, and a store never reuses
// one within a queue.
type Seq int64

// An ID identifies a job permanently. Its Seq is unique for its Origin. A store may use
// the job's first inbox sequence number, and so find the job without a secondary index.
// Origin distinguishes the jobs of another store, or of a restored backup.
type ID struct {
	Origin Origin
	Seq    Seq
}

// An Origin is generated randomly each time that a store is opened. Queues may share one
// only if they share no Seq.
type Origin int64

// NewOrigin returns a random origin.
func NewOrigin() Origin {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return Origin(binary.BigEndian.Uint64(b[:]))
}

// String returns 32 hexadecimal digits.
func (id ID) String() string {
	var raw [16]byte
	var text [32]byte
	binary.BigEndian.PutUint64(raw[:8], uint64(id.Origin))
	binary.BigEndian.PutUint64(raw[8:], uint64(id.Seq))
	hex.Encode(text[:], raw[:])
	return string(text[:])
}

// ParseID is the inverse of [ID.String].
func ParseID(text string) (ID, bool) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != 16 {
		return ID{}, false
	}
	return ID{Origin(binary.BigEndian.Uint64(raw[:8])), Seq(binary.BigEndian.Uint64(raw[8:]))}, true
}
