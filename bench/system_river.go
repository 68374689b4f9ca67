package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// River runs on pgx, with PostgreSQL's fsync and synchronous_commit on. For speed:
//   - FetchCooldown is the least that River accepts; its default of 100 ms
//     would cap both rate and latency;
//   - FetchPollInterval is short, since River drops a NOTIFY that follows
//     another within the cooldown;
//   - riverWorkers is large, since it is also the size of a fetch;
//   - the pool is opened beforehand; both 4 and 64 connections were slower;
//   - a backlog is analysed before it is drained, as autovacuum would in time.
var riverSystem = system{
	name: "river", title: "River, PostgreSQL", isPeer: true, durable: true,
	open: openRiver, server: postgres{},
}

const (
	riverWorkers      = 2000
	riverPoolSize     = 16
	riverPollInterval = 20 * time.Millisecond

	// MaxWorkers has no default; this is the value in River's examples.
	riverExampleWorkers = 100
)

// riverArgs holds the payload as a string, which avoids base64 encoding.
type riverArgs struct {
	Payload string `json:"p"`
}

func (riverArgs) Kind() string { return queueName }

type riverQueue struct {
	pool     *pgxpool.Pool
	client   *river.Client[pgx.Tx]
	handle   handler
	fillOnly bool
}

func openRiver(ctx context.Context, s queueConfig) (queue, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprintf("%s&pool_max_conns=%d", formatPostgresURL(s.addr), riverPoolSize))
	if err != nil {
		return nil, err
	}
	q := &riverQueue{pool: pool, fillOnly: s.fillOnly}
	if err := q.migrateAndConnect(ctx, s); err != nil {
		pool.Close()
		return nil, err
	}
	return q, nil
}

func (q *riverQueue) migrateAndConnect(ctx context.Context, s queueConfig) error {
	driver := riverpgxv5.New(q.pool)
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[riverArgs]) error {
		return q.handle(ctx, []byte(job.Args.Payload))
	}))
	config := newRiverConfig(s)
	config.Workers = workers
	if q.client, err = river.NewClient(driver, config); err != nil {
		return err
	}
	return q.warmPool(ctx)
}

func newRiverConfig(s queueConfig) *river.Config {
	config := &river.Config{FetchCooldown: river.FetchCooldownMin, FetchPollInterval: riverPollInterval}
	workers := riverWorkers
	switch {
	case s.useDefaults:
		config, workers = &river.Config{}, riverExampleWorkers
	case s.ordered:
		workers = 1
	}
	config.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}}
	return config
}

// warmPool holds every connection at once, which makes the pool open them all.
func (q *riverQueue) warmPool(ctx context.Context) error {
	for range riverPoolSize {
		conn, err := q.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}

func (q *riverQueue) Start(ctx context.Context, handle handler) error {
	q.handle = handle
	return q.client.Start(ctx)
}

func (q *riverQueue) Push(ctx context.Context, _ string, payload []byte) error {
	_, err := q.client.Insert(ctx, riverArgs{string(payload)}, nil)
	return err
}

func (q *riverQueue) PushTx(ctx context.Context, tx pgx.Tx, payload []byte) error {
	_, err := q.client.InsertTx(ctx, tx, riverArgs{string(payload)}, nil)
	return err
}

func (q *riverQueue) PushBatch(ctx context.Context, payloads [][]byte) error {
	jobs := make([]river.InsertManyParams, len(payloads))
	for i, payload := range payloads {
		jobs[i].Args = riverArgs{string(payload)}
	}
	_, err := q.client.InsertManyFast(ctx, jobs)
	return err
}

// Flush stops the client, which writes the completions that it has batched.
func (q *riverQueue) Flush(ctx context.Context) error { return q.client.Stop(ctx) }

func (q *riverQueue) Pending(ctx context.Context) (pending int, err error) {
	err = q.pool.QueryRow(ctx, `select count(*) from river_job where state <> 'completed'`).Scan(&pending)
	return pending, err
}

func (q *riverQueue) Close() error {
	defer q.pool.Close()
	ctx := context.Background()
	if q.fillOnly {
		_, err := q.pool.Exec(ctx, `vacuum analyze river_job`)
		return err
	}
	return q.client.Stop(ctx)
}
