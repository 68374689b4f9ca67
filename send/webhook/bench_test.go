package webhook

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

// BenchmarkHangingEndpoints drains an on-disk backlog for 1,000 endpoints, with
// the default settings. It reports the throughput to the 900 that always respond,
// both while the other 100 respond and while they hang. Run it with -benchtime 1x.
func BenchmarkHangingEndpoints(b *testing.B) {
	for _, load := range []workload{{eventsPerEndpoint: 300}, {eventsPerEndpoint: 80, responseDelay: slowResponseDelay}} {
		b.Run(load.responseDelay.String()+"/none hang", func(b *testing.B) { load.runBenchmark(b, false) })
		b.Run(load.responseDelay.String()+"/100 hang", func(b *testing.B) { load.runBenchmark(b, true) })
	}
}

const slowResponseDelay = 20 * time.Millisecond

// A workload is CPU-bound if responseDelay is zero, and otherwise bound by the
// number of free workers.
type workload struct {
	eventsPerEndpoint int64
	responseDelay     time.Duration
}

func (l workload) runBenchmark(b *testing.B, someHang bool) {
	const endpointCount, hangingCount = 1000, 100
	var deliveredCount, detectedCount atomic.Int64
	url := newReceiver(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if someHang && detectedCount.Load() < hangingCount {
			time.Sleep(slowResponseDelay) // otherwise the backlog drains before the measurement starts
		} else {
			time.Sleep(l.responseDelay)
		}
		if n, _ := strconv.Atoi(r.URL.Path[1:]); n%(endpointCount/hangingCount) != 0 {
			deliveredCount.Add(1)
		} else if someHang {
			blockUntilCancelled(w, r)
		}
	})
	sender, err := New(Config{Allow: loopbackPrefixes, Lookup: func(_ context.Context, name string) (Endpoint, error) {
		return Endpoint{URL: url + "/" + name, Secrets: []string{testSecret}}, nil
	}})
	if err != nil {
		b.Fatal(err)
	}
	var failedTargets sync.Map
	box, err := later.Open(b.TempDir(), discardLogs, later.Grace(time.Millisecond),
		later.Around(func(ctx context.Context, send func(context.Context) error) error {
			err := send(ctx)
			if err == nil {
				return nil
			}
			if _, loaded := failedTargets.LoadOrStore(later.JobFrom(ctx).Target, true); !loaded {
				detectedCount.Add(1)
			}
			return err
		}))
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = box.Close() }()

	backlog, batch := Producer(box, "hooks", sender).Jobs(), make([]later.Item[[]byte], endpointCount)
	for i := range batch {
		batch[i] = later.Item[[]byte]{Value: eventBody, Options: []later.PushOption{later.Target(strconv.Itoa(i))}}
	}
	for range l.eventsPerEndpoint {
		if _, err := backlog.PushEach(b.Context(), batch); err != nil {
			b.Fatal(err)
		}
	}

	start := time.Now()
	Handle(box, "hooks", sender)
	if someHang {
		testutil.WaitUntil(b, "every hanging endpoint to fail", func() bool { return detectedCount.Load() >= hangingCount })
		b.ReportMetric(time.Since(start).Seconds(), "s-until-known")
		b.ReportMetric(float64(deliveredCount.Load()), "events-until-known")
	}
	start, before := time.Now(), deliveredCount.Load()
	testutil.WaitUntil(b, "the backlog to drain", func() bool { return deliveredCount.Load() >= (endpointCount-hangingCount)*l.eventsPerEndpoint })
	b.ReportMetric(float64(deliveredCount.Load()-before)/time.Since(start).Seconds(), "events/s")
	b.ReportMetric(float64(deliveredCount.Load()-before), "events")
	b.ReportMetric(0, "ns/op")
}
