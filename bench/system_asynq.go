package main

import (
	"context"
	"errors"

	"github.com/hibiken/asynq"
)

// asynq runs on Redis with appendfsync always. For speed:
//   - TaskCheckInterval is peerPollInterval; at its default an empty queue sleeps 1 s;
//   - Concurrency is asynqWorkers, not the number of cores;
//   - each producer and worker can have a connection, so that Redis covers
//     many of them with one fsync.
//
// asynq takes jobs one at a time, each with an fsync, and has no setting for that.
var asynqSystem = system{
	name: "asynq", title: "asynq, Redis `appendfsync always`", isPeer: true, durable: true,
	open: openAsynq, server: redis{},
}

const (
	asynqWorkers = 64
	asynqQueueID = "default"
)

type asynqQueue struct {
	client    *asynq.Client
	server    *asynq.Server
	inspector *asynq.Inspector
}

func openAsynq(_ context.Context, s queueConfig) (queue, error) {
	conn := asynq.RedisClientOpt{Addr: s.addr, PoolSize: max(producerCount, asynqWorkers) + 8}
	config := asynq.Config{Concurrency: asynqWorkers, TaskCheckInterval: peerPollInterval}
	switch {
	case s.useDefaults:
		config = asynq.Config{}
	case s.ordered:
		config.Concurrency = 1
	}
	return &asynqQueue{asynq.NewClient(conn), asynq.NewServer(conn, config), asynq.NewInspector(conn)}, nil
}

func (q *asynqQueue) Start(_ context.Context, handle handler) error {
	return q.server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		return handle(ctx, task.Payload())
	}))
}

func (q *asynqQueue) Push(ctx context.Context, _ string, payload []byte) error {
	_, err := q.client.EnqueueContext(ctx, asynq.NewTask(queueName, payload))
	return err
}

func (q *asynqQueue) PushBatch(ctx context.Context, payloads [][]byte) error {
	for _, payload := range payloads {
		if err := q.Push(ctx, "", payload); err != nil {
			return err
		}
	}
	return nil
}

func (q *asynqQueue) Pending(context.Context) (int, error) {
	info, err := q.inspector.GetQueueInfo(asynqQueueID)
	if err != nil {
		return 0, err
	}
	return info.Size, nil
}

func (q *asynqQueue) Close() error {
	q.server.Shutdown()
	return errors.Join(q.client.Close(), q.inspector.Close())
}
