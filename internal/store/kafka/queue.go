package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// A queue is an open queue, whose topics have been validated.
type queue struct {
	resourceNames
	store            *kafkaStore
	name             string
	maxBatchBytes    int // the log topic's max.message.bytes
	partitions       []*partition
	partitionNumbers []int32 // 0 to len(partitions)-1

	origin            store.Origin
	roundRobinCounter atomic.Uint32 // selects the partition of an unordered job without a key or token
	estimator         usageEstimator
}

// openOrCreateQueue returns the named queue, and creates its topics if they do not exist.
func (s *kafkaStore) openOrCreateQueue(ctx context.Context, name string) (*queue, error) {
	return s.openQueue(ctx, name, true)
}

// openExistingQueue returns the named queue. A queue that does not exist has no partitions.
func (s *kafkaStore) openExistingQueue(ctx context.Context, name string) (*queue, error) {
	return s.openQueue(ctx, name, false)
}

func (s *kafkaStore) openQueue(ctx context.Context, name string, create bool) (*queue, error) {
	if s.ctx.Err() != nil {
		return nil, store.ErrClosed
	}
	s.mu.Lock()
	q := s.queues[name]
	s.mu.Unlock()
	if q != nil || ctx.Err() != nil {
		return q, ctx.Err()
	}
	if !create {
		return s.loadQueue(ctx, name, false)
	}
	select {
	case loaded := <-s.queueLoads.DoChan(name, func() (any, error) { return s.loadQueue(s.ctx, name, true) }):
		return loaded.Val.(*queue), loaded.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while preparing the queue's topics", ctx.Err())
	}
}

func (s *kafkaStore) loadQueue(ctx context.Context, name string, create bool) (*queue, error) {
	names, err := s.buildResourceNames(name)
	if err != nil {
		return nil, err
	}
	if err := s.catalog.waitUntilCurrent(ctx); err != nil {
		return nil, err
	}
	q := &queue{resourceNames: names, store: s, name: name, origin: store.NewOrigin()}
	layout, exists := s.catalog.findLayout(name)
	if exists {
		q.maxBatchBytes, exists, err = q.checkTopics(ctx, layout)
	}
	switch {
	case err != nil:
		return nil, err
	case !exists && !create:
		return q, nil
	case !exists:
		if layout, err = q.createTopics(ctx); err != nil {
			return nil, err
		}
	}
	for number := range int32(layout.Partitions) {
		q.partitionNumbers, q.partitions = append(q.partitionNumbers, number), append(q.partitions, newPartition(q, number))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[name] = cmp.Or(s.queues[name], q)
	return s.queues[name], nil
}

// checkTopics validates the queue's topics, and reports whether they are those of layout. If neither is, the
// queue was deleted. If only one is, it returns an error, because jobs would be lost or repeated.
func (q *queue) checkTopics(ctx context.Context, layout queueLayout) (maxBytes int, exists bool, err error) {
	log, logErr := q.store.checkTopic(ctx, q.logTopic, requiredLogConfig)
	snapshots, snapshotsErr := q.store.checkTopic(ctx, q.snapshotsTopic, requiredLogConfig)
	for _, err := range []error{logErr, snapshotsErr} {
		if err != nil && !errors.Is(err, errNoTopic) {
			return 0, false, err
		}
	}
	if exists = log.id == layout.LogID; exists != (snapshots.id == layout.SnapshotsID) {
		return 0, false, fmt.Errorf("one of the topics %s and %s was deleted, and jobs with it: delete both to start queue %q anew", q.logTopic, q.snapshotsTopic, q.name)
	}
	return log.maxBytes, exists, nil
}

func (q *queue) createTopics(ctx context.Context) (queueLayout, error) {
	s := q.store
	log, err := s.ensureTopic(ctx, q.logTopic, s.config.Partitions, s.config.MaxMessageBytes, requiredLogConfig)
	if err != nil {
		return queueLayout{}, err
	}
	snapshots, err := s.ensureTopic(ctx, q.snapshotsTopic, log.partitions, minMessageBytes, requiredLogConfig)
	if err != nil {
		return queueLayout{}, err
	}
	q.maxBatchBytes = log.maxBytes
	layout := queueLayout{Partitions: min(log.partitions, snapshots.partitions, maxPartitions), LogID: log.id, SnapshotsID: snapshots.id}
	return layout, s.catalog.setLayout(ctx, q.name, layout)
}

// openAllQueues returns the queues that exist, sorted by name.
func (s *kafkaStore) openAllQueues(ctx context.Context) (all []*queue, err error) {
	if s.ctx.Err() != nil {
		return nil, store.ErrClosed
	}
	if err := s.catalog.waitUntilCurrent(ctx); err != nil {
		return nil, err
	}
	for _, name := range s.catalog.listQueueNames() {
		q, err := s.openExistingQueue(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(q.partitions) > 0 {
			all = append(all, q)
		}
	}
	return all, nil
}

// forEachReplica calls f for each partition in order, once its replica has reached the current end offset.
func (q *queue) forEachReplica(ctx context.Context, f func(*partition, *sqlite.Replica) error) error {
	if len(q.partitions) == 0 {
		return nil
	}
	for _, p := range q.partitions {
		p.mirror.start()
	}
	ends, err := q.store.listOffsets(ctx, q.logTopic, logEnd, q.partitionNumbers...)
	for _, p := range q.partitions {
		if err == nil {
			err = p.mirror.withReplica(ctx, ends[p.number], func(r *sqlite.Replica) error { return f(p, r) })
		}
	}
	return err
}

// runInParallel calls f concurrently for the partitions in numbers, and returns the first error.
func (q *queue) runInParallel(numbers []int32, f func(*partition) error) error {
	var g errgroup.Group
	for _, number := range numbers {
		g.Go(func() error { return f(q.partitions[number]) })
	}
	return g.Wait()
}

// findPartition returns the partition that id names, or nil if the queue has no such partition.
func (q *queue) findPartition(id store.ID) *partition {
	if number := int(id.Origin & partitionMask); number < len(q.partitions) {
		return q.partitions[number]
	}
	return nil
}
