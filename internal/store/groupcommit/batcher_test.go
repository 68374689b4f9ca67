package groupcommit

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/later-queue/later/internal/store"
)

var errUnresponsive = errors.New("the server does not respond")

// A batcherFixture blocks each batch until the test sends its result.
type batcherFixture struct {
	*Batcher[string]
	batches [][]string
	results chan error
}

func newBatcherFixture(lifetime context.Context) *batcherFixture {
	f := &batcherFixture{results: make(chan error)}
	f.Batcher = NewBatcher(lifetime, Config[string]{ErrUnresponsive: errUnresponsive, Commit: func(requests []string) error {
		f.batches = append(f.batches, requests)
		return <-f.results
	}})
	return f
}

func (f *batcherFixture) submitAsync(ctx context.Context, request string, size int) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f.Submit(ctx, request, size) }()
	synctest.Wait()
	return result
}

func TestBatcherGroupsRequestsUpToMaxBatchBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBatcherFixture(t.Context())
		f.submitAsync(t.Context(), "first", 1)
		f.submitAsync(t.Context(), "half", MaxBatchBytes/2)
		f.submitAsync(t.Context(), "huge", 2*MaxBatchBytes)
		f.submitAsync(t.Context(), "most", MaxBatchBytes-1)
		f.submitAsync(t.Context(), "small", 2)
		expected := [][]string{{"first"}, {"half", "small"}, {"huge"}, {"most"}}
		for range expected {
			f.results <- nil
		}
		if !reflect.DeepEqual(f.batches, expected) {
			t.Errorf("got batches %q, expected %q", f.batches, expected)
		}
	})
}

func TestBatcherReturnsErrMaybeStoredOnlyForSentRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBatcherFixture(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		sent, withdrawn, queued := f.submitAsync(ctx, "sent", 1), f.submitAsync(ctx, "withdrawn", 1), f.submitAsync(t.Context(), "queued", 1)
		cancel()
		if err := <-sent; !errors.Is(err, store.ErrMaybeStored) {
			t.Errorf("sent request: got %v, expected ErrMaybeStored", err)
		}
		if err := <-withdrawn; !errors.Is(err, context.Canceled) || errors.Is(err, store.ErrMaybeStored) {
			t.Errorf("withdrawn request: got %v, expected only context.Canceled", err)
		}
		f.results <- fmt.Errorf("%w: %w", store.ErrMaybeStored, errUnresponsive)
		if err := <-queued; !errors.Is(err, errUnresponsive) || errors.Is(err, store.ErrMaybeStored) || len(f.batches) != 1 {
			t.Errorf("queued request: got %v after batches %q, expected only errUnresponsive after one batch", err, f.batches)
		}
	})
}

func TestBatcherReturnsErrClosedAfterLifetimeEnds(t *testing.T) {
	lifetime, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newBatcherFixture(lifetime).Submit(t.Context(), "late", 1); !errors.Is(err, store.ErrClosed) {
		t.Errorf("got %v, expected ErrClosed", err)
	}
}
