package scheduler

import (
	"container/heap"
	"slices"

	"github.com/later-queue/later/internal/store"
)

// A jobList is an intrusive doubly linked list, so any job can be removed in O(1).
type jobList struct{ first, last *Job }

func (l *jobList) push(j *Job) {
	j.prev = l.last
	if l.last == nil {
		l.first = j
	} else {
		l.last.next = j
	}
	l.last = j
}

func (l *jobList) remove(j *Job) {
	if j.prev == nil {
		l.first = j.next
	} else {
		j.prev.next = j.next
	}
	if j.next == nil {
		l.last = j.prev
	} else {
		j.next.prev = j.prev
	}
	j.prev, j.next = nil, nil
}

// A fifo is a queue that reuses its storage.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) push(item T) { f.items = append(f.items, item) }

func (f *fifo[T]) pop() T {
	item := f.items[f.head]
	f.head++
	if f.head >= f.len() {
		n := copy(f.items, f.items[f.head:])
		clear(f.items[n:])
		f.items, f.head = f.items[:n], 0
	}
	return item
}

func (f *fifo[T]) popLast() T {
	last := len(f.items) - 1
	item := f.items[last]
	f.items = slices.Delete(f.items, last, last+1)
	return item
}

// A laneQueue serves lanes round robin, but gives every other turn to those that hold a slot.
// A slot is scarce, and would otherwise be unused while its lane waits behind all the others.
type laneQueue struct {
	withSlot, withoutSlot fifo[*lane]
	preferSlot            bool
}

func (q *laneQueue) len() int { return q.withSlot.len() + q.withoutSlot.len() }

func (q *laneQueue) push(l *lane) {
	if l.slot != nil {
		q.withSlot.push(l)
	} else {
		q.withoutSlot.push(l)
	}
}

func (q *laneQueue) pop() *lane {
	useSlot := q.withSlot.len() > 0 && (q.preferSlot || q.withoutSlot.len() == 0)
	if q.preferSlot = !useSlot; useSlot {
		return q.withSlot.pop()
	}
	return q.withoutSlot.pop()
}

// timerHeap is a min-heap of targets, ordered by timerAt.
type timerHeap []*target

// setTimer sets the timer of t. Never removes t from the heap.
func (timers *timerHeap) setTimer(t *target, at store.Instant) {
	was := t.timerAt
	t.timerAt = at
	switch {
	case at == was:
	case was == store.Never:
		heap.Push(timers, t)
	case at == store.Never:
		heap.Remove(timers, t.heapIndex)
	default:
		heap.Fix(timers, t.heapIndex)
	}
}

func (timers *timerHeap) Len() int { return len(*timers) }

func (timers *timerHeap) Less(i, j int) bool { return (*timers)[i].timerAt < (*timers)[j].timerAt }

func (timers *timerHeap) Swap(i, j int) {
	h := *timers
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (timers *timerHeap) Push(item any) {
	t := item.(*target)
	t.heapIndex = len(*timers)
	*timers = append(*timers, t)
}

func (timers *timerHeap) Pop() any {
	last := len(*timers) - 1
	t := (*timers)[last]
	(*timers)[last] = nil
	*timers = (*timers)[:last]
	return t
}
