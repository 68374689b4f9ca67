package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/groupcommit"
)

// A pgStore implements [store.Store].
type pgStore struct {
	db     *database
	shards int // of a new queue

	ctx       context.Context // ends when the store is closed
	cancel    context.CancelFunc
	wg        sync.WaitGroup
	closeOnce sync.Once

	commits, polls *groupcommit.Batcher[*shardRequest] // of all shards
	leases         *leaseManager
	notifier       *notifier
	transactions   *txWatcher

	mu     sync.Mutex
	queues map[string]*queue
}

// A queue is this process's state for one queue name.
type queue struct {
	store        *pgStore
	name         string
	origin       store.Origin
	appends      *groupcommit.Batcher[*appendRequest]
	usageCache   usageCache
	largeTargets targetUsageCache
	sharder      sharder

	mu    sync.Mutex
	owned map[int]*shard // by shard number; claimed and not yet released
}

func newStore(db *database, shards int) *pgStore {
	s := &pgStore{db: db, shards: shards, queues: map[string]*queue{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.commits = newBatcher(s.ctx, s.commitGroup)
	s.polls = newBatcher(s.ctx, s.pollGroup)
	s.leases, s.notifier, s.transactions = newLeaseManager(s), newNotifier(s), newTxWatcher(s)
	s.wg.Go(s.leases.run)
	s.wg.Go(s.transactions.run)
	return s
}

// newBatcher returns a group commit that serves each batch with one round trip.
func newBatcher[T any](lifetime context.Context, commit func([]T) error) *groupcommit.Batcher[T] {
	return groupcommit.NewBatcher(lifetime, groupcommit.Config[T]{Backend: "PostgreSQL", Commit: commit, ErrUnresponsive: errUnresponsive})
}

func (s *pgStore) getQueue(name string) *queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[name]
	if q == nil {
		q = &queue{store: s, name: name, origin: store.NewOrigin(), owned: map[int]*shard{}}
		q.appends = newBatcher(s.ctx, q.appendGroup)
		s.queues[name] = q
	}
	return q
}

// ownedShards returns the shards that this process owns, in unspecified order.
func (q *queue) ownedShards() []*shard {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Values(q.owned))
}

// checkOpen returns ErrClosed after Close, and otherwise the error of ctx.
func (s *pgStore) checkOpen(ctx context.Context) error {
	if s.ctx.Err() != nil {
		return store.ErrClosed
	}
	return ctx.Err()
}

func (s *pgStore) ReadUsage(ctx context.Context, name string) (store.Usage, error) {
	if err := s.checkOpen(ctx); err != nil {
		return store.Usage{}, err
	}
	state, _, err := s.getQueue(name).readAdmissionState(ctx, poolQuerier{s.db.pool}, nil)
	return state.Usage, err
}

func (s *pgStore) Close() error {
	s.closeOnce.Do(func() {
		s.cancel()
		s.wg.Wait()

		// These steps only shorten other processes' takeover, so they get a short timeout.
		ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
		defer cancel()
		s.transactions.sweepFinished(ctx)
		s.leases.deleteMember(ctx)
		s.notifier.flush(ctx)
		s.db.close()
	})
	return nil
}

// releaseTimeout bounds the best-effort calls that release a shard or the membership.
const releaseTimeout = time.Second
