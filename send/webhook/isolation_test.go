package webhook

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/internal/pipehttp"
)

func TestHangingEndpointsLeaveOthersThreeQuartersOfTheirRate(t *testing.T) {
	baselineCount, actualCount := countDeliveries(t, false), countDeliveries(t, true)
	t.Logf("%d deliveries with no hanging endpoint, and %d with 100", baselineCount, actualCount)
	if 4*actualCount < 3*baselineCount {
		t.Errorf("got %d deliveries, expected at least three quarters of %d", actualCount, baselineCount)
	}
}

// countDeliveries drains a backlog for 1,000 endpoints in virtual time. It counts the events
// that 900 of them receive in a fixed interval, which starts once the other 100 have timed out.
func countDeliveries(t *testing.T, someHang bool) (count int64) {
	const endpointCount, warmUp = 1000, 4 * DefaultTimeout
	responseDelay := testutil.SelectByTier(2*time.Second, 500*time.Millisecond)
	interval := testutil.SelectByTier(2*DefaultTimeout, 4*DefaultTimeout)
	synctest.Test(t, func(t *testing.T) {
		var deliveredCount atomic.Int64
		a := newTestApp(t, nil)
		a.sender.transport.DialContext = pipehttp.StartServer(t, func(w http.ResponseWriter, r *http.Request) {
			mayHang := strings.HasSuffix(r.URL.Path, "0")
			if mayHang && someHang {
				blockUntilCancelled(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case <-time.After(responseDelay):
			case <-r.Context().Done():
			}
			if !mayHang {
				deliveredCount.Add(1)
			}
		})
		batch := make([]later.Item[[]byte], endpointCount)
		for i := range batch {
			name := strconv.Itoa(i)
			a.setEndpoint(name, "http://shop.example/"+name, testSecret)
			batch[i] = later.Item[[]byte]{Value: eventBody, Options: []later.PushOption{later.Target(name)}}
		}
		for range 2 * DefaultWorkers * int((warmUp+interval)/responseDelay) / endpointCount {
			if _, err := a.Jobs().PushEach(t.Context(), batch); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(warmUp + responseDelay/2) // between two rounds of responses
		deliveredCount.Store(0)
		time.Sleep(interval)
		count = deliveredCount.Load()
	})
	return count
}
