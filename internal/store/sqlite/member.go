package sqlite

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/later-queue/later/internal/store"
)

const (
	// formatWarningDelay exceeds the time that a new owner needs to create the format marker.
	formatWarningDelay    = 2 * time.Second
	formatWarningInterval = time.Minute
)

var errFormat1Owner = errors.New("the store was upgraded to format 2, so that process can neither accept nor deliver jobs: stop it")

// A member is one call of [Store.JoinQueue].
type member struct {
	store       *Store
	name        string
	id          queueID
	options     store.JoinOptions
	assignments chan store.ShardAssignment
	shard       *shard // the last one assigned

	// membershipLock is held shared by every member that would take the shard.
	membershipLock *flock.Flock

	// formatMarkerPath exists once a process of format 2 has owned the queue.
	formatMarkerPath string
	nextWarningAt    time.Time
}

func (s *Store) newMember(name string, id queueID, options store.JoinOptions) *member {
	lockPath := s.newQueueLock(id).Path()
	return &member{
		store: s, name: name, id: id, options: options, assignments: make(chan store.ShardAssignment, 1),
		membershipLock: flock.New(lockPath + ".members"), formatMarkerPath: lockPath + ".format2", nextWarningAt: time.Now().Add(formatWarningDelay),
	}
}

func (m *member) run(ctx context.Context) {
	for m.store.waitForNextPoll(ctx) {
		m.acquireMembershipLock()
		if err := m.tryAcquireShard(); err != nil {
			m.options.OnError(err)
		}
	}
	_ = m.membershipLock.Unlock() // on failure the lock is released at process exit
	close(m.assignments)
	m.requestRevocation()
}

// acquireMembershipLock does nothing if membershipLock is held already. A failure only delays a handover.
func (m *member) acquireMembershipLock() {
	if m.options.CommandsOnly || m.membershipLock.RLocked() {
		return
	}
	if locked, _ := m.membershipLock.TryRLock(); locked {
		chownToDatabaseOwner(m.store.dir, m.membershipLock.Path())
	}
}

// requestRevocation waits until another member could take the shard of this one, which has left,
// and then requests its revocation. It returns early if the shard is released.
func (m *member) requestRevocation() {
	for !m.options.CommandsOnly && m.shard != nil && m.store.getOwnedShard(m.id) == m.shard {
		if isFree, err := m.membershipLock.TryLock(); !isFree && err == nil {
			close(m.shard.revocationRequested)
			return
		}
		_ = m.membershipLock.Unlock()
		if !m.store.waitForNextPoll(m.store.ctx) {
			return
		}
	}
}

// tryAcquireShard sends the queue's shard to assignments, if it has no owner.
func (m *member) tryAcquireShard() error {
	s := m.store
	if s.getOwnedShard(m.id) != nil {
		return nil
	}
	lock := s.newQueueLock(m.id)
	if locked, err := lock.TryLock(); !locked {
		if err == nil {
			m.warnOfFormat1Owner()
		}
		return err
	}
	_ = os.Mkdir(m.formatMarkerPath, 0o700) // usually it exists; without it, a waiting member logs a wrong warning
	chownToDatabaseOwner(s.dir, lock.Path(), m.formatMarkerPath)
	assignment, err := s.newShard(m.name, lock, m.options)
	if err != nil {
		return errors.Join(err, lock.Unlock())
	}
	m.shard = assignment.Shard.(*shard)
	m.assignments <- assignment
	return nil
}

// warnOfFormat1Owner reports an owner from before the migration. Its lock must be respected: it may
// still start the jobs that it has read, and those would overtake later jobs of their keys.
func (m *member) warnOfFormat1Owner() {
	if m.options.OnWarning == nil || time.Now().Before(m.nextWarningAt) {
		return
	}
	m.nextWarningAt = time.Now().Add(formatWarningInterval)
	if !pathExists(m.formatMarkerPath) {
		m.options.OnWarning("a process of an older Later owns the queue, and delivery waits until it exits", errFormat1Owner)
	}
}
