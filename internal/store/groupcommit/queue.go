// Package groupcommit implements group commit: concurrent writes share one
// transaction or round trip, and so one wait for the disk or the server.
//
// Requests accumulate in a [Queue] while the previous batch commits, so batches
// grow with the load and never wait on a timer. A [Batcher] commits them on its
// own goroutine. A store that elects the committing goroutine itself, as SQLite
// does, uses a Queue directly. [WaitForResult] handles a caller's cancellation.
package groupcommit

import "slices"

// MaxBatchBytes limits the total size of a batch. The oldest request is always
// taken, even if it is larger.
const MaxBatchBytes = 2 << 20

// A Request is one caller's part of a batch.
type Request interface {
	comparable

	// Size returns how many bytes the request counts against [MaxBatchBytes].
	Size() int
}

// A Queue holds the requests that are not yet in a batch. The zero value is
// empty. It is not safe for concurrent use: its user guards it with the mutex
// that also decides who commits the next batch.
type Queue[R Request] struct {
	// SmallRequestBytes is the size up to which a request joins a batch that is already full.
	SmallRequestBytes int

	requests []R // oldest first
}

// Len returns the number of queued requests.
func (q *Queue[R]) Len() int { return len(q.requests) }

// Enqueue adds request at the end of the queue.
func (q *Queue[R]) Enqueue(request R) { q.requests = append(q.requests, request) }

// Withdraw removes request, and reports whether it was still queued.
func (q *Queue[R]) Withdraw(request R) bool {
	i := slices.Index(q.requests, request)
	if i >= 0 {
		q.requests = slices.Delete(q.requests, i, i+1)
	}
	return i >= 0
}

// TakeBatch removes and returns the oldest request, and those that fit in
// [MaxBatchBytes] with it. Queued requests are concurrent with each other, so a
// small one may overtake a large one.
func (q *Queue[R]) TakeBatch() []R {
	batch, remaining := q.requests[:0], make([]R, 0, len(q.requests))
	freeBytes := MaxBatchBytes
	for i, request := range q.requests {
		if size := request.Size(); i == 0 || size <= max(freeBytes, q.SmallRequestBytes) {
			batch, freeBytes = append(batch, request), freeBytes-size
		} else {
			remaining = append(remaining, request)
		}
	}
	q.requests = remaining
	return batch
}

// TakeAll removes and returns every request, for a failure that affects them all.
func (q *Queue[R]) TakeAll() []R {
	all := q.requests
	q.requests = nil
	return all
}
