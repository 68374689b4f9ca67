package sqlite

import (
	"context"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
)

// pollInterval is how often the store polls for changes by other processes (appended jobs, commands,
// released queues). SQLite has no cross-process notification.
const pollInterval = 50 * time.Millisecond

// JoinQueue implements [store.Store].
func (s *Store) JoinQueue(ctx context.Context, name string, options store.JoinOptions) (<-chan store.ShardAssignment, error) {
	if err := s.registerQueue(ctx, name, options); err != nil {
		return nil, err
	}
	q, _, err := loadQueue(s.readers, name)
	if err != nil {
		return nil, err
	}

	m := s.newMember(name, q.id, options)
	if err := m.tryAcquireShard(); err != nil {
		return nil, err
	}
	m.acquireMembershipLock()
	s.wg.Go(func() { m.run(ctx) })
	return m.assignments, nil
}

// waitForNextPoll sleeps for pollInterval. It returns false if ctx is done or the store is closed.
func (s *Store) waitForNextPoll(ctx context.Context) bool {
	select {
	case <-time.After(pollInterval):
		return true
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	return false
}

func (s *Store) newQueueLock(id queueID) *flock.Flock {
	return flock.New(filepath.Join(s.dir, lockDir, strconv.FormatInt(int64(id), 10)))
}

// isLockHeld tests lock by briefly acquiring it. A concurrent tryAcquireShard fails, and succeeds at
// its next poll.
func isLockHeld(lock *flock.Flock) (bool, error) {
	if !pathExists(lock.Path()) { // do not create it: if root owned it, the handler could not open it
		return false, nil
	}
	if free, err := lock.TryRLock(); !free {
		return err == nil, err
	}
	return false, lock.Unlock()
}

func (s *Store) newShard(name string, lock *flock.Flock, options store.JoinOptions) (store.ShardAssignment, error) {
	q, _, err := loadQueue(s.readers, name)
	if err != nil {
		return store.ShardAssignment{}, err
	}
	sh := &shard{store: s, name: name, id: q.id, lock: lock, inbox: cursor.New(q.checkpoint, q.LastSeq), revocationRequested: make(chan struct{})}
	if sh.parked, err = loadParkedState(s.readers, q.id); err != nil {
		return store.ShardAssignment{}, err
	}

	assignment := store.ShardAssignment{Shard: sh, Clock: q.clock}
	if _, err := queryRow(s.readers, `SELECT report IS NOT NULL FROM controls WHERE queue = ?`, args{int64(q.id)}, &assignment.HasReport); err != nil {
		return store.ShardAssignment{}, err
	}
	if assignment.States, err = loadStates(s.readers, q.id); err != nil {
		return store.ShardAssignment{}, err
	}
	// A skip scan: one lookup per index, regardless of its length.
	for index := ""; ; assignment.Indexes = append(assignment.Indexes, index) {
		found, err := queryRow(s.readers, `SELECT list FROM parked WHERE queue = ? AND list > ? ORDER BY list LIMIT 1`,
			args{int64(q.id), index}, &index)
		if err != nil {
			return store.ShardAssignment{}, err
		}
		if !found {
			break
		}
	}

	assignment.PreviousOwnerCrashed = !options.CommandsOnly && sh.createCrashMarker()
	s.owned.add(sh)
	return assignment, nil
}

func (s *Store) getOwnedShard(id queueID) *shard { return s.owned.get(id) }

// A shardRegistry holds the shards that this process owns. The zero value is empty.
type shardRegistry struct {
	mu     sync.Mutex
	shards map[queueID]*shard
}

func (r *shardRegistry) add(sh *shard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shards == nil {
		r.shards = map[queueID]*shard{}
	}
	r.shards[sh.id] = sh
}

// get returns nil if this process does not own the queue.
func (r *shardRegistry) get(id queueID) *shard {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shards[id]
}

// release removes sh and unlocks its file atomically with respect to tryAcquireShard in this process.
func (r *shardRegistry) release(sh *shard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.shards, sh.id)
	_ = sh.lock.Unlock() // on failure the lock is released at process exit
}

func (r *shardRegistry) isEmpty() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.shards) == 0
}

func (s *Store) pollOtherProcesses() {
	for s.waitForNextPoll(s.ctx) {
		if s.owned.isEmpty() {
			continue
		}
		var id, last, commandCount int64
		// The owner's next poll reports a read error.
		_ = s.readers.forEachRow(`SELECT id, coalesce(max(seq), last_seq), summons FROM `+uncountedJobsJoin+` JOIN controls ON queue = id GROUP BY id`,
			nil, []any{&id, &last, &commandCount}, func() bool {
				if sh := s.getOwnedShard(queueID(id)); sh != nil {
					sh.inbox.NotifyAppended(store.Seq(last))
					sh.inbox.NotifyCommandCount(commandCount)
					sh.resumeInboxReads()
				}
				return true
			})
	}
}
