package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/later-queue/later/internal/store"
)

// A usageSummary is a partition's usage at Offset. The owner stores it in the metadata of the group's
// committed offset.
type usageSummary struct {
	store.Usage
	Offset int64
}

// A usageEstimator estimates a queue's usage from the owners' summaries and the records produced since. It
// lets a process that only pushes admit jobs without a mirror while the queue has headroom.
type usageEstimator struct {
	mu         sync.Mutex
	sample     usageSample
	added      store.Usage // by this process, since the sample
	sampledAt  time.Time
	refreshing bool
}

type usageSample struct {
	store.Usage
	uncountedRecords int  // records after the summaries' offsets, each of which may be a job
	incomplete       bool // a snapshot may hold jobs that no summary counts
}

func (e *usageEstimator) addUsage(jobs int, bytes int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.added = e.added.Add(store.Usage{Pending: jobs, Bytes: bytes})
}

// estimateUsage returns the queue's approximate usage, and whether it has headroom for pushes.
func (q *queue) estimateUsage(ctx context.Context, limits store.Limits, pushes []store.Push) (_ store.Usage, hasHeadroom bool, err error) {
	if !limits.HasHeadroom(store.Usage{Pending: 1, Bytes: 1}) { // no estimate can have headroom, so skip the sample
		return store.Usage{}, false, nil
	}
	e := &q.estimator
	e.mu.Lock()
	isFirst := e.sampledAt.IsZero()
	isStale := !isFirst && !e.refreshing && time.Since(e.sampledAt) > store.MaxEstimateAge
	e.refreshing = e.refreshing || isStale
	e.mu.Unlock()
	if isStale {
		q.store.startGoroutine(func() { _ = q.refreshEstimate(q.store.ctx) }) // the push itself reports a broker error
	}
	if isFirst {
		if err := q.refreshEstimate(ctx); err != nil {
			return store.Usage{}, false, err
		}
	}

	var bytes int64
	for i := range pushes {
		bytes += int64(pushes[i].Size())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// Assume that each uncounted record has the average size of pushes.
	uncounted := store.Usage{Pending: e.sample.uncountedRecords, Bytes: int64(e.sample.uncountedRecords) * (bytes / int64(max(1, len(pushes))))}
	usage := e.sample.Add(uncounted).Add(e.added)
	return usage, !e.sample.incomplete && limits.HasHeadroom(usage.Add(store.Usage{Pending: len(pushes), Bytes: bytes})), nil
}

func (q *queue) refreshEstimate(ctx context.Context) error {
	e := &q.estimator
	e.mu.Lock()
	counted := e.added
	e.mu.Unlock()

	sample, err := q.sampleUsage(ctx)

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.refreshing = false; err == nil {
		e.sample, e.sampledAt = sample, time.Now()
		e.added = store.Usage{Pending: max(0, e.added.Pending-counted.Pending), Bytes: max(0, e.added.Bytes-counted.Bytes)}
	}
	return err
}

func (q *queue) sampleUsage(ctx context.Context) (sample usageSample, err error) {
	s := q.store
	starts, err := s.listOffsets(ctx, q.logTopic, logStart, q.partitionNumbers...)
	if err != nil {
		return sample, err
	}
	var committed kadm.OffsetResponses
	err = retryRequest(ctx, func(ctx context.Context) (err error) {
		if committed, err = s.admin.FetchOffsets(ctx, q.group); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return cmp.Or(err, committed.Error())
	})
	if err != nil {
		return sample, fmt.Errorf("cannot read the offsets of group %s: %w", q.group, err)
	}
	ends, err := s.listOffsets(ctx, q.logTopic, logEnd, q.partitionNumbers...)
	for number, end := range ends {
		summary, decodeErr := decodeSummary(committed[q.logTopic][number].Metadata)
		if decodeErr != nil || summary.Offset > end {
			summary, sample.incomplete = usageSummary{}, sample.incomplete || starts[number] > 0
		}
		sample.Usage, sample.uncountedRecords = sample.Add(summary.Usage), sample.uncountedRecords+int(end-summary.Offset)
	}
	return sample, err
}
