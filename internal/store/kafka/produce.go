package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/groupcommit"
	"github.com/later-queue/later/internal/syncutil"
)

// A pendingWrite is the future result of a write.
type pendingWrite struct {
	done chan struct{}
	err  error
}

func newPendingWrite() *pendingWrite { return &pendingWrite{done: make(chan struct{})} }

func (w *pendingWrite) complete(err error) {
	w.err = err
	close(w.done)
}

// produceAsync starts to produce record. It passes no caller's context, because on cancellation franz-go fails
// all of the partition's buffered records, including those of other callers.
func (s *kafkaStore) produceAsync(record *kgo.Record) *pendingWrite {
	w := newPendingWrite()
	s.client.TryProduce(context.Background(), record, func(_ *kgo.Record, err error) { w.complete(classifyProduceError(record.Topic, err)) })
	return w
}

func (w *pendingWrite) isComplete() bool { return syncutil.IsClosed(w.done) }

// waitForResult returns the write's error. It enforces ctx and callTimeout, which franz-go does not do
// for a record that it has already sent.
func (w *pendingWrite) waitForResult(ctx context.Context) error {
	timeout := time.NewTimer(callTimeout)
	defer timeout.Stop()
	if _, err := groupcommit.WaitForResult(ctx, w.done, nil, groupcommit.WaitOptions{Backend: "Kafka", Timeout: timeout.C}); err != nil {
		return err
	}
	return w.err
}

func contextOrTimeoutError(ctx context.Context) error {
	return cmp.Or(ctx.Err(), context.DeadlineExceeded)
}

// definiteErrors occur before a record is written. After any other error, an earlier attempt whose response
// was lost may have written it.
var definiteErrors = []error{kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.InvalidRecord, kerr.InvalidTimestamp, kgo.ErrMaxBuffered}

func classifyProduceError(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("%w for topic %s: %w", store.ErrTooLarge, topic, err)
	case slices.ContainsFunc(definiteErrors, func(definite error) bool { return errors.Is(err, definite) }):
		return fmt.Errorf("cannot write to topic %s: %w", topic, err)
	}
	return fmt.Errorf("%w: writing to topic %s: %w", store.ErrMaybeStored, topic, err)
}
