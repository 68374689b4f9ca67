package relay

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/internal/pipehttp"
)

const (
	responseDelay   = 50 * time.Millisecond
	closeConnection = 0 // in place of a status
)

// A virtualRelay is a queue, its relay and their receiver, in a synctest bubble.
type virtualRelay struct {
	t     *testing.T
	queue *later.Queue[[]byte]

	mu           sync.Mutex
	arrivalTimes map[string][]time.Time // by request body
}

func newVirtualRelay(t *testing.T, config Config, selectStatus func(body string) int, opts ...later.QueueOption) *virtualRelay {
	v := &virtualRelay{t: t, arrivalTimes: map[string][]time.Time{}}
	config.URL = "http://127.0.0.1"
	relay := newRelay(t, config)
	relay.transport.DialContext = pipehttp.StartServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		v.mu.Lock()
		v.arrivalTimes[string(body)] = append(v.arrivalTimes[string(body)], time.Now())
		v.mu.Unlock()
		select {
		case <-time.After(responseDelay):
		case <-r.Context().Done():
		}
		status := selectStatus(string(body))
		if status == closeConnection {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	})
	if config.Ordered {
		opts = append(opts, later.Ordered())
	}
	v.queue = later.Handle(newBox(t), "q", relay.Send, opts...)
	return v
}

func (v *virtualRelay) pushBody(body string, opts ...later.PushOption) {
	mustPush(v.t, v.queue, Request{Method: http.MethodPost, Body: []byte(body)}, opts...)
}

// pushBacklog pushes the bodies "0" to jobCount-1.
func (v *virtualRelay) pushBacklog(jobCount int) {
	for i := range jobCount {
		v.pushBody(strconv.Itoa(i))
	}
}

func (v *virtualRelay) getArrivalTimes(body string) []time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.arrivalTimes[body])
}

func (v *virtualRelay) assertCounts(expectedPending, expectedDead int) {
	v.t.Helper()
	if stats, err := v.queue.Stats(v.t.Context()); err != nil || stats.Pending != expectedPending || stats.Dead != expectedDead {
		v.t.Fatalf("got %+v, %v, expected %d pending and %d dead", stats, err, expectedPending, expectedDead)
	}
}

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestMaxAttemptsBoundsSendsWhenReceiverMayHaveActed(t *testing.T) {
	const jobCount = 50
	for _, status := range []int{500, 502, 504, closeConnection} {
		for _, ordered := range []bool{false, true} {
			runInBubble(t, fmt.Sprintf("status %d ordered %t", status, ordered), func(t *testing.T) {
				v := newVirtualRelay(t, Config{Ordered: ordered}, func(string) int { return status }, later.MaxAttempts(2))
				v.pushBacklog(jobCount)
				time.Sleep(5 * time.Minute)
				v.assertCounts(0, jobCount)
				for i := range jobCount {
					if sendCount := len(v.getArrivalTimes(strconv.Itoa(i))); sendCount != 2 {
						t.Errorf("job %d was sent %d times, expected 2", i, sendCount)
					}
				}
			})
		}
	}
}

func TestValidRequestsAreNotDelayedByFailingOnes(t *testing.T) {
	for _, status := range []int{500, 404, 502} {
		for _, hasKeys := range []bool{false, true} {
			runInBubble(t, fmt.Sprintf("status %d keys %t", status, hasKeys), func(t *testing.T) {
				isValid := func(body string) bool { n, _ := strconv.Atoi(body); return n%100 == 99 }
				v := newVirtualRelay(t, Config{}, func(body string) int {
					if isValid(body) {
						return http.StatusOK
					}
					return status
				})
				for i := range testutil.SelectByTier(500, 3000) {
					body, key := strconv.Itoa(i), ""
					if hasKeys {
						key = body
					}
					v.pushBody(body, later.Key(key))
					time.Sleep(2 * responseDelay)
					if sendCount := len(v.getArrivalTimes(body)); isValid(body) && sendCount != 1 {
						t.Fatalf("job %d was sent %d times within %v, expected once", i, sendCount, 2*responseDelay)
					}
				}
			})
		}
	}
}

func TestOrderedRelayRetriesAtLeastEvery30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxGap = 30*time.Second + responseDelay
		recoversAt := time.Now().Add(time.Hour)
		v := newVirtualRelay(t, Config{Ordered: true}, func(string) int {
			if time.Now().Before(recoversAt) {
				return http.StatusInternalServerError
			}
			return http.StatusOK
		})
		v.pushBacklog(20)
		time.Sleep(time.Hour + maxGap + 2*time.Second)
		v.assertCounts(0, 0)
		arrivals := v.getArrivalTimes("0")
		for i := 1; i < len(arrivals); i++ {
			if gap := arrivals[i].Sub(arrivals[i-1]); gap > maxGap {
				t.Fatalf("send %d followed a gap of %v, expected at most %v", i, gap, maxGap)
			}
		}
	})
}

// nginx responds with 400 to every plain HTTP request on a TLS port.
func TestDefault400KeepsBacklogUntilRequestsSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobCount, finalRefusalCount = 200, 5
		var isCorrected atomic.Bool
		v := newVirtualRelay(t, Config{}, func(body string) int {
			if isCorrected.Load() && body != "invalid" {
				return http.StatusOK
			}
			return http.StatusBadRequest
		})
		v.pushBacklog(jobCount)
		time.Sleep(time.Minute)
		v.pushBody("invalid")
		time.Sleep(10 * time.Minute)
		v.assertCounts(jobCount+1-finalRefusalCount, finalRefusalCount)

		isCorrected.Store(true)
		time.Sleep(time.Minute)
		v.assertCounts(0, finalRefusalCount+1)
	})
}

func TestGiveUpOn400IsAlwaysFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVirtualRelay(t, Config{GiveUpOn: []int{400}}, func(string) int { return http.StatusBadRequest })
		v.pushBacklog(50)
		time.Sleep(time.Second)
		v.assertCounts(0, 50)
	})
}
