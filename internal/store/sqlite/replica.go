package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"path/filepath"
	"sync"

	"github.com/later-queue/later/internal/store"
)

// A Replica is one shard, materialized from a log that is stored elsewhere. Replicas that apply
// the same mutations hold the same jobs at the same sequence numbers, so they are
// interchangeable. A replica is never synced to disk: the log is the source of truth.
type Replica struct {
	store *Store // runs no goroutines

	mu           sync.Mutex // guards store.writer and commandCount
	commandCount int64
}

const (
	replicaName = "replica"
	replicaID   = queueID(1)

	// seqsPerPosition is how many sequence numbers each log position has. A record that
	// needs more uses those of the next positions, whose jobs then get later ones.
	seqsPerPosition = 16
)

// SeqAtPosition returns the Seq in the ID of the job at a log position.
func SeqAtPosition(position int64) store.Seq {
	return replicaID.baseSeq() + store.Seq(position+1)*seqsPerPosition
}

// PositionOfSeq is the inverse of [SeqAtPosition].
func PositionOfSeq(seq store.Seq) int64 { return int64(seq-replicaID.baseSeq())/seqsPerPosition - 1 }

// ReplicaPath returns the path of the database file in dir. To restore a snapshot,
// move the file from [Replica.WriteSnapshot] there before calling [OpenReplica].
func ReplicaPath(dir string) string { return filepath.Join(dir, databaseFileName) }

// OpenReplica opens the replica in dir, or creates an empty one. Like [Open], it migrates a restored
// snapshot of an older format and rejects a newer one. It returns the checkpoint of the last
// [Replica.Apply], which is empty for a new replica.
func OpenReplica(dir string) (_ *Replica, checkpoint []byte, err error) {
	return openReplica(dir, embeddedMigrations())
}

func openReplica(dir string, migrations migrationList) (_ *Replica, checkpoint []byte, err error) {
	if dir, err = createStoreDirectory(dir); err != nil {
		return nil, nil, err
	}
	db, err := openDatabase(dir, Options{NoSync: true}, migrations)
	if err != nil {
		return nil, nil, err
	}
	s := &Store{dir: dir, readers: newPool(dir), writer: newWriter(dir, db, nil)}
	r := &Replica{store: s}
	err = db.exec(`PRAGMA synchronous = OFF; PRAGMA cache_size = -2048;
		CREATE TABLE IF NOT EXISTS mark (id INTEGER PRIMARY KEY, value BLOB)`)
	if err == nil {
		_, err = queryRow(db, `SELECT value FROM mark`, nil, &checkpoint)
	}
	if err == nil {
		err = r.Apply(nil, checkpoint) // creates the queue's row
	}
	if err != nil {
		return nil, nil, errors.Join(err, r.Close())
	}
	return r, checkpoint, nil
}

// Close waits for the calls in progress. It does not delete the files.
func (r *Replica) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.store.readers.close(), r.store.writer.db.close())
}

// Apply applies mutations in order and stores checkpoint, in one transaction.
// The checkpoint is opaque: it is the caller's state after the last mutation.
func (r *Replica) Apply(mutations []Mutation, checkpoint []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.store.writer
	if err := w.db.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	var replay replayer
	_, err := w.commitBatch([]*request{{queue: replicaName, apply: func(q *txQueue) (_, _ error) {
		replay.q = q
		if err := replay.applyMutations(mutations); err != nil {
			return nil, err
		}
		return nil, q.db.exec(`INSERT OR REPLACE INTO mark (id, value) VALUES (1, ?)`, checkpoint)
	}}})
	if err != nil {
		return err
	}
	r.commandCount += replay.commandsAdded
	if sh := r.store.getOwnedShard(replicaID); sh != nil {
		sh.inbox.NotifyAppended(replay.lastInboxSeq)
		sh.inbox.NotifyCommandCount(r.commandCount)
	}
	return nil
}

// ReadAdmissionState returns the arguments of [store.AdmitPushes]: the shard's state, and the records of the tokens in pushes.
func (r *Replica) ReadAdmissionState(pushes []store.Push) (store.AdmissionState, map[string]store.TokenRecord, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, err := r.store.writer.getQueue(replicaName)
	if err != nil {
		return store.AdmissionState{}, nil, err
	}
	tokens, err := q.findTokenRecords(pushes)
	return q.AdmissionState, tokens, err
}

// ReadTargetUsage is a [store.TargetUsageReader] for the shard. It reads one row.
func (r *Replica) ReadTargetUsage(target string) (store.Usage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, err := r.store.writer.getQueue(replicaName)
	if err != nil {
		return store.Usage{}, err
	}
	return q.readTargetUsage(target)
}

// FindJob is [store.Store.FindJob].
func (r *Replica) FindJob(ref store.JobRef) (store.Record, error) {
	return findRecord(r.store.readers, replicaID, ref)
}

// ListJobs is [store.Store.ListJobs].
func (r *Replica) ListJobs(ctx context.Context, query store.Query) ([]store.Record, error) {
	return r.store.ListJobs(ctx, replicaName, query)
}

// ReadOverview describes the shard. The name, profile and owner in the result are not meaningful.
func (r *Replica) ReadOverview(ctx context.Context) (store.Overview, error) {
	all, err := r.store.ListQueues(ctx)
	if err != nil {
		return store.Overview{}, err
	}
	return all[0], nil
}

// EstimateSnapshotSize returns the approximate size of the file that [Replica.WriteSnapshot] would write.
func (r *Replica) EstimateSnapshotSize() (bytes int64, err error) {
	return readUsedBytes(r.store.readers)
}

// WriteSnapshot copies the replica to a new file at path, without any deleted data.
// It does not block other calls.
func (r *Replica) WriteSnapshot(ctx context.Context, path string) (err error) {
	db, err := connect(r.store.dir, "rw", busyTimeoutPragma, "synchronous(OFF)")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.close()) }()
	stmt, err := db.bindStatement(`VACUUM INTO ?`, nil)
	if err == nil {
		_, err = stmt.ExecContext(ctx, []driver.NamedValue{{Ordinal: 1, Value: path}})
	}
	return err
}

// A ReplicaShard is the part of a [store.Shard] that a replica implements. To commit, the owner calls
// PrepareCommit, writes the commit to the log, waits until its [CommitOp] is applied, and calls ConfirmCommit.
type ReplicaShard struct{ shard *shard }

// AcquireShard returns a handle for the replica's only owner, replacing any earlier one.
// The caller must set Shard and PreviousOwnerCrashed in the assignment.
func (r *Replica) AcquireShard() (ReplicaShard, store.ShardAssignment, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	assignment, err := r.store.newShard(replicaName, nil, store.JoinOptions{CommandsOnly: true}) // CommandsOnly creates no crash marker
	if err != nil {
		return ReplicaShard{}, store.ShardAssignment{}, err
	}
	return ReplicaShard{assignment.Shard.(*shard)}, assignment, nil
}

// Poll is [store.Shard.Poll].
func (rs ReplicaShard) Poll(ctx context.Context, request store.PollRequest) (store.PollResult, error) {
	return rs.shard.Poll(ctx, request)
}

// Notifications is [store.Shard.Notifications].
func (rs ReplicaShard) Notifications() <-chan store.Notification { return rs.shard.Notifications() }

// A PreparedCommit is a commit between [ReplicaShard.PrepareCommit] and [ReplicaShard.ConfirmCommit].
type PreparedCommit struct {
	Checkpoint store.Seq // the inbox checkpoint to write to the log with the batch

	parksJobs     bool
	advanceCursor func()
}

// PrepareCommit computes the inbox checkpoint for batch. It stores nothing, so a failed commit needs no rollback.
func (rs ReplicaShard) PrepareCommit(batch *store.CommitBatch) PreparedCommit {
	checkpoint, advanceCursor := rs.shard.prepareCheckpoint(batch)
	return PreparedCommit{Checkpoint: checkpoint, parksJobs: len(batch.Parks) > 0, advanceCursor: advanceCursor}
}

// ConfirmCommit updates the owner's in-memory state. The replica must have applied the commit.
func (rs ReplicaShard) ConfirmCommit(commit PreparedCommit) {
	s := rs.shard
	if s.parked.hasJobs || commit.parksJobs {
		var err error
		if s.parked, err = loadParkedState(s.store.readers, s.id); err != nil {
			s.parked = parkedState{hasJobs: true, hasKeyQueues: true} // always safe: it only costs extra lookups
		}
	}
	commit.advanceCursor()
}
