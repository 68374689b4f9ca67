// Package kafka keeps a box in Kafka, where any number of machines can share it.
//
//	box, err := kafka.Open("kafka://broker-1:9092,broker-2:9092")
//
// A queue is a topic, and a partition is a shard. The partition is a log of
// every change to its jobs: pushes, their outcomes, operators' commands, and
// ownership claims. A process that needs the state applies that log to a local
// mirror, which can be rebuilt at any time. Periodically the owner writes a
// snapshot of its mirror to a second topic, and truncates the log.
//
// So a failing job blocks only its own key, and nothing depends on a consumer
// group's offsets. See docs/kafka.md, and docs/stores.md for what differs from
// the other stores.
package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	kafkastore "github.com/later-queue/later/internal/store/kafka"
)

// Open opens the box at url, and creates its topics on first use:
//
//	kafka://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/PREFIX][?NAME=VALUE...]
//
// The parameters are tls, tls_ca, tls_cert, tls_key and sasl, and for the fields of
// [Config] partitions, replicas, max_message_bytes and dir.
func Open(url string, opts ...later.BoxOption) (*later.Box, error) {
	return Config{URL: url}.Open(context.Background(), opts...)
}

// Defaults of [Config].
const (
	DefaultPrefix          = kafkastore.DefaultPrefix          // "later"
	DefaultPartitions      = kafkastore.DefaultPartitions      // 8
	DefaultMaxMessageBytes = kafkastore.DefaultMaxMessageBytes // 1 MiB more than [later.DefaultMaxJobSize]
)

// Config configures a box in Kafka. A field that is set overrides the URL.
type Config struct {
	URL string

	// Options are passed to every franz-go client, after those from the URL. Later's own options come last, and
	// Open rejects an option that would break a delivery guarantee.
	Options []kgo.Opt

	// Prefix is the prefix of every topic name, consumer group and transactional ID.
	Prefix string

	// Partitions is the partition count of a new queue, from 1 to 256, and so how many processes can share its
	// work. An existing queue keeps its count.
	Partitions int

	// Replicas is the replication factor of new topics, and the minimum for existing ones. The default is 3, or
	// the number of brokers if that is less.
	Replicas int

	// MaxMessageBytes is the max.message.bytes of a new queue's topic.
	MaxMessageBytes int

	// Dir is the parent of each process's temporary directory for mirrors. The default is [os.TempDir].
	Dir string

	// Existing makes Open fail if the store does not exist, instead of creating it.
	Existing bool
}

// Open opens the box. The context bounds the opening only.
func (c Config) Open(ctx context.Context, opts ...later.BoxOption) (*later.Box, error) {
	s, err := kafkastore.Open(ctx, kafkastore.Config(c))
	if err != nil {
		return nil, fmt.Errorf("cannot open the store in Kafka: %w", err)
	}
	return bridge.NewBox(s, opts...), nil
}
