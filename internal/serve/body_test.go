package serve

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
)

const chunkedHeader = "Transfer-Encoding: chunked"

func formatChunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

func TestBodiesNearSizeLimitsAreRelayedIntact(t *testing.T) {
	// The budget fits one body, so a missing release blocks the next request.
	fx := newFixture(t, func(s *Server) { s.bodies.budget = semaphore.NewWeighted(maxBodySize) })
	for _, size := range []int{1, smallBodySize, smallBodySize + 1, smallBodySize + 2, maxBodySize - 100} {
		body := strings.Repeat("0123456", size/7+1)[:size]
		fx.sendRequest("POST /to/q", body).expectStatus(http.StatusAccepted)
		fx.dial().write(formatRequestHead("POST /to/q", chunkedHeader) + formatChunk(body) + formatChunk("")).expectStatus(http.StatusAccepted)
		if sized, chunked := fx.receiveRequest(), fx.receiveRequest(); sized.body != body || chunked.body != body {
			t.Errorf("a body of %d bytes changed", size)
		}
	}
}

func TestOversizedRequestIsRefused(t *testing.T) {
	fx := newFixture(t, func(s *Server) { s.bodies.budget = semaphore.NewWeighted(maxBodySize) })
	// These two are answered before any of the body is sent.
	fx.dial().write(formatRequestHead("POST /to/q", formatContentLength(maxBodySize+1))).expectStatus(http.StatusRequestEntityTooLarge)
	fx.dial().write(formatRequestHead("POST /to/q", formatContentLength(1<<30), "Expect: 100-continue")).expectStatus(http.StatusRequestEntityTooLarge)

	body := strings.Repeat("x", maxBodySize)
	fx.dial().write(formatRequestHead("POST /to/q", chunkedHeader) + formatChunk(body) + formatChunk("x")).expectStatus(http.StatusRequestEntityTooLarge)
	// The body fits, but not with its method and path.
	fx.sendRequest("POST /to/q", body).expectStatus(http.StatusRequestEntityTooLarge)

	res, err := http.ReadResponse(fx.sendRequest("POST /to/q", "", "X-Big: "+body[:2*maxHeaderSize]).responses, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("oversized headers: %v, %v", res, err)
	}
	fx.assertNothingStored()
}

func TestStalledBodyTimesOut(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, func(s *Server) { s.bodies.bodyTimeout = 250 * time.Millisecond })
	for _, size := range []int{10, 2 * smallBodySize} {
		fx.dial().write(formatTruncatedRequest(size)).expectStatus(http.StatusRequestTimeout)
	}
	fx.assertNothingStored()
}

func TestTruncatedOrMalformedBodyIsRefused(t *testing.T) {
	fx := newFixture(t)
	for _, size := range []int{10, 2 * smallBodySize} {
		client := fx.dial().write(formatTruncatedRequest(size))
		if err := client.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		client.expectStatus(http.StatusBadRequest)
	}
	fx.dial().write(formatRequestHead("POST /to/q", chunkedHeader) + "not a chunk\r\n").expectStatus(http.StatusBadRequest)
	fx.assertNothingStored()
}

// formatTruncatedRequest returns a request whose body has size bytes, one fewer than its Content-Length.
func formatTruncatedRequest(size int) string {
	return formatRequestHead("POST /to/q", formatContentLength(size+1)) + strings.Repeat("x", size)
}

func TestBodyBudgetLimitsOnlyLargeBodies(t *testing.T) {
	const uploads, admittedUploads = 40, largeBodyBudget / maxBodySize
	fx := newFixture(t, func(s *Server) { s.bodies.budgetTimeout = 100 * time.Millisecond })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	// Each upload stalls after smallBodySize+1 bytes. Those that exceed the budget get status 503.
	partialRequest := formatRequestHead("POST /to/q", formatContentLength(maxBodySize)) + strings.Repeat("x", smallBodySize+1)
	statusLines := make(chan string, uploads)
	for range uploads {
		client := fx.dial().write(partialRequest)
		go func() {
			status := make([]byte, len("HTTP/1.1 503"))
			_, _ = io.ReadFull(client, status)
			statusLines <- string(status)
		}()
	}
	for range uploads - admittedUploads {
		if got := <-statusLines; got != "HTTP/1.1 503" {
			t.Fatalf("got %q", got)
		}
	}
	fx.assertNothingStored()

	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2*largeBodyBudget {
		t.Errorf("%d uploads took %d MiB", uploads, allocated>>20)
	}
}
