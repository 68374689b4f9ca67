package kafka

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store/sqlite"
)

// A partition is one log, and one shard.
type partition struct {
	store  *kafkaStore
	queue  *queue
	number int32
	mirror *mirror

	claimed        atomic.Bool                  // true from the start of a claim in this process until its shard is released
	producedEnd    atomic.Int64                 // the offset after the last record that this process produced
	abandonedWrite atomic.Pointer[pendingWrite] // the last write whose caller stopped waiting
}

func newPartition(q *queue, number int32) *partition {
	p := &partition{store: q.store, queue: q, number: number}
	p.mirror = newMirror(p)
	return p
}

func (p *partition) String() string {
	return fmt.Sprintf("partition %d of topic %s", p.number, p.queue.logTopic)
}

// withCurrentReplica calls f with the replica, once that has reached the partition's current end offset.
func (p *partition) withCurrentReplica(ctx context.Context, f func(*sqlite.Replica) error) error {
	end, err := p.store.fetchOffset(ctx, p.queue.logTopic, logEnd, p.number)
	if err != nil {
		return err
	}
	return p.mirror.withReplica(ctx, end, f)
}

// readState returns the partition's state at or after its current end offset.
func (p *partition) readState(ctx context.Context) (state partitionState, err error) {
	err = p.withCurrentReplica(ctx, func(*sqlite.Replica) error {
		state = p.mirror.currentState()
		return nil
	})
	return state, err
}

// produceLogRecord produces a record other than a job, and returns its offset.
func (p *partition) produceLogRecord(ctx context.Context, header recordHeader, value []byte) (int64, error) {
	record, err := newRecord(p.queue.logTopic, p.number, header, value)
	if err == nil {
		err = p.produceRecord(ctx, record)
	}
	if err != nil {
		return 0, err
	}
	return record.Offset, nil
}

// produceRecord produces record and waits for the result. While an abandoned write is still in flight it sends
// nothing, so that most errors during a broker outage are definite and not [store.ErrMaybeStored].
func (p *partition) produceRecord(ctx context.Context, record *kgo.Record) error {
	if abandoned := p.abandonedWrite.Load(); abandoned != nil && !abandoned.isComplete() {
		if _ = abandoned.waitForResult(ctx); !abandoned.isComplete() {
			return fmt.Errorf("nothing was stored: an earlier write to %v is still unacknowledged: %w", p, contextOrTimeoutError(ctx))
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	write := p.store.produceAsync(record)
	err := write.waitForResult(ctx)
	if err == nil {
		p.advanceProducedEnd(record)
	} else if !write.isComplete() {
		p.abandonedWrite.Store(write)
	}
	return err
}

func (p *partition) advanceProducedEnd(record *kgo.Record) {
	for old := p.producedEnd.Load(); old <= record.Offset && !p.producedEnd.CompareAndSwap(old, record.Offset+1); {
		old = p.producedEnd.Load()
	}
}
