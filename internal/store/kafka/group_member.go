package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later/internal/store/lease"
	"github.com/later-queue/later/internal/syncutil"
)

// Other members may claim a member's partitions once the brokers have evicted it, at least sessionTimeout
// after its last heartbeat. Its local lease expires earlier, after leaseDuration.
const (
	sessionTimeout    = 6 * time.Second // the default group.min.session.timeout.ms
	leaseDuration     = 5 * time.Second
	heartbeatInterval = 500 * time.Millisecond
)

// A memberLease is one uninterrupted period in which memberID is known to be in the group.
type memberLease struct {
	*lease.Lease
	memberID string
}

// A groupMember is this process's membership of a queue's consumer group. It has its own client, because a
// JoinGroup request blocks its connection until all members have joined.
type groupMember struct {
	queue    *queue
	client   client
	listener memberListener

	ctx               context.Context // ends when the member leaves the group
	leaveGroup        func()
	heartbeatRequests chan struct{} // triggers an immediate heartbeat

	mu    sync.Mutex
	lease memberLease
}

type memberListener interface {
	metadata() memberMetadata
	onPartitionsAssigned(partitions []int32)
	onLeaseAcquired()
	onGroupError(error)
}

func (m *groupMember) joinGroup() (err error) {
	q := m.queue
	m.heartbeatRequests = make(chan struct{}, 1)
	m.client, err = q.store.newClient(
		kgo.ConsumerGroup(q.group),
		kgo.Balancers(balancer{q, m.listener.metadata}),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.DisableAutoCommit(),
		kgo.WithHooks(m),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			m.listener.onPartitionsAssigned(assigned[q.logTopic])
			syncutil.Notify(m.heartbeatRequests)
		}))
	if err != nil {
		return err
	}
	var cancel context.CancelFunc
	m.ctx, cancel = context.WithCancel(context.Background())
	m.leaveGroup = sync.OnceFunc(func() {
		cancel()
		ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
		defer cancel()
		_ = m.client.LeaveGroupContext(ctx) // on failure the session times out
		m.client.close()
	})
	m.client.PauseFetchTopics(q.logTopic) // only the mirrors consume the topic
	m.client.AddConsumeTopics(q.logTopic)
	go m.runHeartbeats()
	return nil
}

// OnGroupManageError implements [kgo.HookGroupManageError].
func (m *groupMember) OnGroupManageError(err error) {
	if !errors.Is(err, context.Canceled) {
		m.listener.onGroupError(fmt.Errorf("group %s: %w", m.queue.group, err))
	}
}

// currentLease returns the member's lease, and whether it is valid.
func (m *groupMember) currentLease() (memberLease, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lease, m.lease.Lease != nil && !m.lease.CheckExpired()
}

// runHeartbeats renews the lease with its own heartbeats, because franz-go does not report its successful
// ones.
func (m *groupMember) runHeartbeats() {
	for {
		select {
		case <-m.heartbeatRequests:
		case <-time.After(heartbeatInterval):
		case <-m.ctx.Done():
			if current, ok := m.currentLease(); ok {
				current.Revoke()
			}
			return
		}
		m.sendHeartbeat()
	}
}

func (m *groupMember) sendHeartbeat() {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group = m.queue.group
	if request.MemberID, request.Generation = m.client.GroupMetadata(); request.MemberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, leaseDuration/2)
	defer cancel()
	sentAt := time.Now()
	response, err := request.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}

	current, hasLease := m.currentLease()
	if hasLease && (current.memberID != request.MemberID || errors.Is(err, kerr.UnknownMemberID)) {
		current.Revoke()
		hasLease = false
	}
	if err != nil && !errors.Is(err, kerr.RebalanceInProgress) { // this response also extends the session
		return
	}
	if hasLease {
		current.Renew(sentAt)
	} else {
		current.Lease = lease.New(leaseDuration, sentAt)
		defer m.listener.onLeaseAcquired()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lease = memberLease{current.Lease, request.MemberID}
}
