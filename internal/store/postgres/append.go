package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later/internal/store"
)

const (
	// Inserting a token that an open transaction has inserted blocks until that transaction ends. A
	// group commit waits for groupLockTimeout, then each of its requests is retried separately with
	// singleLockTimeout.
	groupLockTimeout  = "50ms"
	singleLockTimeout = "4s"

	// maxAppendBytes is half of the largest message that the server takes.
	maxAppendBytes = 512 << 20
)

type appendRequest struct {
	limits       store.Limits
	pushes       []store.Push
	targetUsage  map[string]store.Usage // nil until admission has asked for it
	admissionErr error
}

func (r *appendRequest) byteCount() (n int) {
	for i := range r.pushes {
		n += r.pushes[i].Size()
	}
	return n
}

func (s *pgStore) AppendJobs(ctx context.Context, name string, limits store.Limits, pushes []store.Push) error {
	if err := s.checkOpen(ctx); err != nil || len(pushes) == 0 {
		return err
	}
	q, r := s.getQueue(name), &appendRequest{limits: limits, pushes: pushes}
	tx, err := extractTx(pushes)
	switch size := r.byteCount(); {
	case err != nil:
		return err
	case size > maxAppendBytes:
		return fmt.Errorf("%w: one push to PostgreSQL takes %d bytes at most, and this has %d", store.ErrInvalid, maxAppendBytes, size)
	}
	err = q.submitRequest(ctx, tx, r)
	if errors.Is(err, errTargetUsageUnknown) {
		// It is read outside the group commit, so that counting a large target delays no other push.
		if r.targetUsage, err = q.readTargetUsage(ctx, tx, pushes); err == nil {
			err = q.submitRequest(ctx, tx, r)
		}
	}
	if err == nil {
		q.largeTargets.addStored(pushes)
	}
	return err
}

// submitRequest admits and stores r, in tx unless that is nil.
func (q *queue) submitRequest(ctx context.Context, tx textQuerier, r *appendRequest) (err error) {
	if tx != nil {
		err = q.stageJobs(ctx, tx, r)
	} else {
		err = q.appends.Submit(ctx, r, r.byteCount())
		if code := sqlState(err); code == lockNotAvailable || code == deadlockDetected {
			err = q.appendRequests(ctx, singleLockTimeout, r)
		}
	}
	if sqlState(err) == lockNotAvailable {
		return fmt.Errorf("a transaction that is still open has pushed the same token: %w", err)
	}
	if err != nil {
		return err
	}
	return r.admissionErr
}

func (q *queue) appendGroup(requests []*appendRequest) error {
	return q.appendRequests(q.store.ctx, groupLockTimeout, requests...)
}

// errRetryAppend means that nothing was stored and admission must be repeated: a concurrent push
// took a token, or more staged jobs precede the push than one call can sweep.
var errRetryAppend = errors.New("the append must be retried")

// admitAndInsert calls insert with the admitted jobs, if any, and repeats both steps on errRetryAppend.
func (q *queue) admitAndInsert(ctx context.Context, db textQuerier, requests []*appendRequest, insert func(jobs []*store.Push, hashes []int32) error) error {
	for {
		if err := q.admitRequests(ctx, db, requests); err != nil {
			return err
		}
		var jobs []*store.Push
		for _, r := range requests {
			for i := range r.pushes {
				if r.admissionErr == nil && r.pushes[i].Result == store.Stored {
					jobs = append(jobs, &r.pushes[i])
				}
			}
		}
		if len(jobs) == 0 {
			return nil
		}
		hasBulkPush := slices.ContainsFunc(requests, func(r *appendRequest) bool { return len(r.pushes) > 1 })
		if err := insert(jobs, q.sharder.assignHashes(jobs, hasBulkPush)); !errors.Is(err, errRetryAppend) {
			return err
		}
	}
}

func (q *queue) appendRequests(ctx context.Context, lockTimeout string, requests ...*appendRequest) error {
	db := q.store.db
	return q.admitAndInsert(ctx, poolQuerier{db.pool}, requests, func(jobs []*store.Push, hashes []int32) error {
		err := q.insertJobs(ctx, db.pool, lockTimeout, jobs, hashes)
		if errors.Is(err, errUnresponsive) {
			// A stalled session may hold the queue's lock, and there may be no handler process to evict it.
			go func() { _ = execRead(q.store.ctx, db.pool, db.newCall("evict")) }()
		}
		return err
	})
}

// insertJobs appends jobs to the inbox, after sweeping the committed staged jobs into it.
func (q *queue) insertJobs(ctx context.Context, pool *pgxpool.Pool, lockTimeout string, jobs []*store.Push, hashes []int32) error {
	s := q.store
	columns, size := q.encodeColumns(jobs, hashes)
	var before, after store.Seq
	var affectedShards int64
	var shardOf []int32
	var shouldRetry bool
	c := s.db.newCall("append_jobs", append([]any{s.shards, lockTimeout}, columns...)...).scanInto(&before, &after, &affectedShards, &shardOf, &shouldRetry)
	c.bytes = size
	if err := s.db.execWrite(ctx, pool, c); err != nil {
		return err
	}
	if before < after {
		q.publishSwept(before, after, shardSet(affectedShards))
	}
	if shouldRetry {
		return errRetryAppend
	}
	if len(jobs) > 0 {
		q.publishAppended(after, jobs, shardOf)
	}
	return nil
}

// encodeColumns returns the trailing arguments of the SQL functions append_jobs and stage_jobs.
func (q *queue) encodeColumns(jobs []*store.Push, hashes []int32) (args []any, totalBytes int) {
	n := len(jobs)
	id, pushed, delay, ttl := make([]int64, n), make([]int64, n), make([]int64, n), make([]int64, n)
	size := make([]int32, n)
	key, target, token, trace := make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	fingerprint, payload, bounds := make([][]byte, n), make([][]byte, n), make([]int32, n+1)

	for i, j := range jobs {
		id[i], pushed[i], delay[i], ttl[i] = int64(j.ID.Seq), j.Pushed.UnixNano(), int64(j.Delay), int64(j.TTL)
		key[i], target[i], token[i], trace[i], payload[i] = j.Key, j.Target, j.Token, j.Trace, j.Payload
		bounds[i+1] = bounds[i] + int32(len(j.Payload))
		if j.Fingerprint != "" {
			fingerprint[i] = []byte(j.Fingerprint)
		}
		size[i] = int32(j.Size())
		totalBytes += j.Size()
	}
	if !slices.ContainsFunc(fingerprint, func(f []byte) bool { return f != nil }) {
		fingerprint = nil
	}
	return []any{
		q.name, int64(q.origin), id, pushed, nilIfAllZero(delay), nilIfAllZero(ttl), hashes, size,
		nilIfAllZero(key), nilIfAllZero(target), nilIfAllZero(token), fingerprint, nilIfAllZero(trace), bounds, concatPayloads(payload),
	}, totalBytes
}

func concatPayloads(payloads [][]byte) []byte {
	if len(payloads) == 1 && payloads[0] != nil {
		return payloads[0]
	}
	return bytes.Join(payloads, nil) // never nil, which would be NULL
}

// nilIfAllZero returns nil, which is sent as NULL, if column has only zero values.
func nilIfAllZero[T comparable](column []T) []T {
	var zero T
	if slices.ContainsFunc(column, func(v T) bool { return v != zero }) {
		return column
	}
	return nil
}

// publishAppended passes jobs, whose sequence numbers start at after+1, to the owners of their shards.
func (q *queue) publishAppended(after store.Seq, jobs []*store.Push, shardOf []int32) {
	last := after + store.Seq(len(jobs))
	var counts [maxShards]int
	var affectedShards shardSet
	for _, number := range shardOf {
		counts[number]++
		affectedShards |= 1 << number
	}
	owned := q.ownedShards()
	for _, sh := range owned {
		entries := make([]store.Entry, 0, counts[sh.number])
		for i, j := range jobs {
			if int(shardOf[i]) == sh.number {
				entries = append(entries, store.Entry{Job: j.Job, Seq: after + store.Seq(i+1)})
			}
		}
		sh.bufferAppended(after, last, entries)
	}
	q.notifyRemoteOwners(last, affectedShards, owned)
}

// publishSwept notifies the owners of affectedShards of staged jobs that got sequence numbers in
// (before, last].
func (q *queue) publishSwept(before, last store.Seq, affectedShards shardSet) {
	owned := q.ownedShards()
	for _, sh := range owned {
		if affectedShards&(1<<sh.number) == 0 {
			sh.inbox.BufferAppended(before, last, nil)
		} else {
			sh.inbox.NotifyAppended(last)
		}
	}
	q.notifyRemoteOwners(last, affectedShards, owned)
}

// notifyRemoteOwners publishes last for affectedShards, except those in owned whose lease is
// valid: after a lease expires, another process may own the shard.
func (q *queue) notifyRemoteOwners(last store.Seq, affectedShards shardSet, owned []*shard) {
	remote := affectedShards
	for _, sh := range owned {
		if !sh.lease.CheckExpired() {
			remote &^= 1 << sh.number
		}
	}
	if remote != 0 {
		q.store.notifier.publishNotification(q.name, queueNotification{lastSeq: last, shards: remote})
	}
}

// notifyAllOwners notifies local and remote owners that their inboxes may have jobs up to last.
func (q *queue) notifyAllOwners(last store.Seq) {
	q.notifyLocalOwners(last)
	q.store.notifier.publishNotification(q.name, queueNotification{lastSeq: last, shards: allShards})
}

// notifyLocalOwners passes the queue's last sequence number to the shards that this process owns.
func (q *queue) notifyLocalOwners(last store.Seq) {
	for _, sh := range q.ownedShards() {
		sh.inbox.NotifyAppended(last)
	}
}

// applyNotification passes n to the shards that this process owns, as a hint only: any database
// user can send a notification, and one can predate a failover.
func (q *queue) applyNotification(n queueNotification) {
	for _, sh := range q.ownedShards() {
		if n.shards&(1<<sh.number) != 0 {
			sh.inbox.HintAppended(n.lastSeq)
		}
	}
}
