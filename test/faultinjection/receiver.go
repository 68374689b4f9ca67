//go:build linux

package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later/test/history"
)

// A receiver is the HTTP target of every process. It fails 1% of the attempts.
type receiver struct {
	tb      testing.TB
	history *history.History

	isDown         atomic.Bool // responds with 503
	dropsResponses atomic.Bool // processes jobs, and closes the connection without a response

	requestCount, successCount, droppedResponseCount atomic.Int64
}

// A receiverEndpoint serves one process. It is disconnected before the process is killed:
// otherwise a request that was still unread would be recorded after those of the next
// owner.
type receiverEndpoint struct {
	*receiver
	mu             sync.RWMutex
	isDisconnected bool
}

func (e *receiverEndpoint) disconnect() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.isDisconnected = true
}

func (e *receiverEndpoint) recordAttempt(name, id string) (end func(history.Outcome)) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.isDisconnected {
		panic(http.ErrAbortHandler)
	}
	return e.history.RecordAttempt(name, id)
}

func (e *receiverEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	j, ok := parseJob(path.Base(r.URL.Path))
	if !ok || j.size != len(body) || !bytes.Equal(body, j.generateBody()) {
		e.tb.Errorf("a damaged job was sent: %.80q, with %d bytes", r.URL.Path, len(body))
		return
	}
	end := e.recordAttempt(j.name(), r.Header.Get("Webhook-Id"))
	e.requestCount.Add(1)
	time.Sleep(rand.N(4 * time.Millisecond)) // so that a fault finds jobs in flight

	switch {
	case e.isDown.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case j.isRejected():
		end(history.Rejected)
		w.WriteHeader(http.StatusUnprocessableEntity)
	case rand.IntN(100) == 0:
		w.WriteHeader(http.StatusInternalServerError)
	default:
		end(history.Succeeded)
		if e.successCount.Add(1); e.dropsResponses.Load() {
			e.droppedResponseCount.Add(1)
			panic(http.ErrAbortHandler)
		}
	}
}
