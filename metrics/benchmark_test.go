package metrics_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/metrics"
)

// BenchmarkObserver pushes and handles jobs in memory, where an observer's relative overhead is greatest.
func BenchmarkObserver(b *testing.B) {
	b.Run("none", func(b *testing.B) { pushAndHandle(b) })
	b.Run("tally", func(b *testing.B) { pushAndHandle(b, later.Observe(new(later.Tally).Add)) })
	b.Run("prometheus", func(b *testing.B) { pushAndHandle(b, later.Observe(metrics.NewEvents().Observe)) })
}

func pushAndHandle(b *testing.B, opts ...later.BoxOption) {
	b.ReportAllocs()
	box := later.InMemory(opts...)
	defer func() { _ = box.Close() }()
	var handled atomic.Int64
	done := make(chan struct{})
	q := later.Handle(box, "q", func(context.Context, []byte) error {
		if handled.Add(1) == int64(b.N) {
			close(done)
		}
		return nil
	}, later.Capacity(b.N), later.CapacityBytes(1<<40))
	for range b.N {
		if _, err := q.Push(b.Context(), nil); err != nil {
			b.Fatal(err)
		}
	}
	<-done
}
