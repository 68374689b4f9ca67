package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/later-queue/later"
)

const outageKeyCount = 2000

var outageMeasures = []measure{
	{
		name: "outage-unavailable", title: "`Unavailable`", isScenario: true,
		supports: matchOnly(laterSystem), run: newOutageRun(later.Unavailable(errReceiverDown)),
	},
	{
		name: "outage-errors", title: "plain errors", isScenario: true,
		supports: matchOnly(laterSystem, riverSystem, asynqSystem), run: newOutageRun(errReceiverDown),
	},
}

// newOutageRun pushes one job per key at the start of the receiver's outage. The handler returns
// handlerErr for status 503.
func newOutageRun(handlerErr error) func(context.Context, trial) (metricValues, error) {
	return func(ctx context.Context, t trial) (metricValues, error) {
		r := &receiver{checker: newDeliveryChecker(t.Load.Payloads, outageKeyCount, 0)}
		server := httptest.NewServer(r)
		defer server.Close()
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: riverExampleWorkers}}
		keys := 0
		if findSystem(t.System).keyed {
			keys = outageKeyCount
		}
		var result metricValues
		err := t.withQueue(ctx, queueConfig{useDefaults: true}, func(q queue) error {
			if err := q.Start(ctx, newPostHandler(client, server.URL, handlerErr)); err != nil {
				return err
			}
			_, err := t.measureTime(func() error {
				end := r.startOutage(t.Load.Outage)
				if err := produceJobs(ctx, q, t.Load.Payloads, outageKeyCount, keys); err != nil {
					return err
				}
				recovered := waitForEvent(time.Until(end)+measuredWaitTimeout, r.checker.done)
				result = r.computeMetrics(recovered)
				if recovered {
					return r.checker.waitForCompletion(ctx, q)
				}
				return checkNoJobLost(ctx, q, r.checker)
			})
			return err
		})
		return result, err
	}
}

// checkNoJobLost checks that the jobs which have not arrived yet are still stored.
func checkNoJobLost(ctx context.Context, q queue, l *deliveryChecker) error {
	pending, err := q.Pending(ctx)
	if missing := int(l.missingCount.Load()); err == nil && pending < missing {
		return fmt.Errorf("%d jobs have not arrived, but only %d are pending", missing, pending)
	}
	return errors.Join(err, l.err())
}

func newPostHandler(client *http.Client, url string, handlerErr error) handler {
	return func(ctx context.Context, payload []byte) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(payload))
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close() // it is empty
		if response.StatusCode != http.StatusOK {
			return handlerErr
		}
		return nil
	}
}

// A receiver responds with status 503 until its outage ends.
type receiver struct {
	checker *deliveryChecker

	mu                            sync.Mutex
	outageEnd                     time.Time
	rejectedCount                 int
	firstSuccessAt, lastSuccessAt time.Time // successes
}

func (r *receiver) startOutage(duration time.Duration) (end time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outageEnd = time.Now().Add(duration)
	return r.outageEnd
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	payload, err := io.ReadAll(request.Body)
	if err != nil || !r.recordRequest() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	_ = r.checker.recordDelivery(request.Context(), payload) // errors are reported by waitForCompletion
}

func (r *receiver) recordRequest() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if now.Before(r.outageEnd) {
		r.rejectedCount++
		return false
	}
	if r.firstSuccessAt.IsZero() {
		r.firstSuccessAt = now
	}
	r.lastSuccessAt = now
	return true
}

func (r *receiver) computeMetrics(recovered bool) metricValues {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := metricValues{wastedRequests: float64(r.rejectedCount), firstSuccess: timedOut, lastSuccess: timedOut}
	if !r.firstSuccessAt.IsZero() {
		result[firstSuccess] = r.firstSuccessAt.Sub(r.outageEnd).Seconds()
	}
	if recovered {
		result[lastSuccess] = r.lastSuccessAt.Sub(r.outageEnd).Seconds()
	}
	return result
}
