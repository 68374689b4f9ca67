package cli

import (
	"encoding/binary"
	"iter"

	"github.com/later-queue/later/internal/store"
)

// An idList stores IDs as delta-encoded varints, so that a million of them take
// a few megabytes.
type idList struct {
	packed []byte
	last   store.ID
	count  int
}

func (l *idList) add(id store.ID) {
	l.packed = binary.AppendVarint(l.packed, int64(id.Origin-l.last.Origin))
	l.packed = binary.AppendVarint(l.packed, int64(id.Seq-l.last.Seq))
	l.last = id
	l.count++
}

// iterateChunks yields the IDs in order, as strings, at most chunkSize at a time.
func (l *idList) iterateChunks(chunkSize int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		rest := l.packed
		readDelta := func() int64 {
			delta, size := binary.Varint(rest)
			rest = rest[size:]
			return delta
		}
		for id := (store.ID{}); len(rest) > 0; {
			chunk := make([]string, 0, chunkSize)
			for len(chunk) < chunkSize && len(rest) > 0 {
				id.Origin += store.Origin(readDelta())
				id.Seq += store.Seq(readDelta())
				chunk = append(chunk, id.String())
			}
			if !yield(chunk) {
				return
			}
		}
	}
}
