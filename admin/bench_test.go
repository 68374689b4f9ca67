package admin_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/postgres"
)

var storeDirectory = flag.String("keep", "", "keep the benchmarks' SQLite stores in this `directory`, so that they are filled only once")

// An openBoxFunc opens a box. The same name opens the same store.
type openBoxFunc func(name string) *later.Box

func newSQLiteOpener(directory string) openBoxFunc {
	return func(name string) *later.Box {
		return admintest.Must(later.Open(filepath.Join(directory, name), admintest.DiscardLogs, later.Grace(time.Second)))
	}
}

func newPostgresOpener(url string) openBoxFunc {
	return func(name string) *later.Box {
		config := postgres.Config{URL: url, Schema: "admin_" + name}
		return admintest.Must(config.Open(context.Background(), admintest.DiscardLogs, later.Grace(time.Second)))
	}
}

func computeMedian(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func runOnEachStore(b *testing.B, run func(*testing.B, openBoxFunc)) {
	b.Run("sqlite", func(b *testing.B) { run(b, newSQLiteOpener(cmp.Or(*storeDirectory, b.TempDir()))) })
	b.Run("postgres", func(b *testing.B) { run(b, newPostgresOpener(testserver.PostgresURL(b))) })
}

// BenchmarkViews loads each view of a small and a large backlog alternately, and reports the medians.
func BenchmarkViews(b *testing.B) {
	runOnEachStore(b, func(b *testing.B, open openBoxFunc) {
		var handlers [2]http.Handler
		var views [2][]admintest.View
		for size, n := range []int{1000, 1_000_000} {
			box := open(strconv.Itoa(n))
			b.Cleanup(func() { _ = box.Close() })
			admintest.FillBacklog(b, box, n)
			handlers[size], views[size] = admin.Handler(admin.New(box)), admintest.ListViews(box)
		}
		for i, v := range views[0] {
			b.Run(v.Name, func(b *testing.B) {
				var durations [2][]float64
				for b.Loop() {
					for size, h := range handlers {
						start := time.Now()
						views[size][i].SendRequests(b, h)
						durations[size] = append(durations[size], time.Since(start).Seconds()*1000)
					}
				}
				small, large := computeMedian(durations[0]), computeMedian(durations[1])
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(small, "ms/thousand")
				b.ReportMetric(large, "ms/million")
				b.ReportMetric(large/small, "times")
			})
		}
	})
}

// BenchmarkOpenDashboard measures the throughput that each refresh of a busy queue's
// page costs. Machine speed drifts by more than that within seconds, so it compares
// short periods with and without a refresh, and scales to refreshInterval.
func BenchmarkOpenDashboard(b *testing.B) {
	const period, refreshInterval = 100 * time.Millisecond, 2 * time.Second
	runOnEachStore(b, func(b *testing.B, open openBoxFunc) {
		box := open(fmt.Sprint("busy", time.Now().Unix()))
		defer func() { _ = box.Close() }()
		var handled atomic.Int64
		q := later.Handle(box, "q", func(context.Context, []byte) error { handled.Add(1); return nil }, admintest.LargeCapacity...)
		ctx, stop := context.WithCancel(b.Context())
		var producers sync.WaitGroup
		defer producers.Wait()
		defer stop()
		for range 64 {
			producers.Go(func() {
				for ctx.Err() == nil {
					if _, err := q.Push(ctx, admintest.SmallPayload); err != nil && ctx.Err() == nil {
						b.Error(err)
						return
					}
				}
			})
		}

		h, refresh := admin.Handler(admin.New(box)), admintest.NewQueueView("q", "pending")
		measureThroughput := func(withRefresh bool) (rate, seconds float64) {
			start, before, periodEnd := time.Now(), handled.Load(), time.After(period)
			if withRefresh {
				refresh.SendRequests(b, h)
			}
			<-periodEnd
			seconds = time.Since(start).Seconds()
			return float64(handled.Load()-before) / seconds, seconds
		}
		var pairCount, baselineRateSum, lost, lostSquared float64
		for b.Loop() {
			without, _ := measureThroughput(false)
			with, seconds := measureThroughput(true)
			jobs := (without - with) * seconds
			pairCount, baselineRateSum, lost, lostSquared = pairCount+1, baselineRateSum+without, lost+jobs, lostSquared+jobs*jobs
		}
		percent := 100 / (baselineRateSum / pairCount * refreshInterval.Seconds())
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(baselineRateSum/pairCount, "jobs/s")
		b.ReportMetric(lost/pairCount*percent, "%cost")
		b.ReportMetric(2*math.Sqrt((lostSquared-lost*lost/pairCount)/(pairCount-1)/pairCount)*percent, "%margin") // two standard errors
	})
}
