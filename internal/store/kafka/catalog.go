package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// A catalog is this process's view of the compacted topic that lists the store's queues. Its records have no
// format version, and unknown keys and fields are ignored: an incompatible entry needs a new key prefix.
type catalog struct {
	store    *kafkaStore
	topic    string
	consumed *offsetTracker

	mu       sync.Mutex
	layouts  map[string]queueLayout
	profiles map[string]store.Profile
}

// A queueLayout describes a queue's topics at creation. Partitions never changes, because another count would
// map keys to other partitions.
type queueLayout struct {
	Partitions  int    `json:"partitions"`
	LogID       string `json:"log_id"`
	SnapshotsID string `json:"snapshots_id"`
}

// A catalog record's key is one of these prefixes followed by the queue name.
const (
	layoutKeyPrefix  = "layout:"
	profileKeyPrefix = "profile:"
)

func newCatalog(s *kafkaStore) *catalog {
	return &catalog{
		store: s, topic: s.config.Prefix + ".queues", consumed: newOffsetTracker(),
		layouts: map[string]queueLayout{}, profiles: map[string]store.Profile{},
	}
}

// consumeTopic consumes the catalog with the store's shared client until the store is closed.
func (c *catalog) consumeTopic() {
	s, next := c.store, int64(0)
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: {0: kgo.NewOffset().AtStart()}})
	for s.ctx.Err() == nil {
		c.consumed.update(next, nil)
		fetches := s.client.PollFetches(s.ctx)
		for record := range fetches.RecordsAll() {
			c.applyRecord(record)
			next = record.Offset + 1
		}
		if err := fetches.Err(); err != nil {
			c.consumed.update(next, fmt.Errorf("cannot read topic %s: %w", c.topic, err))
			syncutil.Sleep(s.ctx, time.Second)
		}
	}
	c.consumed.update(next, store.ErrClosed)
}

// applyRecord updates the catalog from r. It ignores a foreign record.
func (c *catalog) applyRecord(r *kgo.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var layout queueLayout
	var p store.Profile
	if name, ok := strings.CutPrefix(string(r.Key), layoutKeyPrefix); ok && json.Unmarshal(r.Value, &layout) == nil && layout.Partitions > 0 {
		c.layouts[name] = layout
	}
	if name, ok := strings.CutPrefix(string(r.Key), profileKeyPrefix); ok && json.Unmarshal(r.Value, &p) == nil {
		c.profiles[name] = p
	}
}

// waitUntilCurrent waits until the catalog is consumed up to its current end offset.
func (c *catalog) waitUntilCurrent(ctx context.Context) error {
	end, err := c.store.fetchOffset(ctx, c.topic, logEnd, 0)
	if err != nil {
		return err
	}
	return c.consumed.waitForOffset(ctx, end)
}

func (c *catalog) writeEntry(ctx context.Context, key string, value []byte) error {
	record := &kgo.Record{Topic: c.topic, Key: []byte(key), Value: value}
	if err := c.store.produceAsync(record).waitForResult(ctx); err != nil {
		return err
	}
	return c.consumed.waitForOffset(ctx, record.Offset+1)
}

func (c *catalog) listQueueNames() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.layouts))
}

func (c *catalog) findLayout(queue string) (layout queueLayout, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	layout, found = c.layouts[queue]
	return layout, found
}

func (c *catalog) setLayout(ctx context.Context, queue string, layout queueLayout) error {
	value, _ := json.Marshal(layout) // integers and strings cannot fail
	return c.writeEntry(ctx, layoutKeyPrefix+queue, value)
}

// findProfile returns the profile of the queue's latest handler, if it has had one.
func (c *catalog) findProfile(queue string) (p store.Profile, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, found = c.profiles[queue]
	return p, found
}

func (c *catalog) setProfile(ctx context.Context, queue string, p store.Profile) error {
	if old, found := c.findProfile(queue); found && old == p {
		return nil
	}
	return c.writeEntry(ctx, profileKeyPrefix+queue, []byte(p.Encode()))
}
