package main

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
)

var (
	watermillSystem = system{
		name: "watermill", title: "Watermill GoChannel", family: inMemoryFamily, isPeer: true,
		open: newWatermillOpener(gochannel.Config{OutputChannelBuffer: 1024, PreserveContext: true}),
	}
	watermillBlockingSystem = system{
		name: "watermill-blocking", title: "Watermill GoChannel, blocking", family: inMemoryFamily, isPeer: true,
		open: newWatermillOpener(gochannel.Config{OutputChannelBuffer: 1024, PreserveContext: true, BlockPublishUntilSubscriberAck: true}),
	}
	channelSystem = system{
		name: "channel", title: "A bare channel", family: inMemoryFamily, isPeer: true,
		open: func(context.Context, queueConfig) (queue, error) {
			return &channelQueue{jobs: make(chan []byte, 1024)}, nil
		},
	}
)

// noBacklog implements PushBatch and Pending for a queue that stores no jobs.
type noBacklog struct{}

func (noBacklog) PushBatch(context.Context, [][]byte) error { return errors.ErrUnsupported }
func (noBacklog) Pending(context.Context) (int, error)      { return 0, nil }

// A watermillQueue has no logger and no message UUIDs. PreserveContext avoids a context per message.
type watermillQueue struct {
	noBacklog
	channel *gochannel.GoChannel
	router  *message.Router
	stopped chan error
}

func newWatermillOpener(config gochannel.Config) func(context.Context, queueConfig) (queue, error) {
	return func(context.Context, queueConfig) (queue, error) {
		router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		router.AddMiddleware(middleware.Retry{
			MaxRetries: 100, InitialInterval: 200 * time.Millisecond, MaxInterval: 5 * time.Minute, Multiplier: 2,
		}.Middleware)
		return &watermillQueue{channel: gochannel.NewGoChannel(config, nil), router: router, stopped: make(chan error, 1)}, nil
	}
}

func (q *watermillQueue) Start(ctx context.Context, handle handler) error {
	q.router.AddConsumerHandler(queueName, queueName, q.channel, func(m *message.Message) error {
		return handle(m.Context(), m.Payload)
	})
	go func() { q.stopped <- q.router.Run(ctx) }()
	select {
	case <-q.router.Running():
		return nil
	case err := <-q.stopped:
		return err
	}
}

func (q *watermillQueue) Push(_ context.Context, _ string, payload []byte) error {
	return q.channel.Publish(queueName, message.NewMessage("", payload))
}

func (q *watermillQueue) Close() error { return errors.Join(q.router.Close(), q.channel.Close()) }

// A channelQueue is the baseline with the least overhead: no retry, no timeout, and a push blocks
// while the channel is full.
type channelQueue struct {
	noBacklog
	jobs    chan []byte
	workers sync.WaitGroup
}

func (q *channelQueue) Start(ctx context.Context, handle handler) error {
	for range runtime.GOMAXPROCS(0) {
		q.workers.Go(func() {
			for payload := range q.jobs {
				_ = handle(ctx, payload) // no measure's handler fails here
			}
		})
	}
	return nil
}

func (q *channelQueue) Push(_ context.Context, _ string, payload []byte) error {
	q.jobs <- payload
	return nil
}

func (q *channelQueue) Close() error {
	close(q.jobs)
	q.workers.Wait()
	return nil
}
