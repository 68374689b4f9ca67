package relay

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

// The outcomes of a job, as observeOutcome returns them.
const (
	outcomeRetry  = "retried as a new attempt"
	outcomeOutage = "retried without counting an attempt"
	outcomeDone   = "done"
	outcomeDead   = "dead"
)

// observeOutcome serves a job's first request with firstHandler and any other with
// status 200, and returns the job's outcome.
func observeOutcome(t *testing.T, config Config, key string, firstHandler http.HandlerFunc, opts ...later.QueueOption) string {
	t.Helper()
	var failed atomic.Bool
	config.URL = newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		if !failed.Swap(true) {
			firstHandler(w, r)
		}
	}).URL
	relay := newRelay(t, config)
	opts = append(opts, later.RetryEvery(time.Millisecond))
	if config.Ordered {
		opts = append(opts, later.Ordered())
	}
	attempts := make(chan later.Job, 10)
	q := later.Handle(newBox(t), "q", func(ctx context.Context, payload []byte) error {
		attempts <- later.JobFrom(ctx)
		return relay.Send(ctx, payload)
	}, opts...)
	mustPush(t, q, postRequest, later.Key(key))
	testutil.Receive(t, "the first attempt", attempts)

	// Poll, because there is no notification when a job is dead.
	for deadline := time.Now().Add(testutil.WaitTimeout); time.Now().Before(deadline); {
		select {
		case retry := <-attempts:
			if retry.Attempt == 1 {
				return outcomeOutage
			}
			return outcomeRetry
		case <-time.After(time.Millisecond):
		}
		stats, err := q.Stats(t.Context())
		switch {
		case err != nil:
			t.Fatal(err)
		case stats.Dead == 1:
			return outcomeDead
		case stats.Pending == 0 && len(attempts) == 0:
			return outcomeDone
		}
	}
	return "timed out"
}

func TestSendClassifiesStatusCodes(t *testing.T) {
	clientErrors := []int{400, 410, 413, 415, 422}
	for _, test := range []struct {
		config   Config
		key      string
		statuses []int
		expected string
	}{
		{Config{}, "", []int{200, 201, 202, 204, 299}, outcomeDone},
		{Config{}, "", []int{301, 304, 401, 403, 404, 408, 409, 500, 501, 502, 504, 599}, outcomeRetry},
		{Config{}, "", []int{429, 503}, outcomeOutage},
		{Config{OutageOn: []int{}}, "", []int{429, 503}, outcomeRetry},
		{Config{OutageOn: []int{400, 410, 502}}, "", []int{400, 410, 502}, outcomeOutage},
		{Config{OutageOn: []int{502}}, "", []int{429, 503, 504}, outcomeRetry},
		{Config{}, "", clientErrors, outcomeDead},
		{Config{}, "key", clientErrors, outcomeRetry},
		{Config{Ordered: true}, "", clientErrors, outcomeRetry},
		{Config{GiveUpOn: []int{}}, "", clientErrors, outcomeRetry},
		{Config{GiveUpOn: []int{404}}, "", clientErrors, outcomeRetry},
		{Config{Ordered: true, GiveUpOn: []int{302, 404, 503}}, "", []int{302, 404, 503}, outcomeDead},
	} {
		for _, status := range test.statuses {
			actual := observeOutcome(t, test.config, test.key, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
			if actual != test.expected {
				t.Errorf("%d with key %q and %+v: %s, expected %s", status, test.key, test.config, actual, test.expected)
			}
		}
	}
}

func TestSendCountsClosedConnectionAndMalformedResponseAsAttempt(t *testing.T) {
	for _, response := range []string{"", "not HTTP\r\n\r\n"} {
		if actual := observeOutcome(t, Config{}, "", newRawReceiver(t, response).Config.Handler.ServeHTTP); actual != outcomeRetry {
			t.Errorf("response %q: %s", response, actual)
		}
	}
}

func TestSendDoesNotResendWhenReusedConnectionCloses(t *testing.T) {
	for _, body := range []string{"", "body"} {
		var requestCount atomic.Int32
		relay := newRelay(t, Config{URL: newReceiver(t, func(http.ResponseWriter, *http.Request) {
			if requestCount.Add(1) > 1 {
				panic(http.ErrAbortHandler)
			}
		}).URL})
		req := Request{Method: http.MethodPost, Body: []byte(body)}
		if first, second := sendOnce(t, relay, req), sendOnce(t, relay, req); first != nil || second == nil || requestCount.Load() != 2 {
			t.Errorf("body %q: got %v and %v after %d requests, expected 2", body, first, second, requestCount.Load())
		}
	}
}

func TestSendCountsResponseTimeoutAsAttempt(t *testing.T) {
	t.Parallel()
	blockUntilCancelled := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	if actual := observeOutcome(t, Config{}, "", blockUntilCancelled, later.Timeout(2*time.Second)); actual != outcomeRetry {
		t.Error(actual)
	}
}

func TestSendDoesNotFollowRedirects(t *testing.T) {
	page := newReceiver(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	for _, status := range []int{301, 302, 303, 307, 308} {
		if actual := observeOutcome(t, Config{}, "", http.RedirectHandler(page.URL, status).ServeHTTP); actual != outcomeRetry {
			t.Errorf("%d: %s", status, actual)
		}
	}
}

func TestRetryAfterDelaysAllJobsOfQueue(t *testing.T) {
	t.Parallel()
	const jobCount = 5
	var rejected atomic.Bool
	rejectionTimes, requests := make(chan time.Time, 1), make(chan time.Time, jobCount)
	receiver := newReceiver(t, func(w http.ResponseWriter, _ *http.Request) {
		if rejected.Swap(true) {
			requests <- time.Now()
			return
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		rejectionTimes <- time.Now()
	})
	q := later.Handle(newBox(t), "q", newRelay(t, Config{URL: receiver.URL}).Send,
		later.Workers(1), later.MaxAttempts(1), later.RetryEvery(time.Millisecond))
	for i := range jobCount {
		mustPush(t, q, postRequest, later.Key(strconv.Itoa(i)))
	}
	rejectionTime := testutil.Receive(t, "the 429 response", rejectionTimes)
	for range jobCount {
		if elapsed := testutil.Receive(t, "a request", requests).Sub(rejectionTime); elapsed < time.Second {
			t.Errorf("a request arrived after %v, expected at least 1s", elapsed)
		}
	}
}

func TestSendErrorNamesCauseWithoutSecrets(t *testing.T) {
	for _, test := range []struct{ scheme, response, expected string }{
		{"http", "HTTP/1.1 500 hunter2\r\nX-Echo: hunter2\r\n\r\nhunter2", "answered 500 Internal Server Error"},
		{"http", "HTTP/1.1 500 \x00\xffhunter2\r\n\r\n\x00\xff", "answered 500"},
		{"http", "HTTP/1.1 302 Found\r\nLocation: /%hunter2\r\n\r\n", "not followed"},
		{"http", "HTTP/1.1 101 hunter2\r\nConnection: upgrade\r\nUpgrade: hunter2\r\n\r\n", "answered 101"},
		{"http", "POST /hunter2?key=hunter2 HTTP/1.1\r\n\r\n", "not HTTP"},
		{"http", "HTTP/1.1 200 OK\r\nhunter2\r\n\r\n", "not HTTP"},
		{"http", "HTTP/1.1 200 OK\r\nContent-Length: hunter2\r\n\r\n", "not HTTP"},
		{"http", "", "closed"},
		{"https", "", "TLS"},
	} {
		host := newRawReceiver(t, test.response).Listener.Addr().String()
		assertSendError(t, test.scheme, host, test.expected)
	}
	closed := newReceiver(t, http.NotFound)
	closed.Close()
	assertSendError(t, "http", closed.Listener.Addr().String(), "refused")
}

func assertSendError(t *testing.T, scheme, host, expected string) {
	t.Helper()
	secret := http.Header{"X-Key": {"hunter2"}}
	relay := newRelay(t, Config{URL: fmt.Sprintf("%s://u:hunter2@%s/hunter2?key=hunter2", scheme, host), Header: secret})
	actual := fmt.Sprint(sendOnce(t, relay, Request{Method: "GET", Path: "/hunter2", Query: "?hunter2", Header: secret}))
	if !strings.Contains(actual, host) || !strings.Contains(actual, expected) || strings.Contains(actual, "hunter2") {
		t.Errorf("got %q, expected the host, %q and no secret", actual, expected)
	}
}
