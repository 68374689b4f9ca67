package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

// A snapshot is due when the log tail exceeds both minTailBytes and the snapshot's size, which bounds write
// amplification and takeover time, or when it is older than maxTailAge.
const (
	minTailBytes = 16 << 20
	maxTailAge   = time.Hour
)

// compactLogIfDue replaces the log with a snapshot, if one is due.
func (s *shard) compactLogIfDue(ctx context.Context) error {
	m := s.partition.mirror
	m.mu.Lock()
	tail := m.tail
	m.mu.Unlock()
	if tail.bytes == 0 {
		return nil
	}
	if time.Since(tail.oldestRecordTime) < maxTailAge {
		if tail.bytes < minTailBytes {
			return nil
		}
		var size int64
		err := s.withReplica(ctx, func(r *sqlite.Replica) (err error) {
			size, err = r.EstimateSnapshotSize()
			return err
		})
		if err != nil || tail.bytes < size {
			return err
		}
	}
	return s.snapshotAndTruncate(ctx)
}

func (s *shard) snapshotAndTruncate(ctx context.Context) error {
	p, m := s.partition, s.partition.mirror
	header := snapshotHeader{ID: rand.Int64()}
	path := filepath.Join(p.store.tempDirectory.path, fmt.Sprint("snapshot-", header.ID))
	defer func() { _ = os.Remove(path) }() // on failure, Close removes it

	startedAt := time.Now()
	var coveredBytes int64
	err := s.withReplica(ctx, func(r *sqlite.Replica) error {
		m.mu.Lock()
		header.EndOffset, coveredBytes = m.state.NextOffset, m.tail.bytes
		m.mu.Unlock()
		return r.WriteSnapshot(ctx, path)
	})
	if err != nil {
		return err
	}
	firstOffset, err := p.uploadSnapshot(ctx, path, header)
	if err != nil {
		return err
	}

	// Fencing: if the token is still current, any later owner's snapshot follows this one in both topics.
	// Otherwise the deletes below could remove that snapshot.
	switch state, err := p.readState(ctx); {
	case err != nil:
		return err
	case state.isFenced(s.fencingToken):
		return store.ErrLost
	}
	if err := p.store.deleteRecordsBefore(ctx, p.queue.logTopic, p.number, header.EndOffset); err != nil {
		return err
	}
	m.mu.Lock()
	m.tail = logTail{bytes: max(0, m.tail.bytes-coveredBytes), oldestRecordTime: startedAt}
	m.mu.Unlock()
	return p.store.deleteRecordsBefore(ctx, p.queue.snapshotsTopic, p.number, firstOffset)
}

// uploadSnapshot produces the file at path in chunks, and returns the offset of the first.
func (p *partition) uploadSnapshot(ctx context.Context, path string, header snapshotHeader) (firstOffset int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	for header.TotalSize = info.Size(); header.Start < header.TotalSize && ctx.Err() == nil; header.Start += maxChunkBytes {
		value := make([]byte, min(maxChunkBytes, header.TotalSize-header.Start))
		if _, err := io.ReadFull(file, value); err != nil {
			return 0, err
		}
		record, err := newRecord(p.queue.snapshotsTopic, p.number, recordHeader{Snapshot: &header}, value)
		if err == nil {
			err = p.store.produceAsync(record).waitForResult(ctx)
		}
		if err != nil {
			return 0, err
		}
		if header.Start == 0 {
			firstOffset = record.Offset
		}
	}
	return firstOffset, ctx.Err()
}

// restoreSnapshot downloads into dir a snapshot that covers the records deleted from the log. It returns the
// snapshot's format version, or 0 if no record was deleted.
func (m *mirror) restoreSnapshot(ctx context.Context, dir string) (version int, err error) {
	p := m.partition
	start, err := p.store.fetchOffset(ctx, p.queue.logTopic, logStart, p.number)
	if err != nil || start == 0 {
		return 0, err
	}
	version, err = m.downloadSnapshot(ctx, dir, start)
	if version > 0 || err != nil {
		return version, err
	}
	switch currentStart, err := p.store.fetchOffset(ctx, p.queue.logTopic, logStart, p.number); {
	case err != nil:
		return 0, err
	case currentStart != start:
		return 0, errLogTruncated
	}
	return 0, fmt.Errorf("its records before offset %d were deleted, and topic %s has no snapshot of them, "+
		"so it is stopped rather than lose or repeat jobs", start, p.queue.snapshotsTopic)
}

// downloadSnapshot downloads the first complete snapshot that reaches minEndOffset, and returns its format
// version, or 0 if there is none. All replicas are identical at a given offset, so its writer does not matter.
func (m *mirror) downloadSnapshot(ctx context.Context, dir string, minEndOffset int64) (version int, err error) {
	p := m.partition
	s, topic := p.store, p.queue.snapshotsTopic
	end, err := s.fetchOffset(ctx, topic, logEnd, p.number)
	if err != nil {
		return 0, err
	}
	next, err := s.fetchOffset(ctx, topic, logStart, p.number)
	if err != nil {
		return 0, err
	}
	consumer, err := s.newClient(consumeFrom(topic, p.number, next))
	if err != nil {
		return 0, err
	}
	defer consumer.close()

	assembler := snapshotAssembler{dir: filepath.Join(dir, "chunks"), sizes: map[int64]int64{}}
	if err := os.Mkdir(assembler.dir, 0o700); err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(assembler.dir) }() // on failure it is removed with dir
	for next < end {
		pollCtx, cancel := context.WithTimeout(ctx, callTimeout)
		fetches := consumer.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); errors.Is(err, kerr.OffsetOutOfRange) {
			return 0, errLogTruncated
		} else if err != nil {
			return 0, fmt.Errorf("cannot read topic %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			next = r.Offset + 1
			header, err := s.decoders.decodeHeader(r)
			if err != nil {
				return 0, err
			}
			if header.Snapshot == nil || header.Snapshot.EndOffset < minEndOffset {
				continue
			}
			if complete, err := assembler.addChunk(header.Snapshot, r.Value, sqlite.ReplicaPath(dir)); complete || err != nil {
				return header.Version, err
			}
		}
		m.applied.update(offsetNotReady, nil)
	}
	return 0, nil
}

// A snapshotAssembler reassembles snapshots, whose chunks may be interleaved or missing.
type snapshotAssembler struct {
	dir   string
	sizes map[int64]int64
}

// addChunk appends value to its snapshot, and moves the file to destination once it is complete.
func (a snapshotAssembler) addChunk(header *snapshotHeader, value []byte, destination string) (complete bool, err error) {
	if header.Start != a.sizes[header.ID] {
		return false, nil
	}
	file, err := os.OpenFile(filepath.Join(a.dir, fmt.Sprint(header.ID)), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	_, err = file.Write(value)
	a.sizes[header.ID] += int64(len(value))
	if err = errors.Join(err, file.Close()); err != nil || a.sizes[header.ID] < header.TotalSize {
		return false, err
	}
	return true, os.Rename(file.Name(), destination)
}
