package store

import "sync"

// A Notification is a set of flags that tell a shard's owner what to poll.
type Notification uint8

// The flags of a [Notification].
const (
	// JobsAppended says that the inbox may have grown since the last poll.
	JobsAppended Notification = 1 << iota
	// CommandsChanged says that [PendingCommands] may have changed since the last poll.
	CommandsChanged
)

// A Notifier delivers notifications to one receiver without blocking the
// sender. Notifications that have not been received yet are merged.
type Notifier struct {
	mu      sync.Mutex // serializes senders, so the send in Notify finds the buffer empty
	channel chan Notification
}

// NewNotifier returns a notifier with nothing to deliver.
func NewNotifier() *Notifier { return &Notifier{channel: make(chan Notification, 1)} }

// Notifications implements [Shard.Notifications].
func (n *Notifier) Notifications() <-chan Notification { return n.channel }

// Notify adds flags to the next notification.
func (n *Notifier) Notify(flags Notification) {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case undelivered := <-n.channel:
		flags |= undelivered
	default:
	}
	n.channel <- flags
}
