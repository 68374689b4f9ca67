package main

import (
	"context"
	"errors"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS JetStream runs embedded, with file storage and one replica. For speed:
//   - the connections are in-process, one to publish and one to consume;
//   - a pull consumer keeps natsPrefetch messages on their way and runs the
//     handler inline;
//   - acknowledgements are sent without waiting for a response.
//
// Retention decides most. A work queue deletes each finished job, as Later
// does, and with sync always each deletion is an fsync. A log (limits
// retention) only saves the consumer's position, ten times a second. So it
// repeats finished jobs after a crash, and never frees a job's space unless told
// to drop old jobs, finished or not.
var (
	natsSystem = system{
		name: "nats", title: "NATS JetStream work queue, sync always", isPeer: true, durable: true,
		open: natsSettings{syncAlways: true, retention: jetstream.WorkQueuePolicy}.open,
	}
	natsLogSystem = system{
		name: "nats-log", title: "NATS JetStream log, sync always", isPeer: true, durable: true,
		open: natsSettings{syncAlways: true, retention: jetstream.LimitsPolicy}.open,
	}
	natsDefaultSystem = system{
		name: "nats-default", title: "NATS JetStream, default", isPeer: true,
		open: natsSettings{retention: jetstream.LimitsPolicy}.open,
	}
)

const (
	natsPrefetch      = 4000
	natsMaxAckPending = 2 * natsPrefetch
	natsMaxPayload    = 32 << 20
)

type natsSettings struct {
	syncAlways bool
	retention  jetstream.RetentionPolicy
}

type natsQueue struct {
	server    *natsserver.Server
	conns     []*nats.Conn
	publisher jetstream.JetStream
	consumer  jetstream.Consumer
}

func (n natsSettings) open(ctx context.Context, s queueConfig) (queue, error) {
	server, err := natsserver.NewServer(&natsserver.Options{
		JetStream: true, StoreDir: s.dir, SyncAlways: n.syncAlways && !s.fillOnly,
		DontListen: true, NoSigs: true, NoLog: true, MaxPayload: natsMaxPayload,
		MaxPending: 2 * maxBacklogBytes, // or a prefetch of large jobs is cut off as a slow consumer
	})
	if err != nil {
		return nil, err
	}
	server.Start()
	q := &natsQueue{server: server}
	if err := q.createStreamAndConsumer(ctx, n.retention, s.ordered); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q *natsQueue) createStreamAndConsumer(ctx context.Context, retention jetstream.RetentionPolicy, ordered bool) (err error) {
	if !q.server.ReadyForConnections(time.Minute) {
		return errors.New("the NATS server did not start")
	}
	if q.publisher, err = q.connect(); err != nil {
		return err
	}
	subscriber, err := q.connect()
	if err != nil {
		return err
	}
	stream, err := subscriber.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: queueName, Subjects: []string{queueName}, Storage: jetstream.FileStorage, Retention: retention,
	})
	if err != nil {
		return err
	}
	config := jetstream.ConsumerConfig{Durable: queueName, MaxAckPending: natsMaxAckPending}
	if ordered {
		config.MaxAckPending = 1
	}
	q.consumer, err = stream.CreateOrUpdateConsumer(ctx, config)
	return err
}

func (q *natsQueue) connect() (jetstream.JetStream, error) {
	conn, err := nats.Connect("", nats.InProcessServer(q.server))
	if err != nil {
		return nil, err
	}
	q.conns = append(q.conns, conn)
	return jetstream.New(conn)
}

func (q *natsQueue) Start(ctx context.Context, handle handler) error {
	_, err := q.consumer.Consume(func(m jetstream.Msg) {
		// A lost acknowledgement leaves its job pending, which fails the run.
		if handle(ctx, m.Data()) == nil {
			_ = m.Ack()
		}
	}, jetstream.PullMaxMessages(natsPrefetch))
	return err
}

func (q *natsQueue) Push(ctx context.Context, _ string, payload []byte) error {
	_, err := q.publisher.Publish(ctx, queueName, payload)
	return err
}

func (q *natsQueue) PushBatch(ctx context.Context, payloads [][]byte) error {
	for _, payload := range payloads {
		if _, err := q.publisher.PublishAsync(queueName, payload); err != nil {
			return err
		}
	}
	select {
	case <-q.publisher.PublishAsyncComplete():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *natsQueue) Pending(ctx context.Context) (int, error) {
	info, err := q.consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	return int(info.NumPending) + info.NumAckPending, nil
}

func (q *natsQueue) Close() error {
	for _, conn := range q.conns {
		conn.Close()
	}
	q.server.Shutdown()
	q.server.WaitForShutdown()
	return nil
}
