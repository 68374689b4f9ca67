package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/later-queue/later/internal/store"
)

const (
	// A target with fewer than largeTargetJobs pending jobs is counted for each push that needs its
	// usage. The usage of any other is cached.
	largeTargetJobs = 1000

	// A count is cached for this multiple of the time that it took, or [store.MaxEstimateAge] if that is longer.
	cacheAgePerCountTime = 10

	// countedJobBytes is the size that one counted job adds to the estimate behind a call's timeout.
	countedJobBytes = 64
)

// errTargetUsageUnknown means that admission must be repeated with appendRequest.targetUsage set.
var errTargetUsageUnknown = errors.New("the usage of the push's targets has not been read")

// getTargetUsage is a [store.TargetUsageReader].
func (r *appendRequest) getTargetUsage(target string) (store.Usage, error) {
	if r.targetUsage == nil {
		return store.Usage{}, errTargetUsageUnknown
	}
	return r.targetUsage[target], nil
}

// readTargetUsage returns the usage of each named target of pushes. It reads in tx unless that is nil.
func (q *queue) readTargetUsage(ctx context.Context, tx textQuerier, pushes []store.Push) (map[string]store.Usage, error) {
	usage, uncached := map[string]store.Usage{}, map[string]bool{}
	for i := range pushes {
		if cached, found := q.largeTargets.getUsage(pushes[i].Target); found {
			usage[pushes[i].Target] = cached
		} else if pushes[i].Target != "" {
			uncached[pushes[i].Target] = true
		}
	}
	if len(uncached) == 0 {
		return usage, nil
	}
	counts, err := q.countTargetJobs(ctx, tx, slices.Collect(maps.Keys(uncached)), new(largeTargetJobs))
	if err != nil {
		return nil, err
	}
	for target, count := range counts {
		if count.Pending >= largeTargetJobs {
			if count, err = q.readLargeTargetUsage(ctx, tx, target); err != nil {
				return nil, err
			}
		}
		usage[target] = count
	}
	return usage, nil
}

// readLargeTargetUsage counts all the jobs of target, and caches the result.
func (q *queue) readLargeTargetUsage(ctx context.Context, tx textQuerier, target string) (store.Usage, error) {
	refresh := func(ctx context.Context) (store.Usage, error) {
		if cached, found := q.largeTargets.getUsage(target); found {
			return cached, nil
		}
		start := time.Now()
		counts, err := q.countTargetJobs(ctx, tx, []string{target}, nil)
		if err == nil {
			q.largeTargets.setUsage(target, counts[target], max(store.MaxEstimateAge, cacheAgePerCountTime*time.Since(start)))
		}
		return counts[target], err
	}
	if tx != nil { // a shared count could be waiting for the connection that tx holds
		return refresh(ctx)
	}
	select {
	case result := <-q.largeTargets.counts.DoChan(target, func() (any, error) { return refresh(q.store.ctx) }):
		return result.Val.(store.Usage), result.Err
	case <-ctx.Done():
		return store.Usage{}, ctx.Err()
	}
}

// countTargetJobs counts up to maxJobs jobs of each target, or all if that is nil.
func (q *queue) countTargetJobs(ctx context.Context, db textQuerier, targets []string, maxJobs *int) (map[string]store.Usage, error) {
	if db == nil {
		db = poolQuerier{q.store.db.pool}
	}
	c := q.store.db.newCall("read_target_usage", q.name, targets, maxJobs)
	if maxJobs == nil {
		c.bytes = q.usageCache.getPendingCount() * countedJobBytes
	}
	var text string
	if err := db.queryText(ctx, c, &text); err != nil {
		return nil, err
	}
	var counts map[string]wireUsage
	if err := json.Unmarshal([]byte(text), &counts); err != nil {
		return nil, err
	}
	usage := make(map[string]store.Usage, len(counts))
	for target, count := range counts {
		usage[target] = store.Usage(count)
	}
	return usage, nil
}

// A targetUsageCache estimates the usage of large targets: the last count, plus this process's pushes since.
type targetUsageCache struct {
	counts singleflight.Group // by target

	mu      sync.Mutex
	entries map[string]cachedUsage
}

type cachedUsage struct {
	usage   store.Usage
	expires time.Time
}

func (c *targetUsageCache) getUsage(target string) (usage store.Usage, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, found := c.entries[target]
	return entry.usage, found && time.Now().Before(entry.expires)
}

func (c *targetUsageCache) setUsage(target string, usage store.Usage, maxAge time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.entries == nil {
		c.entries = map[string]cachedUsage{}
	}
	maps.DeleteFunc(c.entries, func(_ string, entry cachedUsage) bool { return entry.expires.Before(now) })
	c.entries[target] = cachedUsage{usage, now.Add(maxAge)}
}

func (c *targetUsageCache) addStored(pushes []store.Push) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range pushes {
		if entry, found := c.entries[pushes[i].Target]; found && pushes[i].Result == store.Stored {
			entry.usage = entry.usage.Add(store.Usage{Pending: 1, Bytes: int64(pushes[i].Size())})
			c.entries[pushes[i].Target] = entry
		}
	}
}
