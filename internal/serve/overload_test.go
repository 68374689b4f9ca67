package serve

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

func (c rawClient) assertClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.responses); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %q and %v, expected EOF", rest, err)
	}
}

// beginPush starts a request, and returns when the server is waiting for its one-byte body.
func (fx *fixture) beginPush() rawClient {
	c := fx.dial().write(formatRequestHead("POST /to/q", formatContentLength(1), "Expect: 100-continue"))
	c.expectStatus(http.StatusContinue)
	return c
}

func TestLimitListenerRefusesOnlyExcessConnections(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, func(s *Server) { s.limits.maxConnections, s.limits.minIdleBeforeEviction = 2, 0 })
	first, second := fx.beginPush(), fx.beginPush()
	for range 10 {
		overLimit := fx.sendRequest("POST /to/q", strings.Repeat("x", 1<<20))
		if got := overLimit.expectStatus(http.StatusServiceUnavailable); got.header.Get("Retry-After") == "" {
			t.Error("the refusal has no Retry-After")
		}
		overLimit.assertClosed()
		_ = overLimit.Close()
	}
	fx.dial().assertClosed()

	first.write("1").expectStatus(http.StatusAccepted)
	second.write("2").expectStatus(http.StatusAccepted)
	if got := fx.receiveRequest().body + fx.receiveRequest().body; got != "12" {
		t.Errorf("got %q", got)
	}
}

func TestLimitListenerEvictsIdleConnections(t *testing.T) {
	fx := newFixture(t, func(s *Server) {
		s.limits.maxConnections, s.limits.minIdleBeforeEviction, s.limits.headerTimeout = 2, 0, time.Hour
	})
	pushing, silent := fx.beginPush(), fx.dial()
	idle := fx.sendRequest("GET /healthz", "")
	idle.expectStatus(http.StatusOK)
	silent.assertClosed()

	// The response can arrive before the server marks the connection as idle, so retry.
	testutil.WaitUntil(t, "the eviction of the idle connection", func() bool {
		next := fx.sendRequest("GET /healthz", "")
		if status, _ := next.responses.Peek(12); string(status) == "HTTP/1.1 200" {
			return true
		}
		_ = next.Close()
		return false
	})
	idle.assertClosed()
	pushing.write("1").expectStatus(http.StatusAccepted)
}

func TestSlowHeadersTimeOut(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, func(s *Server) { s.limits.headerTimeout = 2 * time.Second })
	silent := fx.dial()
	for _, slow := range []rawClient{fx.dial().write("PO"), fx.dial().write("POST /to/q HTTP/1.1\r\nHost: localhost\r\nX-Half")} {
		slow.expectStatus(http.StatusRequestTimeout)
		slow.assertClosed()
	}
	silent.assertClosed()
	fx.assertNothingStored()
}

func TestHeaderLineLimitExcludesBodyLines(t *testing.T) {
	fx := newFixture(t)
	makeHeaderLines := func(n int) (header []string) {
		for i := range n {
			header = append(header, fmt.Sprintf("X-%d: %40d", i, i))
		}
		return header
	}
	const implicitLineCount = 2 // Host and Content-Length
	fx.sendRequest("POST /to/q", "", makeHeaderLines(maxHeaderLines-implicitLineCount+1)...).expectStatus(http.StatusRequestHeaderFieldsTooLarge)
	fx.dial().write("POST /to/q HTTP/1.1\r\n" + strings.Repeat("a:\r\n", maxHeaderLines+1)).expectStatus(http.StatusRequestHeaderFieldsTooLarge)
	fx.assertNothingStored()

	body, c := strings.Repeat("\n", 10_000), fx.dial()
	for range 3 {
		c.write(formatRequestHead("POST /to/q", append(makeHeaderLines(maxHeaderLines-implicitLineCount), formatContentLength(len(body)))...) + body).expectStatus(http.StatusAccepted)
	}
}

func TestResponseDoesNotWaitForUnusedBody(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, func(s *Server) { s.bodies.bodyTimeout = time.Hour })
	for stalled, status := range map[rawClient]int{
		fx.dial().write(formatRequestHead("POST /to/absent", formatContentLength(9))):        http.StatusNotFound,
		fx.dial().write(formatRequestHead("POST /to/q", chunkedHeader, "Host: example.org")): http.StatusForbidden,
		fx.dial().write(formatRequestHead("GET /healthz", formatContentLength(9))):           http.StatusOK,
	} {
		stalled.expectStatus(status)
		stalled.assertClosed()
	}
}

func TestWriteTimesOutIfClientDoesNotRead(t *testing.T) {
	writeErr := make(chan error, 1)
	fx := newFixture(t, func(s *Server) {
		s.limits.writeTimeout = 100 * time.Millisecond
		s.Metrics = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, err := w.Write(make([]byte, 64<<20))
			writeErr <- err
		})
	})
	fx.sendRequest("GET /metrics", "")
	if testutil.Receive(t, "the write to return", writeErr) == nil {
		t.Error("the write succeeded, expected a timeout")
	}
}

func TestAPIBodiesCountAgainstBodyBudget(t *testing.T) {
	fx := newFixture(t, func(s *Server) {
		s.bodies.budgetTimeout = time.Millisecond
		s.bodies.budget.TryAcquire(largeBodyBudget)
		s.Admin = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	})
	fx.sendRequest("POST /api/v1/push", strings.Repeat("x", smallBodySize+1)).expectStatus(http.StatusServiceUnavailable)
	fx.dial().write(formatRequestHead("POST /api/v1/push", formatContentLength(maxAPIBodySize+1))).expectStatus(http.StatusRequestEntityTooLarge)
	if got := fx.sendRequest("POST /api/v1/push", `{"id": "echo"}`).expectStatus(http.StatusOK); got.ID != "echo" {
		t.Errorf("the API got %+v", got)
	}
}
