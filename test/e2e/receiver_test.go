package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// A receivedRequest is a request whose body the receiver has read completely.
type receivedRequest struct {
	uri, id, body string
	header        http.Header
}

// A receiver is an HTTP server that responds with 503 while offline is set. It keeps
// listening, so that no other process can bind its port.
type receiver struct {
	net.Listener
	url     string
	offline atomic.Bool
	refused chan struct{}
}

// newReceiver returns a receiver that responds with the status that respond returns.
func newReceiver(t *testing.T, respond func(r *http.Request, actual receivedRequest) int) *receiver {
	result := &receiver{refused: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, err := io.ReadAll(r.Body); {
		case err != nil:
		case result.offline.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
			select {
			case result.refused <- struct{}{}:
			default:
			}
		default:
			w.WriteHeader(respond(r, receivedRequest{r.RequestURI, r.Header.Get("Idempotency-Key"), string(body), r.Header}))
		}
	}))
	t.Cleanup(server.Close)
	result.Listener, result.url = server.Listener, server.URL
	return result
}

// newRecordingReceiver responds with 200, and sends each request to the returned channel.
func newRecordingReceiver(t *testing.T, capacity int) (*receiver, <-chan receivedRequest) {
	received := make(chan receivedRequest, capacity)
	return newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		received <- actual
		return http.StatusOK
	}), received
}
