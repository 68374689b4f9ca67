package later_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/later-queue/later"
)

// These benchmarks are for profiling. The comparison with other queues is in bench/.

var benchPayload = make([]byte, 256)

func forEachBenchmarkBox(b *testing.B, run func(*testing.B, *later.Box)) {
	b.Run("disk", func(b *testing.B) { run(b, openBox(b, b.TempDir())) })
	b.Run("nosync", func(b *testing.B) { run(b, openBox(b, b.TempDir(), later.NoSync())) })
	b.Run("memory", func(b *testing.B) { run(b, newMemoryBox(b)) })
}

var largeCapacity = []later.QueueOption{later.Capacity(1 << 30), later.CapacityBytes(1 << 40)}

// handleAndCount handles a queue, and returns a channel that is closed after n jobs.
func handleAndCount(box *later.Box, n int, opts ...later.QueueOption) (*later.Queue[[]byte], <-chan struct{}) {
	var handled atomic.Int64
	done := make(chan struct{})
	return later.Handle(box, "q", func(context.Context, []byte) error {
		if handled.Add(1) == int64(n) {
			close(done)
		}
		return nil
	}, append(opts, largeCapacity...)...), done
}

func BenchmarkPush(b *testing.B) {
	forEachBenchmarkBox(b, func(b *testing.B, box *later.Box) {
		q := later.Producer[[]byte](box, "q", largeCapacity...)
		for b.Loop() {
			mustPush(b, q, benchPayload)
		}
	})
}

func BenchmarkEndToEnd(b *testing.B) {
	options := map[string]func(i int) later.PushOption{
		"plain":    func(int) later.PushOption { return later.Key("") },
		"1000keys": func(i int) later.PushOption { return later.Key(strconv.Itoa(i % 1000)) },
		"10keys":   func(i int) later.PushOption { return later.Key(strconv.Itoa(i % 10)) },
		"once":     func(i int) later.PushOption { return later.Once(strconv.Itoa(i)) },
		"targets":  func(i int) later.PushOption { return later.Target(strconv.Itoa(i % 1000)) },
	}
	for name, option := range options {
		b.Run(name, func(b *testing.B) {
			forEachBenchmarkBox(b, func(b *testing.B, box *later.Box) {
				q, done := handleAndCount(box, b.N)
				var next atomic.Int64
				var producers sync.WaitGroup
				b.ResetTimer()
				for range 64 {
					producers.Go(func() {
						for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
							if _, err := q.Push(context.Background(), benchPayload, option(i)); err != nil {
								b.Error(err)
							}
						}
					})
				}
				producers.Wait()
				<-done
			})
		})
	}
}

func BenchmarkDrain(b *testing.B) {
	for name, opts := range map[string][]later.QueueOption{"plain": nil, "ordered": {later.Ordered()}} {
		b.Run(name, func(b *testing.B) {
			forEachBenchmarkBox(b, func(b *testing.B, box *later.Box) {
				producer := later.Producer[[]byte](box, "q", largeCapacity...)
				for left := b.N; left > 0; left -= 1000 {
					mustPushMany(b, producer, slices.Repeat([][]byte{benchPayload}, min(left, 1000)))
				}
				b.ResetTimer()
				_, done := handleAndCount(box, b.N, opts...)
				<-done
			})
		})
	}
}
