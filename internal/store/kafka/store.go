package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/sync/singleflight"

	"github.com/later-queue/later/internal/store"
)

// A kafkaStore implements [store.Store].
type kafkaStore struct {
	decoders      decoderTable
	config        Config
	client        client
	admin         *kadm.Client
	catalog       *catalog
	tempDirectory tempDirectory

	transactions *transactionalProducer

	ctx       context.Context // ends when the store is closed
	cancel    context.CancelFunc
	wg        sync.WaitGroup
	closeOnce sync.Once

	queueLoads singleflight.Group
	mu         sync.Mutex
	queues     map[string]*queue
}

func openStore(ctx context.Context, config Config, decoders decoderTable) (_ *kafkaStore, err error) {
	if err := validateClientOptions(config.Options); err != nil {
		return nil, err
	}
	s := &kafkaStore{config: config, decoders: decoders, queues: map[string]*queue{}}
	s.catalog, s.transactions = newCatalog(s), newTransactionalProducer(s)
	// Buffering needs no limit, because each record has a caller that waits for it.
	if s.client, err = s.newClient(kgo.MaxBufferedRecords(math.MaxInt32)); err != nil {
		return nil, err
	}
	s.admin = kadm.NewClient(s.client.Client)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := s.initialize(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// initialize validates the cluster and all of the store's topics.
func (s *kafkaStore) initialize(ctx context.Context) (err error) {
	if err := s.probeCluster(ctx); err != nil {
		return err
	}
	if s.config.Existing {
		if _, err = s.checkTopic(ctx, s.catalog.topic, requiredCatalogConfig); errors.Is(err, errNoTopic) {
			return fmt.Errorf("%w: the cluster has no topic %s", store.ErrNoStore, s.catalog.topic)
		}
	} else {
		_, err = s.ensureTopic(ctx, s.catalog.topic, 1, minMessageBytes, requiredCatalogConfig)
	}
	if err != nil {
		return err
	}
	if s.tempDirectory, err = createTempDirectory(s.config.Dir); err != nil {
		return fmt.Errorf("cannot create a directory for the mirrors in %q: %w", s.config.Dir, err)
	}
	s.startGoroutine(s.catalog.consumeTopic)
	_, err = s.openAllQueues(ctx)
	return err
}

// probeCluster checks that a broker is reachable, and sets the default replication factor.
func (s *kafkaStore) probeCluster(ctx context.Context) error {
	var cluster kadm.Metadata
	err := retryRequest(ctx, func(ctx context.Context) (err error) {
		if err = s.client.Ping(ctx); err == nil { // unlike other requests, Ping fails fast
			cluster, err = s.admin.BrokerMetadata(ctx)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot talk to a broker: %w%s", err, s.formatConnectionHint(err))
	}
	if s.config.Replicas > 0 {
		return nil
	}
	// Metadata lists only live brokers, so also consider the catalog topic's replication factor.
	catalogTopic, _, err := s.describeTopic(ctx, s.catalog.topic)
	if err != nil && !errors.Is(err, errNoTopic) {
		return fmt.Errorf("topic %s: %w", s.catalog.topic, err)
	}
	s.config.Replicas = min(3, max(1, len(cluster.Brokers), len(catalogTopic.Partitions[0].Replicas)))
	return nil
}

// formatConnectionHint returns the likely causes of err, a failed first connection. A broker that expects
// another protocol or other credentials often closes the connection or does not respond.
func (s *kafkaStore) formatConnectionHint(err error) string {
	mechanisms, _ := s.client.OptValue(kgo.SASL).([]sasl.Mechanism)
	config, _ := s.client.OptValue(kgo.DialTLSConfig).(*tls.Config)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	droppedOrTimedOut := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, context.DeadlineExceeded)
	var causes []string
	if errors.Is(err, kerr.SaslAuthenticationFailed) || droppedOrTimedOut && len(mechanisms) > 0 {
		causes = append(causes, "the user or the password is wrong")
	}
	if errors.Is(err, kerr.UnsupportedSaslMechanism) {
		causes = append(causes, "the broker requires another sasl mechanism than the URL's")
	}
	if notTLS || droppedOrTimedOut && config != nil {
		causes = append(causes, "the broker does not use TLS: set tls=false")
	}
	if droppedOrTimedOut && config == nil {
		causes = append(causes, "the broker requires TLS: set tls=true")
	}
	if droppedOrTimedOut && len(mechanisms) == 0 {
		causes = append(causes, "the broker requires a user and a password for SASL")
	}
	if causes == nil {
		return ""
	}
	return " (perhaps " + strings.Join(causes, "; or ") + ")"
}

// startGoroutine runs f in a goroutine that Close waits for. It returns false, without running f, if the store
// is closed.
func (s *kafkaStore) startGoroutine(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.wg.Go(f)
	return true
}

// maxBatchBytes returns the size limit of a record batch for topic.
func (s *kafkaStore) maxBatchBytes(topic string) int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		if q.logTopic == topic {
			return int32(q.maxBatchBytes)
		}
	}
	return minMessageBytes
}

func (s *kafkaStore) Close() (err error) {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.cancel()
		s.mu.Unlock()
		s.wg.Wait()
		s.transactions.close()
		s.client.close()
		err = s.tempDirectory.remove()
	})
	return err
}
