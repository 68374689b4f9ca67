package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/later-queue/later/internal/store"
)

// resourceNames are the names of a queue's topics and consumer group.
type resourceNames struct{ logTopic, snapshotsTopic, group string }

const maxTopicNameBytes = 249

var invalidTopicCharacter = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func (s *kafkaStore) buildResourceNames(queue string) (resourceNames, error) {
	escaped := invalidTopicCharacter.ReplaceAllStringFunc(queue, func(character string) string {
		return "." + strings.ReplaceAll(fmt.Sprintf("% x", character), " ", ".")
	})
	prefix := s.config.Prefix
	n := resourceNames{logTopic: prefix + ".jobs." + escaped, snapshotsTopic: prefix + ".snapshots." + escaped, group: prefix + "." + escaped}
	if len(n.snapshotsTopic) > maxTopicNameBytes {
		return n, fmt.Errorf("%w: the queue name results in a topic name of %d bytes, and Kafka's limit is %d",
			store.ErrInvalid, len(n.snapshotsTopic), maxTopicNameBytes)
	}
	return n, nil
}

// A topicConfig maps Kafka's topic configuration keys to values.
type topicConfig map[string]string

// A topic must have one of these configurations, and a min.insync.replicas of at least
// [kafkaStore.quorumSize].
var (
	requiredLogConfig = topicConfig{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "unclean.leader.election.enable": "false",
	}
	requiredCatalogConfig = topicConfig{"cleanup.policy": "compact", "unclean.leader.election.enable": "false"}
)

const (
	minInSyncReplicasKey = "min.insync.replicas"
	maxMessageBytesKey   = "max.message.bytes"
)

func (s *kafkaStore) quorumSize() int { return s.config.Replicas/2 + 1 }

// A topicInfo describes a topic that has been validated.
type topicInfo struct {
	id         string
	partitions int
	maxBytes   int
}

var errNoTopic = errors.New("it does not exist")

// ensureTopic creates the topic unless it exists, and validates it.
func (s *kafkaStore) ensureTopic(ctx context.Context, name string, partitions, maxBytes int, required topicConfig) (topicInfo, error) {
	t, err := s.checkTopic(ctx, name, required)
	if !errors.Is(err, errNoTopic) {
		return t, err
	}
	configs := map[string]*string{
		minInSyncReplicasKey: new(strconv.Itoa(s.quorumSize())), maxMessageBytesKey: new(strconv.Itoa(maxBytes)),
		"segment.ms": new("3600000"), // a broker frees whole segments only
	}
	for setting, value := range required {
		configs[setting] = &value
	}
	err = retryRequest(ctx, func(ctx context.Context) error {
		created, err := s.admin.CreateTopic(ctx, int32(partitions), int16(s.config.Replicas), configs, name)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("cannot create topic %s: %w", name, errors.Join(err, errorFromMessage(created.ErrMessage)))
		}
		if t, err = s.checkTopic(ctx, name, required); errors.Is(err, errNoTopic) {
			return kerr.UnknownTopicOrPartition // retry until the metadata has propagated
		}
		return err
	})
	return t, err
}

func errorFromMessage(message string) error {
	if message == "" {
		return nil
	}
	return errors.New(message)
}

// checkTopic describes the topic, or returns an error that lists the settings with which it could lose jobs.
func (s *kafkaStore) checkTopic(ctx context.Context, name string, required topicConfig) (topicInfo, error) {
	detail, actual, err := s.describeTopic(ctx, name)
	if err != nil {
		return topicInfo{}, fmt.Errorf("topic %s: %w", name, err)
	}
	var violations []string
	for _, setting := range slices.Sorted(maps.Keys(required)) {
		if value, known := actual[setting]; known && value != required[setting] {
			violations = append(violations, fmt.Sprintf("%s is %s, and must be %s", setting, value, required[setting]))
		}
	}
	for _, minimum := range []struct {
		setting string
		value   int
	}{{minInSyncReplicasKey, s.quorumSize()}, {maxMessageBytesKey, minMessageBytes}} {
		if n, err := strconv.Atoi(actual[minimum.setting]); err == nil && n < minimum.value {
			violations = append(violations, fmt.Sprintf("%s is %d, and must be at least %d", minimum.setting, n, minimum.value))
		}
	}
	replicas := s.config.Replicas
	for _, p := range detail.Partitions {
		replicas = min(replicas, len(p.Replicas))
	}
	if replicas < s.config.Replicas {
		violations = append(violations, fmt.Sprintf("its replication factor is %d, and must be %d unless the URL has replicas=%[1]d", replicas, s.config.Replicas))
	}
	if violations != nil {
		return topicInfo{}, fmt.Errorf("topic %s could lose jobs: %s", name, strings.Join(violations, "; "))
	}
	maxBytes, _ := strconv.Atoi(actual[maxMessageBytesKey])
	return topicInfo{id: detail.ID.String(), partitions: len(detail.Partitions), maxBytes: min(max(maxBytes, minMessageBytes), maxMessageBytes)}, nil
}

func (s *kafkaStore) describeTopic(ctx context.Context, name string) (detail kadm.TopicDetail, config topicConfig, err error) {
	config = topicConfig{}
	err = retryRequest(ctx, func(ctx context.Context) error {
		metadata, err := s.admin.Metadata(kadm.WithAuthorizedOps(ctx), name) // this option bypasses the metadata cache
		if detail = metadata.Topics[name]; errors.Is(detail.Err, kerr.UnknownTopicOrPartition) {
			return errNoTopic
		}
		if err = cmp.Or(err, detail.Err); err != nil {
			return err
		}
		described, err := s.admin.DescribeTopicConfigs(ctx, name)
		for _, resource := range described {
			err = cmp.Or(err, resource.Err)
			for _, c := range resource.Configs {
				config[c.Key] = c.MaybeValue()
			}
		}
		return err
	})
	return detail, config, err
}
