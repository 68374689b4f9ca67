package groupcommit

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/later-queue/later/internal/store"
)

// A Config configures a [Batcher].
type Config[T any] struct {
	// Backend is [WaitOptions.Backend].
	Backend string

	// Commit executes one batch. Every request in it gets the returned error.
	Commit func(requests []T) error

	// ErrUnresponsive, if a batch's error wraps it, also fails all queued
	// requests, which would otherwise time out one batch after another.
	ErrUnresponsive error
}

// A Batcher commits one batch at a time, on a goroutine that runs only while
// requests are queued. It is safe for concurrent use.
type Batcher[T any] struct {
	lifetime context.Context
	config   Config[T]

	// callers counts the calls to Submit that have left the queue and not yet returned.
	callers sync.WaitGroup

	mu      sync.Mutex
	queue   Queue[*submission[T]]
	running bool
}

type submission[T any] struct {
	request T
	size    int
	result  chan error
}

func (s *submission[T]) Size() int { return s.size }

// NewBatcher returns a batcher that fails requests with [store.ErrClosed] once lifetime has ended.
func NewBatcher[T any](lifetime context.Context, config Config[T]) *Batcher[T] {
	return &Batcher[T]{lifetime: lifetime, config: config}
}

// Submit queues request, which counts size bytes, and returns the error of its
// batch. See [WaitForResult] for what happens when ctx ends.
func (b *Batcher[T]) Submit(ctx context.Context, request T, size int) error {
	s := &submission[T]{request: request, size: size, result: make(chan error, 1)}
	b.enqueue(s)
	withdrawn := false
	commitErr, waitErr := WaitForResult(ctx, s.result, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		withdrawn = b.queue.Withdraw(s)
		return withdrawn
	}, WaitOptions{Backend: b.config.Backend})
	if !withdrawn {
		b.callers.Done()
	}
	if waitErr != nil {
		return waitErr
	}
	return commitErr
}

func (b *Batcher[T]) enqueue(s *submission[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue.Enqueue(s)
	if !b.running {
		b.running = true
		go b.commitQueued()
	}
}

func (b *Batcher[T]) commitQueued() {
	for batch := b.takeBatch(); len(batch) > 0; batch = b.takeBatch() {
		err := b.commitBatch(batch)
		if err != nil && errors.Is(err, b.config.ErrUnresponsive) {
			b.failQueued()
		}
		for _, s := range batch {
			s.result <- err
		}
		b.callers.Wait() // they often submit again at once, and can then share the next batch
	}
}

func (b *Batcher[T]) takeBatch() []*submission[T] {
	runtime.Gosched() // lets runnable callers enqueue first
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := b.queue.TakeBatch()
	b.running = len(batch) > 0
	b.callers.Add(len(batch))
	return batch
}

func (b *Batcher[T]) commitBatch(batch []*submission[T]) error {
	if b.lifetime.Err() != nil {
		return store.ErrClosed
	}
	requests := make([]T, len(batch))
	for i, s := range batch {
		requests[i] = s.request
	}
	return b.config.Commit(requests)
}

// failQueued does not pass on the batch's error, which may wrap
// [store.ErrMaybeStored]: the queued requests were never sent.
func (b *Batcher[T]) failQueued() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.callers.Add(b.queue.Len())
	for _, s := range b.queue.TakeAll() {
		s.result <- b.config.ErrUnresponsive
	}
}
