package main

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later"
	"github.com/later-queue/later/kafka"
)

var (
	laterKafkaSystem = system{
		name: "later-kafka", title: "Later, Kafka", family: kafkaFamily, keyed: true, server: fakeKafka{},
		open: newLaterOpener(func(s queueConfig) (*later.Box, error) {
			return kafka.Config{URL: "kafka://" + s.addr, Dir: s.dir}.Open(context.Background())
		}),
	}

	// franzSystem is a bare client on as many partitions as Later has. It pushes
	// with ProduceSync and no linger. Each partition has a goroutine that handles
	// it in order, and never waits for a commit, so a crash replays up to 5 s.
	franzSystem = system{
		name: "franz-go", title: "franz-go, partitions in order", family: kafkaFamily, isPeer: true, keyed: true,
		server: fakeKafka{}, open: openFranz,
	}
)

type franzQueue struct {
	addr     string
	producer *kgo.Client
	consumer *kgo.Client
	running  sync.WaitGroup
}

func openFranz(ctx context.Context, s queueConfig) (queue, error) {
	producer, err := kgo.NewClient(kgo.SeedBrokers(s.addr), kgo.DefaultProduceTopic(queueName), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(1_048_588)) // a broker's own limit, which has room for a payload of 1 MB
	if err != nil {
		return nil, err
	}
	if _, err := kadm.NewClient(producer).CreateTopic(ctx, kafka.DefaultPartitions, 1, nil, queueName); err != nil {
		producer.Close()
		return nil, err
	}
	return &franzQueue{addr: s.addr, producer: producer}, nil
}

func (q *franzQueue) Start(ctx context.Context, handle handler) (err error) {
	q.consumer, err = kgo.NewClient(kgo.SeedBrokers(q.addr), kgo.ConsumerGroup(queueName), kgo.ConsumeTopics(queueName), kgo.AutoCommitMarks())
	if err != nil {
		return err
	}
	partitions := make([]chan *kgo.Record, kafka.DefaultPartitions)
	for i := range partitions {
		partitions[i] = make(chan *kgo.Record, maxJobCount) // so that no partition waits for another
		q.running.Go(func() {
			for r := range partitions[i] {
				if handle(ctx, r.Value) == nil {
					q.consumer.MarkCommitRecords(r)
				}
			}
		})
	}
	q.running.Go(func() {
		for fetches := q.consumer.PollFetches(ctx); !fetches.IsClientClosed(); fetches = q.consumer.PollFetches(ctx) {
			fetches.EachRecord(func(r *kgo.Record) { partitions[r.Partition] <- r })
		}
		for _, partition := range partitions {
			close(partition)
		}
	})
	return nil
}

func (q *franzQueue) Push(ctx context.Context, key string, payload []byte) error {
	r := &kgo.Record{Value: payload}
	if key != "" {
		r.Key = []byte(key)
	}
	return q.producer.ProduceSync(ctx, r).FirstErr()
}

func (*franzQueue) PushBatch(context.Context, [][]byte) error { return errors.ErrUnsupported }

// Pending commits the offsets first, so that the run's time excludes the wait for the auto-commit timer.
func (q *franzQueue) Pending(ctx context.Context) (pending int, err error) {
	admin := kadm.NewClient(q.producer)
	var committed kadm.OffsetResponses
	if q.consumer != nil {
		if err := q.consumer.CommitMarkedOffsets(ctx); err != nil {
			return 0, err
		}
		if committed, err = admin.FetchOffsets(ctx, queueName); err != nil {
			return 0, err
		}
	}
	ends, err := admin.ListEndOffsets(ctx, queueName)
	ends.Each(func(end kadm.ListedOffset) {
		pending += int(end.Offset - max(0, committed[queueName][end.Partition].At))
	})
	return pending, err
}

func (q *franzQueue) Close() error {
	if q.consumer != nil {
		q.consumer.Close()
	}
	q.running.Wait()
	q.producer.Close()
	return nil
}
