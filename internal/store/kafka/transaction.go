package kafka

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// A transactionalProducer produces several records atomically, one Kafka transaction at a time.
type transactionalProducer struct {
	store     *kafkaStore
	id        string
	semaphore chan struct{} // guards client
	client    client        // created on first use, and again after an error
}

func newTransactionalProducer(s *kafkaStore) *transactionalProducer {
	return &transactionalProducer{store: s, id: s.config.Prefix + "." + rand.Text(), semaphore: make(chan struct{}, 1)}
}

func (t *transactionalProducer) produceAtomically(ctx context.Context, records []*kgo.Record) error {
	select {
	case t.semaphore <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("nothing was stored: %w while waiting for an earlier transaction", ctx.Err())
	}
	written, committed := newPendingWrite(), newPendingWrite()
	commit := make(chan bool, 1)
	if !t.store.startGoroutine(func() {
		defer func() { <-t.semaphore }()
		committed.complete(t.runTransaction(records, written, commit))
	}) {
		<-t.semaphore
		return store.ErrClosed
	}

	// Until the commit is requested, the caller can abort with a definite error.
	var err error
	select {
	case <-written.done:
		err = written.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if commit <- err == nil; err != nil {
		return fmt.Errorf("nothing was stored: cannot write the jobs to Kafka in one transaction: %w", err)
	}
	return committed.waitForResult(ctx)
}

// runTransaction ends the transaction even if its caller has returned, because an open transaction blocks the
// consumers of its partitions.
func (t *transactionalProducer) runTransaction(records []*kgo.Record, written *pendingWrite, commit <-chan bool) (err error) {
	if t.client.Client == nil {
		if t.client, err = t.store.newClient(kgo.TransactionalID(t.id), kgo.TransactionTimeout(callTimeout)); err != nil {
			written.complete(err)
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout+releaseTimeout)
	defer cancel()
	defer context.AfterFunc(t.store.ctx, func() {
		syncutil.Sleep(ctx, releaseTimeout)
		cancel()
	})()
	cancelAbort := context.AfterFunc(ctx, t.client.abort)

	if err = t.client.BeginTransaction(); err == nil {
		err = t.client.ProduceSync(ctx, records...).FirstErr()
	}
	written.complete(err)
	shouldCommit := <-commit
	if err = t.client.EndTransaction(ctx, kgo.TransactionEndTry(shouldCommit)); !cancelAbort() || err != nil || !shouldCommit {
		t.close()
	}
	if err != nil {
		return fmt.Errorf("%w: committing a transaction: %w", store.ErrMaybeStored, err)
	}
	return nil
}

func (t *transactionalProducer) close() {
	if t.client.Client != nil {
		t.client.close()
		t.client = client{}
	}
}
