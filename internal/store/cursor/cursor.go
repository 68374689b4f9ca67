// Package cursor tracks how far a shard's owner has read its inbox. It requires that the
// store assigns sequence numbers in commit order.
package cursor

import (
	"math"
	"slices"
	"sync"

	"github.com/later-queue/later/internal/store"
)

// maxBufferBytes limits the size of the buffered jobs.
const maxBufferBytes = 2 << 20

// A Cursor is the owner's read position. While the owner keeps up, it receives the jobs
// that this process appends from a buffer, without reading the store.
type Cursor struct {
	notifier *store.Notifier

	// Only the owner's calls use inFlight, so mu does not guard it.
	inFlight []store.Seq // polled, and neither parked nor completed; ascending

	mu              sync.Mutex
	position        store.Seq     // every job up to here has been polled
	bufferedThrough store.Seq     // every job up to here has been polled or is in buffer
	lastSeq         store.Seq     // the highest sequence number known to be committed
	buffer          []store.Entry // the jobs in (position, bufferedThrough]
	bufferBytes     int
	hinted          bool  // there may be jobs after lastSeq
	commandCount    int64 // the highest count passed to NotifyCommandCount
}

// New returns a cursor for an inbox whose jobs are in (checkpoint, last].
func New(checkpoint, last store.Seq) *Cursor {
	return &Cursor{position: checkpoint, bufferedThrough: checkpoint, lastSeq: last, notifier: store.NewNotifier()}
}

// Notifications implements [store.Shard].
func (c *Cursor) Notifications() <-chan store.Notification { return c.notifier.Notifications() }

// NotifyCommandCount signals [store.CommandsChanged] if count, the total of commands ever
// submitted to the queue, has grown.
func (c *Cursor) NotifyCommandCount(count int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if count > c.commandCount {
		c.commandCount = count
		c.notifier.Notify(store.CommandsChanged)
	}
}

// RequestPoll signals [store.JobsAppended], for an owner from which the store withheld jobs.
func (c *Cursor) RequestPoll() { c.notifier.Notify(store.JobsAppended) }

// NotifyAppended records that the sequence numbers up to last are committed.
func (c *Cursor) NotifyAppended(last store.Seq) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last > c.lastSeq {
		c.lastSeq = last
		c.notifier.Notify(store.JobsAppended)
	}
}

// HintAppended is [Cursor.NotifyAppended] for an untrusted value of last. It causes a
// read, but never advances the position past a job.
func (c *Cursor) HintAppended(last store.Seq) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last > max(c.lastSeq, c.bufferedThrough) {
		c.hinted = true
		c.notifier.Notify(store.JobsAppended)
	}
}

// BufferAppended records that entries are all of the inbox's jobs in (after, last]. It may retain entries.
func (c *Cursor) BufferAppended(after, last store.Seq, entries []store.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastSeq = max(c.lastSeq, last)
	if after == c.bufferedThrough {
		c.bufferEntries(last, entries)
	}
	if len(entries) > 0 || c.bufferedThrough < c.lastSeq {
		c.notifier.Notify(store.JobsAppended)
	}
}

func (c *Cursor) bufferEntries(last store.Seq, entries []store.Entry) {
	n := 0
	for ; n < len(entries) && c.bufferBytes < maxBufferBytes; n++ {
		c.bufferBytes += entries[n].Size()
		c.bufferedThrough = entries[n].Seq
	}
	if n == len(entries) {
		c.bufferedThrough = last
	}
	if c.buffer == nil && n == len(entries) {
		c.buffer = entries
	} else {
		c.buffer = append(c.buffer, entries[:n]...)
	}
}

// A Reader reads the inbox jobs whose Seq is greater than after, in order, until budget is exhausted.
type Reader func(after store.Seq, budget store.Budget) ([]store.Entry, error)

// Poll sets result.Inbox and result.InboxHasMore, from the buffer if possible. With
// hasKeyQueues it always calls read, since only the store can set
// [store.Entry.InKeyQueue].
func (c *Cursor) Poll(result *store.PollResult, budget store.Budget, hasKeyQueues bool, read Reader) (err error) {
	if !hasKeyQueues {
		result.Inbox = c.takeBuffered(budget)
	}
	if len(result.Inbox) == 0 && !budget.IsExhausted() {
		if err := c.readFromStore(result, budget, read); err != nil {
			return err
		}
	}
	for i := range result.Inbox {
		c.inFlight = append(c.inFlight, result.Inbox[i].Seq)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	result.InboxHasMore = result.InboxHasMore || c.hinted || c.position < c.lastSeq
	return nil
}

func (c *Cursor) takeBuffered(budget store.Budget) []store.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for ; n < len(c.buffer) && !budget.IsExhausted(); n++ {
		budget.Consume(c.buffer[n].Size())
	}
	entries := c.buffer[:n:n]
	if n == len(c.buffer) {
		c.advanceTo(c.bufferedThrough)
	} else if n > 0 {
		c.advanceTo(entries[n-1].Seq)
	}
	return entries
}

func (c *Cursor) readFromStore(result *store.PollResult, budget store.Budget, read Reader) (err error) {
	c.mu.Lock()
	position, last, hinted := c.position, c.lastSeq, c.hinted
	c.hinted = false
	c.mu.Unlock()

	if result.Inbox, err = read(position, budget); err != nil {
		if hinted {
			c.HintAppended(math.MaxInt64)
		}
		return err
	}
	for i := range result.Inbox {
		position = result.Inbox[i].Seq
		budget.Consume(result.Inbox[i].Size())
	}
	if result.InboxHasMore = budget.IsExhausted(); !result.InboxHasMore {
		position = max(position, last) // the rest is parked, completed, or in another shard
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.advanceTo(position)
	return nil
}

func (c *Cursor) advanceTo(position store.Seq) {
	c.position, c.bufferedThrough = position, max(c.bufferedThrough, position)
	for len(c.buffer) > 0 && c.buffer[0].Seq <= position {
		c.bufferBytes -= c.buffer[0].Size()
		c.buffer = c.buffer[1:]
	}
	if len(c.buffer) == 0 {
		c.buffer = nil // releases the payloads
	}
}

// IsInFlight reports whether the job was polled, and is neither parked nor completed.
func (c *Cursor) IsInFlight(seq store.Seq) bool {
	_, found := slices.BinarySearch(c.inFlight, seq)
	return found
}

// InFlight returns the in-flight sequence numbers in ascending order. The caller must not change them.
func (c *Cursor) InFlight() []store.Seq { return c.inFlight }

// PrepareCheckpoint returns the sequence number up to which the inbox is empty once batch
// is committed. The next owner starts there. The caller calls confirm after the commit
// succeeds.
func (c *Cursor) PrepareCheckpoint(batch *store.CommitBatch) (checkpoint store.Seq, confirm func()) {
	remaining := slices.Clone(c.inFlight)
	removeSeq := func(seq store.Seq) {
		if i, found := slices.BinarySearch(c.inFlight, seq); found {
			remaining[i] = 0
		}
	}
	for i := range batch.Parks {
		removeSeq(batch.Parks[i].Seq)
	}
	for i := range batch.Completions {
		removeSeq(batch.Completions[i].Seq)
	}
	remaining = slices.DeleteFunc(remaining, func(seq store.Seq) bool { return seq == 0 })
	confirm = func() {
		c.inFlight = remaining
		if MayCompleteUnpolled(batch) {
			c.dropBuffer()
		}
	}

	if len(remaining) > 0 {
		return remaining[0] - 1, confirm
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.position, confirm
}

// MayCompleteUnpolled reports whether batch may complete a job that was not polled, which invalidates
// any prefetched jobs.
func MayCompleteUnpolled(batch *store.CommitBatch) bool {
	return slices.ContainsFunc(batch.Completions, func(e store.Completion) bool { return e.State == store.Skipped || e.State == store.Expired })
}

func (c *Cursor) dropBuffer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer, c.bufferBytes, c.bufferedThrough = nil, 0, c.position
}
