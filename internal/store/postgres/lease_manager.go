package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// fallbackPollInterval is the refresh interval while notifications do not arrive, and after an error.
const fallbackPollInterval = 250 * time.Millisecond

// A leaseManager maintains this process's membership of the fleet, and claims and revokes
// shards. One statement renews all its leases and reads the status of all its queues.
type leaseManager struct {
	store       *pgStore
	echoChannel string // only this process listens on it, to verify that notifications arrive
	wake        chan struct{}

	// refreshLock is a mutex that supports cancellation. It is held during a refresh, and guards
	// lease and the fields of each subscription.
	refreshLock chan struct{}
	lease       *memberLease

	mu            sync.Mutex
	subscriptions map[string]*subscription
}

// A subscription is this process's request for a share of a queue's shards. It is kept until the
// last shard is released.
type subscription struct {
	queue           *queue
	options         store.JoinOptions
	ctx             context.Context // canceled when the subscriber accepts no more shards
	assignments     chan store.ShardAssignment
	registeredLease *memberLease // the lease under which it is in the table handlers, or nil
}

func newLeaseManager(s *pgStore) *leaseManager {
	return &leaseManager{
		store:         s,
		echoChannel:   fmt.Sprintf("%s_%x", s.db.schema, rand.Uint64()),
		wake:          make(chan struct{}, 1),
		refreshLock:   make(chan struct{}, 1),
		subscriptions: map[string]*subscription{},
	}
}

func (s *pgStore) JoinQueue(ctx context.Context, name string, options store.JoinOptions) (<-chan store.ShardAssignment, error) {
	if err := s.checkOpen(ctx); err != nil {
		return nil, err
	}
	m := s.leases
	joined := &subscription{queue: s.getQueue(name), options: options, ctx: ctx, assignments: make(chan store.ShardAssignment, maxShards)}
	select {
	case m.refreshLock <- struct{}{}:
		defer func() { <-m.refreshLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := m.refresh(ctx, joined); err != nil && len(joined.assignments) == 0 {
		return nil, err
	}
	if options.CommandsOnly { // it finishes before its lease needs renewal
		close(joined.assignments)
		return joined.assignments, nil
	}

	m.mu.Lock()
	m.subscriptions[name] = joined
	m.mu.Unlock()
	s.notifier.startListening(m.echoChannel)
	syncutil.Notify(m.wake)
	context.AfterFunc(ctx, func() {
		m.refreshLock <- struct{}{} // so that no refresh sends on the closed channel
		close(joined.assignments)
		<-m.refreshLock
		syncutil.Notify(m.wake)
	})
	return joined.assignments, nil
}

// findSubscribedQueue returns the named queue, or nil if this process has no subscription to it.
func (m *leaseManager) findSubscribedQueue(name string) *queue {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.subscriptions[name]; s != nil {
		return s.queue
	}
	return nil
}

func (m *leaseManager) run() {
	ctx := m.store.ctx
	var next <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-next:
		}
		next = m.refreshAll(ctx)
	}
}

// refreshAll refreshes every subscription, and returns the timer of the next refresh, or nil if
// there are no subscriptions.
func (m *leaseManager) refreshAll(ctx context.Context) <-chan time.Time {
	m.refreshLock <- struct{}{}
	defer func() { <-m.refreshLock }()

	m.mu.Lock()
	maps.DeleteFunc(m.subscriptions, func(_ string, s *subscription) bool {
		return s.ctx.Err() != nil && s.registeredLease == nil && len(s.queue.ownedShards()) == 0
	})
	subscriptions := slices.Collect(maps.Values(m.subscriptions))
	m.mu.Unlock()
	if len(subscriptions) == 0 {
		return nil
	}

	err := m.refresh(ctx, subscriptions...)
	if err != nil && ctx.Err() == nil {
		subscriptions[0].options.OnError(err)
	}
	if err != nil || !m.store.notifier.isReceiving() {
		return time.After(fallbackPollInterval)
	}
	return time.After(renewalInterval - m.lease.Age())
}

var errLeaseExpired = errors.New("the leases of this process have ended, or PostgreSQL has restarted")

// refresh renews the lease, registers subscriptions in the database and rebalances their shards.
// The caller holds refreshLock.
func (m *leaseManager) refresh(ctx context.Context, subscriptions ...*subscription) error {
	if err := m.ensureMemberLease(ctx); err != nil {
		return err
	}
	if err := m.syncHandlers(ctx, subscriptions); err != nil {
		return err
	}
	statuses, err := m.renewAndReadStatuses(ctx, subscriptions)
	if err != nil {
		return err
	}
	for _, s := range subscriptions {
		if m.checkRenewalOverdue() {
			break
		}
		err = errors.Join(err, m.rebalance(ctx, s, statuses[s.queue.name]))
	}
	return err
}

// checkRenewalOverdue reports whether a long refresh must stop so that the lease is renewed in
// time. If so, it schedules another refresh.
func (m *leaseManager) checkRenewalOverdue() bool {
	if m.lease.Age() <= renewalInterval+renewalInterval/2 {
		return false
	}
	syncutil.Notify(m.wake)
	return true
}

func (m *leaseManager) ensureMemberLease(ctx context.Context) error {
	if m.lease != nil && !m.lease.CheckExpired() {
		return nil
	}
	var formerMemberID int64
	if m.lease != nil {
		formerMemberID = m.lease.memberID
	}
	db, newLease := m.store.db, newMemberLease()
	if err := db.execWrite(ctx, db.reserved, db.newCall("register_member", newLease.memberID, formerMemberID, leaseDuration).scanInto(&newLease.serverStartTime)); err != nil {
		newLease.Revoke()
		return err
	}
	m.lease = newLease
	return nil
}

// syncHandlers updates the table handlers to list the subscriptions that accept shards.
func (m *leaseManager) syncHandlers(ctx context.Context, subscriptions []*subscription) error {
	db := m.store.db
	for _, s := range subscriptions {
		var c call
		var registeredLease *memberLease
		switch acceptsShards := s.ctx.Err() == nil && !s.options.CommandsOnly; {
		case acceptsShards && s.registeredLease != m.lease:
			profile := s.options.Profile
			c, registeredLease = db.newCall("register_handler", m.lease.memberID, s.queue.name, m.store.shards, profile.Encode(), profile.Ordered, s.options.Exclusive), m.lease
		case !acceptsShards && s.registeredLease != nil:
			c = db.newCall("resign", m.lease.memberID, s.queue.name)
		default:
			continue
		}
		if err := db.execWrite(ctx, db.reserved, c); err != nil {
			return err
		}
		s.registeredLease = registeredLease
		m.store.notifier.publishNotification(s.queue.name, queueNotification{needsRefresh: true})
		if m.checkRenewalOverdue() {
			break
		}
	}
	return nil
}

func (m *leaseManager) renewAndReadStatuses(ctx context.Context, subscriptions []*subscription) (map[string]queueStatus, error) {
	names := make([]string, len(subscriptions))
	for i, s := range subscriptions {
		names[i] = s.queue.name
	}
	var renewal *time.Duration
	var echoChannel string
	if m.lease.Age() > renewalInterval-fallbackPollInterval {
		renewal, echoChannel = new(leaseDuration), m.echoChannel
	}

	db, sent := m.store.db, time.Now()
	statuses := make(map[string]queueStatus, len(subscriptions))
	var name string
	var status queueStatus
	c := db.newCall("refresh_member", m.lease.memberID, renewal, echoChannel, names).scanEach(
		[]any{&name, &status.lastSeq, &status.hasStagedJobs, &status.shardCount, &status.handlers, &status.exclusive, &status.freeShards, &status.commandCount},
		func() { statuses[name] = status })
	if err := execRead(ctx, db.reserved, c); err != nil {
		return nil, err
	}
	if len(statuses) == 0 {
		m.lease.Revoke()
		return nil, errLeaseExpired
	}
	if renewal != nil {
		m.lease.Renew(sent)
	}
	return statuses, nil
}

// deleteMember ends the membership, so that other processes need not wait for the lease to expire.
func (m *leaseManager) deleteMember(ctx context.Context) {
	m.refreshLock <- struct{}{}
	defer func() { <-m.refreshLock }()
	if m.lease == nil {
		return
	}
	m.lease.Revoke()
	db := m.store.db
	if db.execWrite(ctx, db.reserved, db.newCall("leave", m.lease.memberID)) == nil {
		for name := range m.subscriptions {
			m.store.notifier.publishNotification(name, queueNotification{needsRefresh: true})
		}
	}
}
