package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

func (s *kafkaStore) SubmitCommand(ctx context.Context, name string, command store.Command) error {
	findJob := func(ref store.JobRef) (store.Record, error) { return s.FindJob(ctx, name, ref) }
	if err := store.ValidateCommand(command, findJob); err != nil {
		return err
	}
	q, err := s.openOrCreateQueue(ctx, name)
	if err != nil {
		return err
	}
	header := recordHeader{Command: &commandHeader{Kind: command.Kind, ID: toWireID(command.ID), Detail: command.Detail}}
	if command.Kind.IsQueueSetting() {
		return q.produceToAllPartitions(ctx, header)
	}
	_, err = q.findPartition(command.ID).produceLogRecord(ctx, header, nil)
	return err
}

func (q *queue) produceToAllPartitions(ctx context.Context, header recordHeader) error {
	return q.runInParallel(q.partitionNumbers, func(p *partition) error {
		_, err := p.produceLogRecord(ctx, header, nil)
		return err
	})
}

// maxIDsPerRecord keeps a resolve record far below minMessageBytes.
const maxIDsPerRecord = 1000

func (s *kafkaStore) ResolveDeadLetters(ctx context.Context, name string, resolution store.Resolution, ids []store.ID) (resolved int, err error) {
	q, err := s.openExistingQueue(ctx, name)
	if err != nil {
		return 0, err
	}
	byPartition, seen := map[*partition][]store.ID{}, map[store.ID]bool{}
	for _, id := range ids {
		if p := q.findPartition(id); p != nil && !seen[id] {
			byPartition[p], seen[id] = append(byPartition[p], id), true
		}
	}
	for p, ids := range byPartition {
		dead, err := p.filterDeadLetters(ctx, ids)
		if err != nil {
			return resolved, err
		}
		for chunk := range slices.Chunk(dead, maxIDsPerRecord) {
			if _, err := p.produceLogRecord(ctx, recordHeader{Resolve: &resolveHeader{Replay: resolution.Replay, Now: resolution.Now, IDs: convertSlice(chunk, toWireID)}}, nil); err != nil {
				return resolved, err
			}
			resolved += len(chunk)
		}
	}
	return resolved, nil
}

func (p *partition) filterDeadLetters(ctx context.Context, ids []store.ID) (dead []store.ID, err error) {
	err = p.withCurrentReplica(ctx, func(r *sqlite.Replica) error {
		for _, id := range ids {
			switch job, err := r.FindJob(store.JobRef{ID: id}); {
			case errors.Is(err, store.ErrNotFound):
			case err != nil:
				return err
			case job.State != store.Pending && !job.IsReceipt:
				dead = append(dead, id)
			}
		}
		return nil
	})
	return dead, err
}

func (s *kafkaStore) DeleteExpiredReceipts(ctx context.Context, name string, now time.Time, retention time.Duration) error {
	q, err := s.openExistingQueue(ctx, name)
	if err != nil {
		return err
	}
	return q.produceToAllPartitions(ctx, recordHeader{Retention: &retentionHeader{Now: now, Retention: retention}})
}
