package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
	"github.com/later-queue/later/internal/syncutil"
)

// A mirror materializes a partition's log in a SQLite replica. It starts on first use, and then consumes the
// log until the store is closed.
type mirror struct {
	partition *partition
	applied   *offsetTracker
	start     func()

	replicaMu sync.RWMutex // read-locked to use the replica, write-locked to replace it
	replica   *sqlite.Replica

	mu                 sync.Mutex
	state              partitionState
	tail               logTail
	foreignRecordCount int    // foreign records that are not yet reported
	dataLossErr        error  // data loss on the brokers that is not yet reported
	onFenced           func() // if set, called when the local owner's fencing token is superseded
}

// A logTail is the part of the log that no snapshot covers, as far as this process knows.
type logTail struct {
	bytes            int64
	oldestRecordTime time.Time
}

// recordOverheadBytes is the fixed cost of applying a record, expressed in payload bytes.
const recordOverheadBytes = 256

func newMirror(p *partition) *mirror {
	m := &mirror{partition: p, applied: newOffsetTracker(), state: partitionState{NextOffset: offsetNotReady}}
	m.start = sync.OnceFunc(func() {
		if !p.store.startGoroutine(m.run) {
			m.applied.update(offsetNotReady, store.ErrClosed)
		}
	})
	return m
}

var errLogTruncated = errors.New("the next record has been deleted from the log")

func (m *mirror) run() {
	ctx := m.partition.store.ctx
	backoff := syncutil.Backoff{Initial: retryInterval, Max: callTimeout / 2}
	for ctx.Err() == nil {
		m.applied.update(offsetNotReady, nil)
		err := m.restoreAndConsume(ctx)
		if errors.Is(err, errLogTruncated) { // usually after a snapshot, which the next iteration restores
			syncutil.Sleep(ctx, retryInterval)
			continue
		}
		m.applied.update(offsetNotReady, fmt.Errorf("%v: %w", m.partition, err))
		backoff.Sleep(ctx)
	}
	m.applied.update(offsetNotReady, store.ErrClosed)
}

// restoreAndConsume builds a replica, and keeps it current until an error occurs.
func (m *mirror) restoreAndConsume(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp(m.partition.store.tempDirectory.path, "")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // on failure, Close removes it

	snapshotVersion, err := m.restoreSnapshot(ctx, dir)
	if err != nil {
		return err
	}
	replica, checkpoint, err := sqlite.OpenReplica(dir)
	if err != nil {
		return err
	}
	defer func() { _ = replica.Close() }() // its files are deleted

	var state partitionState
	if len(checkpoint) > 0 { // only a restored snapshot has one
		if state, err = m.partition.store.decoders[snapshotVersion].decodeState(checkpoint); err != nil {
			return err
		}
	}
	if err := m.checkLogEnd(ctx, state); err != nil {
		return err
	}
	m.replaceReplica(replica, state)
	defer m.replaceReplica(nil, partitionState{NextOffset: offsetNotReady})
	return m.consumeLog(ctx, state)
}

var errLogDataLoss = errors.New("the brokers have lost the log's last records")

// checkLogEnd returns errLogDataLoss if the log ends before state.NextOffset.
func (m *mirror) checkLogEnd(ctx context.Context, state partitionState) error {
	p := m.partition
	end, err := p.store.fetchOffset(ctx, p.queue.logTopic, logEnd, p.number)
	if err == nil && end < state.NextOffset {
		return fmt.Errorf("%w: the end offset is %d, and the mirror had reached offset %d", errLogDataLoss, end, state.NextOffset)
	}
	return err
}

func (m *mirror) replaceReplica(replica *sqlite.Replica, state partitionState) {
	m.mu.Lock()
	m.tail, m.state = logTail{}, partitionState{NextOffset: offsetNotReady}
	m.fenceLocalOwner() // the owner must stop using the old replica
	m.mu.Unlock()
	m.applied.update(offsetNotReady, nil)
	m.partition.producedEnd.Store(0) // the log may have become shorter

	m.replicaMu.Lock()
	defer m.replicaMu.Unlock()
	m.replica = replica
	m.publishState(state)
}

func (m *mirror) publishState(state partitionState) {
	m.mu.Lock()
	if state.FencingToken != m.state.FencingToken {
		m.fenceLocalOwner()
	}
	m.state = state
	m.mu.Unlock()
	m.applied.update(state.NextOffset, nil)
}

func (m *mirror) fenceLocalOwner() {
	if m.onFenced != nil {
		m.onFenced()
		m.onFenced = nil
	}
}

func (m *mirror) consumeLog(ctx context.Context, state partitionState) error {
	p := m.partition
	consumer, err := p.store.newClient(consumeFrom(p.queue.logTopic, p.number, state.NextOffset))
	if err != nil {
		return err
	}
	defer consumer.close()
	for {
		fetches := consumer.PollFetches(ctx)
		err := fetches.Err()
		_, rewritten := errors.AsType[*kgo.ErrDataLoss](err)
		truncated := errors.Is(err, kerr.OffsetOutOfRange)
		fetches.EachPartition(func(f kgo.FetchTopicPartition) { truncated = truncated || f.LogStartOffset > state.NextOffset })
		switch {
		case ctx.Err() != nil:
			return store.ErrClosed
		case rewritten || truncated && errors.Is(m.checkLogEnd(ctx, state), errLogDataLoss):
			m.mu.Lock()
			defer m.mu.Unlock()
			m.dataLossErr = fmt.Errorf("%v had reached offset %d", p, state.NextOffset)
			return errLogTruncated
		case truncated:
			return errLogTruncated
		}
		if records := fetches.Records(); len(records) > 0 {
			if err := m.applyRecords(&state, records); err != nil {
				return err
			}
		}
		if err != nil {
			m.applied.update(state.NextOffset, fmt.Errorf("cannot read %v: %w", p, err))
			syncutil.Sleep(ctx, time.Second)
			m.applied.update(state.NextOffset, nil)
		}
	}
}

func (m *mirror) applyRecords(state *partitionState, records []*kgo.Record) error {
	mutations, err := state.decodeRecords(m.partition.store.decoders, records)
	if err != nil {
		return err
	}
	checkpoint, err := json.Marshal(state)
	if err != nil {
		return err
	}
	if err := m.replica.Apply(mutations, checkpoint); err != nil {
		return err
	}

	var bytes, foreignCount int
	for i, r := range records {
		bytes += len(r.Value) + recordOverheadBytes
		if _, foreign := mutations[i].Operation.(*sqlite.AppendSkippedOp); foreign {
			foreignCount++
		}
	}
	m.mu.Lock()
	if m.tail.bytes == 0 {
		m.tail.oldestRecordTime = slices.MinFunc([]time.Time{records[0].Timestamp, time.Now()}, time.Time.Compare)
	}
	m.tail.bytes += int64(bytes)
	m.foreignRecordCount += foreignCount
	m.mu.Unlock()
	m.publishState(*state)
	return nil
}

func (m *mirror) currentState() partitionState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// withReplica waits until the mirror has applied all records before offset, and calls f with the replica.
func (m *mirror) withReplica(ctx context.Context, offset int64, f func(*sqlite.Replica) error) error {
	m.start()
	for {
		if err := m.applied.waitForOffset(ctx, offset); err != nil {
			return err
		}
		if done, err := m.tryWithReplica(offset, f); done {
			return err
		}
	}
}

func (m *mirror) tryWithReplica(offset int64, f func(*sqlite.Replica) error) (done bool, err error) {
	m.replicaMu.RLock()
	defer m.replicaMu.RUnlock()
	if m.currentState().NextOffset < offset { // the mirror restarted after the wait
		return false, nil
	}
	return true, f(m.replica)
}

// acquireShard returns the replica's owner handle, or [store.ErrLost] if token is not the current fencing
// token. It calls onFenced when token is superseded. It must be called inside [mirror.withReplica].
func (m *mirror) acquireShard(token fencingToken, onFenced func()) (local sqlite.ReplicaShard, assignment store.ShardAssignment, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state.isFenced(token) {
		return local, assignment, store.ErrLost
	}
	m.onFenced = onFenced
	return m.replica.AcquireShard()
}
