package memory

import "github.com/later-queue/later/internal/store"

const pageSize = 32

// A seqTable maps sequence numbers to values; the zero value means absent. Sequence
// numbers are added and removed in runs, so neighbours share a page: a plain map of a
// large backlog causes a CPU cache miss for every job.
type seqTable[T comparable] map[store.Seq]*page[T]

type page[T comparable] struct {
	values [pageSize]T
	used   int
}

func (t seqTable[T]) get(seq store.Seq) (value T) {
	if p := t[seq/pageSize]; p != nil && seq > 0 {
		value = p.values[seq%pageSize]
	}
	return value
}

// add sets the value of seq, which must be absent.
func (t seqTable[T]) add(seq store.Seq, value T) {
	p := t[seq/pageSize]
	if p == nil {
		p = new(page[T])
		t[seq/pageSize] = p
	}
	p.values[seq%pageSize] = value
	p.used++
}

// pop removes and returns the value of seq, which must be present.
func (t seqTable[T]) pop(seq store.Seq) (value T) {
	p := t[seq/pageSize]
	value, p.values[seq%pageSize] = p.values[seq%pageSize], value
	if p.used--; p.used == 0 {
		delete(t, seq/pageSize)
	}
	return value
}
