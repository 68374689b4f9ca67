package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later"
	laterpg "github.com/later-queue/later/postgres"
)

var fleetMeasures = []measure{newIdleFleetMeasure(1, "1 queue"), newIdleFleetMeasure(100, "100 queues")}

const fleetSize = 3

// newIdleFleetMeasure counts the SQL statements of fleetSize boxes that handle the same empty queues.
func newIdleFleetMeasure(queues int, title string) measure {
	run := func(ctx context.Context, t trial) (result metricValues, err error) {
		var sent statementCounter
		for range fleetSize {
			closeBox, openErr := openIdleBox(ctx, t.Addr, queues, &sent)
			if openErr != nil {
				return nil, openErr
			}
			defer func() { err = errors.Join(err, closeBox()) }()
		}
		observer, err := pgx.Connect(ctx, formatPostgresURL(t.Addr))
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, observer.Close(ctx)) }()
		if err := retryUntilSuccess(ctx, func() error { return checkShardsBalanced(ctx, observer, queues) }); err != nil {
			return nil, err
		}
		time.Sleep(2 * t.Load.Span)

		window, before := 8*t.Load.Span, sent.Load()
		busyBefore := sent.busyNanos.Load()
		time.Sleep(window)
		result = computeRate(int(sent.Load()-before), window)
		result[busyRatio] = float64(sent.busyNanos.Load()-busyBefore) / float64(window)
		return result, nil
	}
	return measure{name: "fleet-" + strconv.Itoa(queues), title: title, isScenario: true, supports: matchOnly(laterPostgresSystem), run: run}
}

func openIdleBox(ctx context.Context, addr string, queues int, sent *statementCounter) (closeBox func() error, err error) {
	config, err := pgxpool.ParseConfig(formatPostgresURL(addr))
	if err != nil {
		return nil, err
	}
	config.ConnConfig.Tracer = sent
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	box, err := laterpg.OpenPool(pool)
	if err != nil {
		pool.Close()
		return nil, err
	}
	for i := range queues {
		later.Handle(box, queueName+strconv.Itoa(i), func(context.Context, []byte) error { return nil })
	}
	return func() error {
		defer pool.Close()
		return box.Close()
	}, nil
}

// checkShardsBalanced returns an error unless every shard has an owner and every box owns a shard
// of every queue.
func checkShardsBalanced(ctx context.Context, conn *pgx.Conn, queues int) error {
	var owned, pairCount int
	err := conn.QueryRow(ctx, `select count(*), count(distinct (queue, member)) from later.leases where member is not null`).Scan(&owned, &pairCount)
	if err == nil && (owned != queues*laterpg.DefaultShards || pairCount != queues*fleetSize) {
		return fmt.Errorf("shards are not balanced: %d have an owner, in %d (queue, member) pairs", owned, pairCount)
	}
	return err
}

// A statementCounter is a tracer for pgx.
type statementCounter struct {
	atomic.Int64
	busyNanos atomic.Int64 // total time from sending statements to receiving their results
}

type sentAtKey struct{}

func (c *statementCounter) recordStart(ctx context.Context, statements int) context.Context {
	c.Add(int64(statements))
	return context.WithValue(ctx, sentAtKey{}, time.Now())
}

func (c *statementCounter) recordEnd(ctx context.Context) {
	c.busyNanos.Add(int64(time.Since(ctx.Value(sentAtKey{}).(time.Time))))
}

func (c *statementCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return c.recordStart(ctx, 1)
}

func (c *statementCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	return c.recordStart(ctx, data.Batch.Len())
}

func (c *statementCounter) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	c.recordEnd(ctx)
}

func (c *statementCounter) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchEndData) {
	c.recordEnd(ctx)
}

func (*statementCounter) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
