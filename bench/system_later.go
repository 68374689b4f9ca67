package main

import (
	"context"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later"
	laterpg "github.com/later-queue/later/postgres"
)

// Later runs at its defaults, receipts included.
var (
	laterSystem = system{
		name: "later", title: "Later", durable: true, keyed: true,
		open: newLaterOpener(newDirOpener()),
	}
	laterPostgresSystem = system{
		name: "later-postgres", title: "Later, PostgreSQL", durable: true, keyed: true,
		open: newLaterOpener(openPostgresBox), server: postgres{},
	}
	laterNoSyncSystem = system{
		name: "later-nosync", title: "Later, `NoSync`", keyed: true,
		open: newLaterOpener(newDirOpener(later.NoSync())),
	}
	// Producers can be faster than handlers, so the capacity fits a whole run. Watermill has no limit.
	laterMemorySystem = system{
		name: "later-memory", title: "Later, `InMemory`", family: inMemoryFamily, keyed: true,
		open: newLaterOpener(func(queueConfig) (*later.Box, error) { return later.InMemory(), nil }, later.Capacity(maxJobCount), later.CapacityBytes(1<<40)),
	}
)

type laterQueue struct {
	box         *later.Box
	name        string
	options     []later.QueueOption
	declareOnce sync.Once
	queue       *later.Queue[[]byte]
}

type boxOpener func(queueConfig) (*later.Box, error)

func newDirOpener(options ...later.BoxOption) boxOpener {
	return func(s queueConfig) (*later.Box, error) { return later.Open(s.dir, options...) }
}

func openPostgresBox(s queueConfig) (*later.Box, error) {
	return laterpg.Open(formatPostgresURL(s.addr))
}

func newLaterOpener(open boxOpener, options ...later.QueueOption) func(context.Context, queueConfig) (queue, error) {
	return func(_ context.Context, s queueConfig) (queue, error) {
		box, err := open(s)
		if err != nil {
			return nil, err
		}
		q := &laterQueue{box: box, name: queueName, options: slices.Clone(options)}
		if s.ordered {
			q.options = append(q.options, later.Ordered())
		}
		if s.queueCount > 0 {
			return newQueueSet(q, s.queueCount), nil
		}
		return q, nil
	}
}

// newSibling returns another queue of the same box, with the same options.
func (q *laterQueue) newSibling(name string) *laterQueue {
	return &laterQueue{box: q.box, name: name, options: q.options}
}

func (q *laterQueue) Start(_ context.Context, handle handler) error {
	q.declareOnce.Do(func() { q.queue = later.Handle(q.box, q.name, handle, q.options...) })
	return q.queue.Err()
}

// ensureDeclared returns the queue, as a producer unless Start came first.
func (q *laterQueue) ensureDeclared() *later.Queue[[]byte] {
	q.declareOnce.Do(func() { q.queue = later.Producer[[]byte](q.box, q.name, q.options...) })
	return q.queue
}

func (q *laterQueue) Push(ctx context.Context, key string, payload []byte) error {
	var options []later.PushOption
	if key != "" {
		options = append(options, later.Key(key))
	}
	_, err := q.ensureDeclared().Push(ctx, payload, options...)
	return err
}

func (q *laterQueue) PushTx(ctx context.Context, tx pgx.Tx, payload []byte) error {
	_, err := q.ensureDeclared().Push(ctx, payload, laterpg.Tx(tx))
	return err
}

func (q *laterQueue) PushBatch(ctx context.Context, payloads [][]byte) error {
	_, err := q.ensureDeclared().PushMany(ctx, payloads)
	return err
}

func (q *laterQueue) Pending(ctx context.Context) (int, error) {
	stats, err := q.ensureDeclared().Stats(ctx)
	return stats.Pending, err
}

func (q *laterQueue) Close() error { return q.box.Close() }
