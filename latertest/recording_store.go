package latertest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/syncutil"
)

// A recordingStore is a memory store that records every stored push.
type recordingStore struct {
	*memory.Store
	committed chan struct{}

	mu      sync.Mutex
	pushed  map[string][]store.Job
	handled map[string]bool
}

func newRecordingStore() *recordingStore {
	return &recordingStore{Store: memory.New(), committed: make(chan struct{}, 1), pushed: map[string][]store.Job{}, handled: map[string]bool{}}
}

func (r *recordingStore) AppendJobs(ctx context.Context, queue string, limits store.Limits, pushes []store.Push) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.Store.AppendJobs(ctx, queue, limits, pushes); err != nil {
		return err
	}
	for _, p := range pushes {
		if p.Result == store.Stored {
			r.pushed[queue] = append(r.pushed[queue], p.Job)
		}
	}
	return nil
}

func (r *recordingStore) JoinQueue(ctx context.Context, queue string, options store.JoinOptions) (<-chan store.ShardAssignment, error) {
	assignments, err := r.Store.JoinQueue(ctx, queue, options)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.handled[queue] = true
	r.mu.Unlock()

	// The box is the store's only user, so the only shard is assigned immediately.
	first := <-assignments
	first.Shard = notifyingShard{first.Shard, r.committed}
	forwarded := make(chan store.ShardAssignment, 1)
	forwarded <- first
	go func() {
		defer close(forwarded)
		for assignment := range assignments {
			forwarded <- assignment
		}
	}()
	return forwarded, nil
}

// A notifyingShard signals on committed after each Commit.
type notifyingShard struct {
	store.Shard
	committed chan struct{}
}

func (s notifyingShard) Commit(ctx context.Context, c store.CommitBatch) error {
	err := s.Shard.Commit(ctx, c)
	syncutil.Notify(s.committed)
	return err
}

func (r *recordingStore) listHandledQueues() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.handled))
}

// hasPendingJobs reports whether a queue with a handler has pending jobs.
func (r *recordingStore) hasPendingJobs() bool {
	return slices.ContainsFunc(r.listHandledQueues(), func(queue string) bool {
		usage, _ := r.ReadUsage(context.Background(), queue) // a closed store has none
		return usage.Pending > 0
	})
}

// listJobs returns the jobs of queue as they were pushed, with their current
// state.
func (r *recordingStore) listJobs(queue string) []store.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	records := make([]store.Record, len(r.pushed[queue]))
	for i, job := range r.pushed[queue] {
		records[i], _ = r.FindJob(context.Background(), queue, store.JobRef{ID: job.ID})
		records[i].Job = job
	}
	return records
}

// findLastDueTime returns the latest due time of the recorded jobs, and at least
// the current time.
func (r *recordingStore) findLastDueTime() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := time.Now()
	for _, jobs := range r.pushed {
		for _, job := range jobs {
			if due := job.Pushed.Add(job.Delay); due.After(last) {
				last = due
			}
		}
	}
	return last
}

// describePending names the first pending job of each queue with a handler.
func (r *recordingStore) describePending() string {
	var parts []string
	for _, queue := range r.listHandledQueues() {
		pending := slices.DeleteFunc(r.listJobs(queue), func(j store.Record) bool { return j.State != store.Pending })
		if len(pending) == 0 {
			continue
		}
		part := fmt.Sprintf("queue %q has %d pending", queue, len(pending))
		if failures := pending[0].Failures; len(failures) > 0 {
			part += ", and the first fails with: " + failures[len(failures)-1].Error
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}
