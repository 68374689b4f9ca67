package kafka

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// AppendJobs admits pushes against this process's view of the queue, and produces them. Only log order decides
// which of two pushes with one token is stored, so pushes with a token are then read back.
func (s *kafkaStore) AppendJobs(ctx context.Context, name string, limits store.Limits, pushes []store.Push) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q, err := s.openOrCreateQueue(ctx, name)
	if err != nil {
		return err
	}
	before, tokens, err := q.readAdmissionState(ctx, limits, pushes)
	if err != nil {
		return err
	}
	after, err := store.AdmitPushes(before, 0, limits, tokens, pushes, func(target string) (store.Usage, error) {
		return q.readTargetUsage(ctx, target)
	})
	if err != nil {
		return err
	}
	records, err := q.encodePushes(pushes)
	if err == nil {
		err = q.produceRecords(ctx, records)
	}
	if err != nil {
		return err
	}
	q.estimator.addUsage(after.Pending-before.Pending, after.Bytes-before.Bytes)
	return q.assignJobIDs(ctx, pushes, records)
}

func hasToken(p store.Push) bool { return p.Token != "" }

// readAdmissionState returns the queue's usage, and the records of the tokens in pushes. If no push has a
// token and the queue has headroom it returns an estimate, which needs no mirror.
func (q *queue) readAdmissionState(ctx context.Context, limits store.Limits, pushes []store.Push) (store.AdmissionState, map[string]store.TokenRecord, error) {
	if !slices.ContainsFunc(pushes, hasToken) {
		if usage, hasHeadroom, err := q.estimateUsage(ctx, limits, pushes); err != nil || hasHeadroom {
			return store.AdmissionState{Usage: usage}, nil, err
		}
	}
	var total store.AdmissionState
	tokens := map[string]store.TokenRecord{}
	err := q.forEachReplica(ctx, func(_ *partition, r *sqlite.Replica) error {
		state, partitionTokens, err := r.ReadAdmissionState(pushes)
		maps.Copy(tokens, partitionTokens)
		if total.Usage = total.Add(state.Usage); state.RetentionCutoff.After(total.RetentionCutoff) {
			total.RetentionCutoff = state.RetentionCutoff
		}
		return err
	})
	return total, tokens, err
}

// readTargetUsage sums target's usage over the partitions. It sends no request to the brokers: near the
// capacity, [queue.readAdmissionState] has just waited for the mirrors to reach their end offsets.
func (q *queue) readTargetUsage(ctx context.Context, target string) (total store.Usage, err error) {
	for _, p := range q.partitions {
		err := p.mirror.withReplica(ctx, 0, func(r *sqlite.Replica) error {
			usage, err := r.ReadTargetUsage(target)
			total = total.Add(usage)
			return err
		})
		if err != nil {
			return store.Usage{}, err
		}
	}
	return total, nil
}

// batchOverheadBytes is an upper bound on the size of a one-record batch, excluding its key, value and header.
const batchOverheadBytes = 256

// encodePushes returns a record for each admitted push, in order.
func (q *queue) encodePushes(pushes []store.Push) (records []*kgo.Record, err error) {
	for i := range pushes {
		p := &pushes[i]
		if p.Result != store.Stored {
			continue
		}
		r, err := newRecord(q.logTopic, q.selectPartition(&p.Job), newJobHeader(p, q.origin), p.Payload)
		if err != nil {
			return nil, err
		}
		if p.Key != "" {
			r.Key = []byte(p.Key)
		}
		if maxPayloadBytes := q.maxBatchBytes - batchOverheadBytes - len(r.Key) - len(r.Headers[0].Value); len(r.Value) > maxPayloadBytes {
			return nil, fmt.Errorf("%w: it has %d bytes, and the %s of topic %s leaves room for %d", store.ErrTooLarge, len(r.Value), maxMessageBytesKey, q.logTopic, maxPayloadBytes)
		}
		records = append(records, r)
	}
	return records, nil
}

// selectPartition returns the partition for job. Jobs without a key go to partition 0 until a handler's
// profile declares the queue unordered. The hash is part of the stored format.
func (q *queue) selectPartition(job *store.Job) int32 {
	partitionCount := uint32(len(q.partitions))
	if job.Key != "" {
		return int32(crc32.ChecksumIEEE([]byte(job.Key)) % partitionCount)
	}
	switch profile, hasProfile := q.store.catalog.findProfile(q.name); {
	case !hasProfile || profile.Ordered:
		return 0
	case job.Token != "":
		return int32(crc32.ChecksumIEEE([]byte(job.Token)) % partitionCount)
	}
	return int32(q.roundRobinCounter.Add(1) % partitionCount)
}

func (q *queue) produceRecords(ctx context.Context, records []*kgo.Record) error {
	switch len(records) {
	case 0:
		return nil
	case 1:
		return q.partitions[records[0].Partition].produceRecord(ctx, records[0])
	}
	if err := q.store.transactions.produceAtomically(ctx, records); err != nil {
		return err
	}
	for _, r := range records {
		q.partitions[r.Partition].advanceProducedEnd(r)
	}
	return nil
}

// assignJobIDs sets the ID of each stored push from its record's offset. A push whose token an earlier record
// in the log holds becomes a duplicate of that job, or a conflict.
func (q *queue) assignJobIDs(ctx context.Context, pushes []store.Push, records []*kgo.Record) error {
	recordCount := len(records)
	tokenPushes, endOffsets := map[int32][]store.Push{}, map[int32]int64{}
	tokens := map[string]store.TokenRecord{}
	for i := range pushes {
		if p := &pushes[i]; p.Result == store.Stored {
			r := records[0]
			if p.ID, records = computeJobID(q.origin, r), records[1:]; p.Token != "" {
				tokenPushes[r.Partition], endOffsets[r.Partition] = append(tokenPushes[r.Partition], *p), r.Offset+1
				tokens[p.Token] = store.TokenRecord{ID: p.ID} // in case retention deletes the token before the read-back
			}
		}
	}
	for number, partitionPushes := range tokenPushes {
		err := q.partitions[number].mirror.withReplica(ctx, endOffsets[number], func(r *sqlite.Replica) error {
			_, storedTokens, err := r.ReadAdmissionState(partitionPushes)
			maps.Copy(tokens, storedTokens)
			return err
		})
		if err != nil {
			return fmt.Errorf("%w: %w", store.ErrMaybeStored, err)
		}
	}
	for i := range pushes {
		if stored, found := tokens[pushes[i].Token]; !found || stored.ID == pushes[i].ID {
			continue
		}
		if _, err := store.AdmitPushes(store.AdmissionState{}, 0, store.Limits{}, tokens, pushes[i:i+1], nil); err != nil {
			if recordCount > 1 {
				return errors.Join(err, fmt.Errorf("%w: the other jobs of this call", store.ErrMaybeStored))
			}
			return err
		}
	}
	return nil
}
