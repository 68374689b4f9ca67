package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

func TestServeDeliversBacklogInOrderAfterKill(t *testing.T) {
	t.Parallel()
	// Each client pushes sequentially, so its requests have a defined order.
	const clientCount, requestsPerClient = 10, 1000
	dir := t.TempDir()
	receiver, received := newRecordingReceiver(t, 2*clientCount*requestsPerClient)
	receiver.offline.Store(true)
	args := []string{"--to", "laps=" + receiver.url}

	first := startServe(t, dir, args...)
	var pushers sync.WaitGroup
	for client := range clientCount {
		pushers.Go(func() {
			for sequence := range requestsPerClient {
				if status, response := first.postRequest(fmt.Sprint("/to/laps/", client), strconv.Itoa(sequence)); status != http.StatusAccepted {
					t.Errorf("client %d, request %d: %d %s", client, sequence, status, response)
					return
				}
			}
		})
	}
	pushers.Wait()
	first.kill()

	second := startServe(t, dir, args...)
	second.pushRequest("/to/laps/finish", "0")
	// Wait for two refused requests, because one could be from the first process.
	testutil.Receive(t, "a refused request", receiver.refused)
	testutil.Receive(t, "a refused request", receiver.refused)
	receiver.offline.Store(false)

	next := map[string]int{}
	for range clientCount * requestsPerClient {
		actual := testutil.Receive(t, "a request", received)
		if actual.uri == "/finish" || actual.body != strconv.Itoa(next[actual.uri]) {
			t.Fatalf("got request %s of %s after %v", actual.body, actual.uri, next)
		}
		next[actual.uri]++
	}
	if actual := testutil.Receive(t, "a request", received); actual.uri != "/finish" {
		t.Fatalf("got request %s of %s, expected the request pushed after the restart", actual.body, actual.uri)
	}
}

func TestServeRepeatsOnlyInFlightRequestAfterKill(t *testing.T) {
	t.Parallel()
	const requestCount, killInterval = 250, 60
	random := rand.NewChaCha8([32]byte{1})
	bodies := make([]string, requestCount)
	for i := range bodies {
		body := make([]byte, random.Uint64()%30_000)
		_, _ = random.Read(body)
		bodies[i] = string(body)
	}
	formatURI := func(i int) string { return fmt.Sprintf("/hook%%2F%d?n=%d&x=%%ff", i, i) }

	// The test goroutine supplies each status, so that it can kill the process between a request and its response.
	received, statuses := make(chan receivedRequest), make(chan int)
	flaky := newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		select {
		case received <- actual:
		case <-t.Context().Done():
		}
		select {
		case status := <-statuses:
			if status == 0 {
				panic(http.ErrAbortHandler)
			}
			return status
		case <-t.Context().Done():
			return http.StatusServiceUnavailable
		}
	})
	flaky.offline.Store(true)
	dir := t.TempDir()
	writeConfig(t, dir, fmt.Sprintf("[queues.hooks]\nurl = %q\nretry_every = '1ms'", flaky.url))
	later := startServe(t, dir, "--config", "later.toml")
	restart := func() {
		later.kill()
		later = startServe(t, dir, "--config", "later.toml")
	}

	responses := make([]string, requestCount)
	for i, body := range bodies {
		responses[i] = later.pushRequest("/to/hooks"+formatURI(i), body)
	}
	restart()
	flaky.offline.Store(false)

	assertNextRequest := func(i int) {
		t.Helper()
		actual := testutil.Receive(t, "a request", received)
		if actual.uri != formatURI(i) || actual.body != bodies[i] || !strings.Contains(responses[i], strconv.Quote(actual.id)) {
			t.Fatalf("got %s with %d bytes and ID %q, expected %s with %d bytes and %s", actual.uri, len(actual.body), actual.id, formatURI(i), len(bodies[i]), responses[i])
		}
	}
	failures := []int{0, http.StatusBadRequest, http.StatusFound, http.StatusInternalServerError, http.StatusServiceUnavailable}
	for i := range requestCount {
		assertNextRequest(i)
		for random.Uint64()%5 == 0 {
			statuses <- failures[random.Uint64()%uint64(len(failures))]
			assertNextRequest(i)
		}
		if i%killInterval == killInterval-1 {
			later.kill()
			statuses <- http.StatusOK
			restart()
			assertNextRequest(i)
		}
		statuses <- http.StatusOK
	}

	later.sendSignal(syscall.SIGTERM)
	later.waitForExit()
	restart()
	later.pushRequest("/to/hooks/last", "")
	if actual := testutil.Receive(t, "a request", received); actual.uri != "/last" {
		t.Fatalf("%s arrived again after a graceful shutdown", actual.uri)
	}
}
