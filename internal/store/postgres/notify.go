package postgres

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// A shardSet has a bit for each shard of a queue.
type shardSet uint64

const allShards shardSet = math.MaxUint64

// A queueNotification tells other processes that a queue changed.
type queueNotification struct {
	lastSeq      store.Seq // the inboxes of shards may have jobs up to this sequence number
	shards       shardSet
	needsRefresh bool // a handler joined or left, a shard is free, or a command was submitted
}

// payloadFormat has the fields of queueNotification, then the queue name. Other versions of Later parse it.
const payloadFormat = "%d %x %t %q"

// A notifier exchanges queueNotifications between processes by LISTEN and NOTIFY. Delivery is
// best effort: the leaseManager's periodic refresh detects every change too.
type notifier struct {
	store *pgStore

	listenOnce   sync.Once
	lastEchoTime atomic.Int64 // in Unix nanoseconds; 0 while disconnected

	flushLock chan struct{} // held during flush, so that the flush in Close waits for one in progress

	mu      sync.Mutex
	pending map[string]queueNotification
	sending bool
}

func newNotifier(s *pgStore) *notifier {
	return &notifier{store: s, flushLock: make(chan struct{}, 1), pending: map[string]queueNotification{}}
}

// publishNotification sends latest asynchronously, merged with the queue's pending notification. It is sent
// outside the transaction that made the change, because a commit with NOTIFY holds a
// cluster-wide lock.
func (n *notifier) publishNotification(queue string, latest queueNotification) {
	n.mu.Lock()
	defer n.mu.Unlock()
	earlier := n.pending[queue]
	n.pending[queue] = queueNotification{max(earlier.lastSeq, latest.lastSeq), earlier.shards | latest.shards, earlier.needsRefresh || latest.needsRefresh}
	if !n.sending {
		n.sending = true
		go n.flush(context.WithoutCancel(n.store.ctx))
	}
}

func (n *notifier) flush(ctx context.Context) {
	select {
	case n.flushLock <- struct{}{}:
		defer func() { <-n.flushLock }()
	case <-ctx.Done():
		return
	}
	for {
		n.mu.Lock()
		var payloads []string
		for queue, notification := range n.pending {
			payloads = append(payloads, fmt.Sprintf(payloadFormat, notification.lastSeq, notification.shards, notification.needsRefresh, queue))
		}
		clear(n.pending)
		n.sending = len(payloads) > 0
		n.mu.Unlock()
		if len(payloads) == 0 {
			return
		}
		db := n.store.db
		_ = execRead(ctx, db.pool, call{sql: `SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload`, args: []any{db.schema, payloads}})
	}
}

// isReceiving reports whether the echo that accompanies each lease renewal arrived recently.
func (n *notifier) isReceiving() bool {
	return time.Since(time.Unix(0, n.lastEchoTime.Load())) < renewalInterval+renewalInterval/4
}

// startListening starts, once, the goroutine that listens on the schema's channel and on echoChannel.
func (n *notifier) startListening(echoChannel string) {
	n.listenOnce.Do(func() {
		n.store.wg.Go(func() {
			// Errors only add latency, and the leaseManager reports connection failures.
			for ctx := n.store.ctx; n.receiveNotifications(ctx, echoChannel) && ctx.Err() == nil; {
				n.lastEchoTime.Store(0)
				syncutil.Notify(n.store.leases.wake)
				select {
				case <-time.After(fallbackPollInterval):
				case <-ctx.Done():
				}
			}
		})
	})
}

// receiveNotifications listens until the connection fails or receives nothing for leaseDuration.
// shouldRetry is false behind a pooler, where LISTEN cannot work.
func (n *notifier) receiveNotifications(ctx context.Context, echoChannel string) (shouldRetry bool) {
	db := n.store.db
	setup, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pooled, err := db.reserved.Acquire(setup)
	if err != nil {
		return true
	}
	conn := pooled.Hijack()
	defer func() { _ = conn.Close(setup) }()

	if direct, err := isDirect(setup, conn); err != nil || !direct {
		return err != nil // a pooler would pass our notifications to its other clients
	}
	if _, err := conn.Exec(setup, fmt.Sprintf(`LISTEN %q; LISTEN %[2]q; NOTIFY %[2]q`, db.schema, echoChannel)); err != nil {
		return true
	}

	for {
		wait, cancel := context.WithTimeout(ctx, leaseDuration)
		message, err := conn.WaitForNotification(wait)
		cancel()
		switch {
		case err != nil || message == nil:
			return true
		case message.Channel != echoChannel:
			n.dispatchPayload(message.Payload)
		case n.lastEchoTime.Swap(time.Now().UnixNano()) == 0:
			syncutil.Notify(n.store.leases.wake) // to detect changes made before LISTEN
		}
	}
}

func (n *notifier) dispatchPayload(payload string) {
	var name string
	var notification queueNotification
	if _, err := fmt.Sscanf(payload, payloadFormat, &notification.lastSeq, &notification.shards, &notification.needsRefresh, &name); err != nil {
		return
	}
	if q := n.store.leases.findSubscribedQueue(name); q != nil {
		q.applyNotification(notification)
		if notification.needsRefresh {
			syncutil.Notify(n.store.leases.wake)
		}
	}
}
