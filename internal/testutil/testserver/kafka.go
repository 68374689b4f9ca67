package testserver

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

// KafkaVariable is the environment variable that lists the brokers of a real
// cluster, as HOST:PORT[,HOST:PORT...], for the tests that inject no broker
// faults. The cluster must accept plaintext connections.
const KafkaVariable = "LATER_TEST_KAFKA"

// Kafka identifies a cluster, and a topic prefix that no other test uses on it.
type Kafka struct {
	Brokers string
	Prefix  string
	Fake    *kfake.Cluster // nil for a real cluster
}

// URL returns the store URL for the prefix.
func (k Kafka) URL() string { return "kafka://" + k.Brokers + "/" + k.Prefix }

// StartKafka returns the cluster of [KafkaVariable], or else a fake one.
func StartKafka(tb testing.TB) Kafka {
	tb.Helper()
	if brokers := os.Getenv(KafkaVariable); brokers != "" {
		return Kafka{Brokers: brokers, Prefix: "later-test-" + strings.ToLower(rand.Text()[:8])}
	}
	return StartFakeKafka(tb)
}

// StartFakeKafka starts franz-go's kfake in this process, with three brokers unless an option says otherwise.
func StartFakeKafka(tb testing.TB, options ...kfake.Opt) Kafka {
	tb.Helper()
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(cluster.Close)
	return Kafka{Brokers: strings.Join(cluster.ListenAddrs(), ","), Prefix: "later", Fake: cluster}
}
