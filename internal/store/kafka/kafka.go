// Package kafka is the Kafka store. The public package of the same name opens it.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
)

// Defaults of [Config].
const (
	DefaultPrefix          = "later"
	DefaultPartitions      = 8
	DefaultMaxMessageBytes = store.DefaultMaxJobSize + 1<<20
)

const (
	maxPartitions = 256 // one byte of a job's ID holds its partition number

	minMessageBytes = 1_000_000 // just under a broker's default
	maxMessageBytes = 64 << 20  // well under the 100 MiB of a whole request
)

// Config has the fields of the public kafka.Config, which documents them.
type Config struct {
	URL             string
	Options         []kgo.Opt
	Prefix          string
	Partitions      int
	Replicas        int
	MaxMessageBytes int
	Dir             string
	Existing        bool
}

// Open connects to the cluster. Topics are created when a queue is first used.
func Open(ctx context.Context, config Config) (store.Store, error) {
	s, err := config.open(ctx)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (c Config) open(ctx context.Context) (*kafkaStore, error) {
	if err := c.validateAndSetDefaults(); err != nil {
		return nil, err
	}
	return openStore(ctx, c, newDecoderTable())
}

// A prefix has no dot, so that the topic and group names of two stores cannot collide.
var validPrefix = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// validateAndSetDefaults applies c.URL, sets defaults and validates c. The default of Replicas depends on the
// cluster: see [kafkaStore.probeCluster].
func (c *Config) validateAndSetDefaults() error {
	if c.URL == "" && len(c.Options) == 0 {
		return errors.New("it needs a URL, or options with kgo.SeedBrokers")
	}
	if c.URL != "" {
		if err := c.parseURL(); err != nil {
			return err
		}
	}
	c.Prefix, c.Dir = cmp.Or(c.Prefix, DefaultPrefix), cmp.Or(c.Dir, os.TempDir())
	c.Partitions, c.MaxMessageBytes = cmp.Or(c.Partitions, DefaultPartitions), cmp.Or(c.MaxMessageBytes, DefaultMaxMessageBytes)
	if !validPrefix.MatchString(c.Prefix) {
		return errors.New(`the prefix must be 1 to 64 letters, digits, "-" and "_"`)
	}
	return cmp.Or(
		checkRange("partitions", c.Partitions, 1, maxPartitions),
		checkRange("replicas", cmp.Or(c.Replicas, 1), 1, 15),
		checkRange("max_message_bytes", c.MaxMessageBytes, minMessageBytes, maxMessageBytes))
}

func checkRange(name string, value, minimum, maximum int) error {
	if value < minimum || value > maximum {
		return fmt.Errorf("%s is %d, and must be from %d to %d", name, value, minimum, maximum)
	}
	return nil
}
