package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later/internal/syncutil"
)

const (
	// callTimeout bounds a push, and any other wait for the brokers.
	callTimeout = 10 * time.Second

	// releaseTimeout bounds best-effort cleanup that only lets other processes take over sooner.
	releaseTimeout = 2 * time.Second

	retryInterval = 200 * time.Millisecond
)

// A client is a franz-go client whose close does not block when the brokers are unreachable.
type client struct {
	*kgo.Client
	abort context.CancelFunc
}

func (c client) close() {
	c.abort()
	c.Close()
}

// newClient returns a client with, in rising precedence: defaults, the user's options, the options that the
// delivery guarantees require, and extraOptions.
func (s *kafkaStore) newClient(extraOptions ...kgo.Opt) (client, error) {
	ctx, abort := context.WithCancel(context.Background())
	defaults := []kgo.Opt{
		kgo.ClientID("later"),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(retryInterval),
		kgo.RetryBackoffFn(func(attempts int) time.Duration { return min(time.Duration(attempts)*retryInterval/2, time.Second) }),
	}
	required := []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RecordDeliveryTimeout(callTimeout),
		kgo.ProducerBatchMaxBytesFn(s.maxBatchBytes),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // otherwise a consumer cannot detect that it has reached the end offset
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	}
	c, err := kgo.NewClient(slices.Concat(defaults, s.config.Options, required, extraOptions)...)
	if err != nil {
		abort()
	}
	return client{c, abort}, err
}

// validateClientOptions rejects the options that break a guarantee and that a later option cannot override.
func validateClientOptions(options []kgo.Opt) error {
	c, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer c.Close()
	topics, _ := c.OptValue(kgo.ConsumePartitions).(map[string]map[int32]kgo.Offset)
	for name, isSet := range map[string]bool{
		"DisableIdempotentWrite":             c.OptValue(kgo.DisableIdempotentWrite) == true,
		"AllowIdempotentProduceCancellation": c.OptValue(kgo.AllowIdempotentProduceCancellation) == true,
		"AllowAutoTopicCreation":             c.OptValue(kgo.AllowAutoTopicCreation) == true,
		"ManualFlushing":                     c.OptValue(kgo.ManualFlushing) == true,
		"TransactionalID":                    c.OptValues(kgo.TransactionalID)[1] == true,
		"InstanceID":                         c.OptValues(kgo.InstanceID)[1] == true,
		"ConsumerGroup":                      c.OptValue(kgo.ConsumerGroup) != "",
		"ConsumeTopics":                      len(c.GetConsumeTopics()) > 0,
		"ConsumePartitions":                  len(topics) > 0,
	} {
		if isSet {
			return fmt.Errorf("the option kgo.%s cannot be used with Later", name)
		}
	}
	return nil
}

// consumeFrom returns the option to consume one partition, starting at offset.
func consumeFrom(topic string, partition int32, offset int64) kgo.Opt {
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(offset)}})
}

// retryRequest calls request until it succeeds, fails with an error that is not retriable, or callTimeout
// elapses. Errors are retriable when, for example, a topic is new or a leader has moved.
func retryRequest(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		err := request(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("no response from Kafka: %w", err)
		}
		if !kerr.IsRetriable(err) || !syncutil.Sleep(ctx, retryInterval/4) {
			return err
		}
	}
}

// A logBoundary selects a partition's start or end offset. Its values are ListOffsets timestamps.
type logBoundary int64

const (
	logEnd   logBoundary = -1 // the high watermark, which includes open transactions
	logStart logBoundary = -2
)

// listOffsets returns the offset at boundary for each of partitions.
func (s *kafkaStore) listOffsets(ctx context.Context, topic string, boundary logBoundary, partitions ...int32) (map[int32]int64, error) {
	requestTopic := kmsg.NewListOffsetsRequestTopic()
	requestTopic.Topic = topic
	for _, number := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = number, int64(boundary)
		requestTopic.Partitions = append(requestTopic.Partitions, p)
	}
	offsets := map[int32]int64{}
	err := retryRequest(ctx, func(ctx context.Context) error {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = append(request.Topics, requestTopic)
		response, err := request.RequestWith(ctx, s.client)
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				offsets[p.Partition], err = p.Offset, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		if err == nil && len(offsets) < len(partitions) {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot reach topic %s: %w", topic, err)
	}
	return offsets, nil
}

func (s *kafkaStore) fetchOffset(ctx context.Context, topic string, boundary logBoundary, partition int32) (int64, error) {
	offsets, err := s.listOffsets(ctx, topic, boundary, partition)
	return offsets[partition], err
}

// listGroupMembers returns the set of member IDs in group.
func (s *kafkaStore) listGroupMembers(ctx context.Context, group string) (map[string]bool, error) {
	members := map[string]bool{}
	err := retryRequest(ctx, func(ctx context.Context) error {
		groups, err := s.admin.DescribeGroups(ctx, group)
		described, found := groups[group]
		switch {
		case err != nil:
			return err
		case !found:
			return kerr.CoordinatorNotAvailable
		case errors.Is(described.Err, kerr.GroupIDNotFound):
			return nil
		}
		for _, m := range described.Members {
			members[m.MemberID] = true
		}
		return described.Err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot describe group %s: %w", group, err)
	}
	return members, nil
}

func (s *kafkaStore) deleteRecordsBefore(ctx context.Context, topic string, partition int32, offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	err := retryRequest(ctx, func(ctx context.Context) error {
		deleted, err := s.admin.DeleteRecords(ctx, offsets)
		return cmp.Or(err, deleted.Error())
	})
	if err != nil {
		return fmt.Errorf("cannot delete old records of topic %s: %w", topic, err)
	}
	return nil
}
