package relay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/internal/httpsend"
)

var postRequest = Request{Method: http.MethodPost}

func newReceiver(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

type recordedRequest struct {
	*http.Request
	body string
}

func newRecorder(t *testing.T) (*httptest.Server, <-chan recordedRequest) {
	requests := make(chan recordedRequest, 10)
	return newReceiver(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- recordedRequest{r, string(body)}
	}), requests
}

// newRawReceiver responds to each request with text, which need not be HTTP, and
// closes the connection.
func newRawReceiver(t *testing.T, text string) *httptest.Server {
	return newReceiver(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	})
}

func newRelay(t testing.TB, config Config) *Relay {
	t.Helper()
	relay, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(relay.CloseIdleConnections)
	return relay
}

func newBox(t testing.TB) *later.Box {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)), later.Grace(time.Millisecond))
	t.Cleanup(func() { _ = box.Close() }) // the error only reports pending jobs
	return box
}

func mustPush(t testing.TB, q *later.Queue[[]byte], req Request, opts ...later.PushOption) later.ID {
	t.Helper()
	id, err := Push(t.Context(), q, req, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// sendOnce makes one attempt at req, as a real job, and returns the result of Send.
func sendOnce(t *testing.T, relay *Relay, req Request) error {
	t.Helper()
	result := make(chan error, 1)
	q := later.Handle(newBox(t), "q", func(ctx context.Context, payload []byte) error {
		result <- relay.Send(ctx, payload)
		return nil
	})
	mustPush(t, q, req)
	return testutil.Receive(t, "the result of Send", result)
}

func TestSendAppendsPathAndQueryToBaseURL(t *testing.T) {
	receiver, requests := newRecorder(t)
	for _, test := range []struct{ base, path, query, expected string }{
		{"", "", "", "/"},
		{"", "", "?", "/?"},
		{"/", "/a", "", "/a"},
		{"/api", "", "", "/api"},
		{"/api", "/", "", "/api/"},
		{"/api/", "", "?a", "/api/?a"},
		{"/api/", "//a/./b/", "", "/api//a/./b/"},
		{"/a%2Fb", "/c%2fd%41", "?e=%zz;f+g", "/a%2Fb/c%2fd%41?e=%zz;f+g"},
		{"/api?key=1", "/a", "", "/api/a?key=1"},
		{"/api?key=1", "/a", "?", "/api/a?key=1"},
		{"/api?key=1", "/a|b", "?z=2&a=1", "/api/a|b?key=1&z=2&a=1"},
		{"", "//other.example/a", "", "//other.example/a"},
		{"", "/@other.example", "", "/@other.example"},
		{"", "//other.example/é", "", receiver.URL + "//other.example/é"},
	} {
		err := sendOnce(t, newRelay(t, Config{URL: receiver.URL + test.base}), Request{Method: "GET", Path: test.path, Query: test.query})
		if err != nil {
			t.Fatalf("%+v: %v", test, err)
		}
		if actual := testutil.Receive(t, "a request", requests); actual.RequestURI != test.expected || "http://"+actual.Host != receiver.URL {
			t.Errorf("%+v: got %s on %s", test, actual.RequestURI, actual.Host)
		}
	}
}

func TestSendUsesAbsoluteURLWithProxy(t *testing.T) {
	proxy, requests := newRecorder(t)
	receiver := newReceiver(t, http.NotFound)
	relay := newRelay(t, Config{URL: receiver.URL})
	// The environment's proxy is never used for loopback.
	relay.viaProxy, relay.transport = true, httpsend.NewTransport(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()}, nil)
	for _, path := range []string{"/a", "/a|b"} {
		if err := sendOnce(t, relay, Request{Method: "GET", Path: path}); err != nil {
			t.Fatal(err)
		}
		if actual := testutil.Receive(t, "a request", requests).RequestURI; actual != receiver.URL+path {
			t.Errorf("got %s", actual)
		}
	}
}

func TestSendAddsOnlyIdempotencyKey(t *testing.T) {
	receiver, requests := newRecorder(t)
	q := later.Handle(newBox(t), "q", newRelay(t, Config{URL: receiver.URL}).Send)
	id := mustPush(t, q, Request{Method: "HEAD", Body: []byte("\x00\xff\n\n")})
	actual := testutil.Receive(t, "a request", requests)
	expected := http.Header{"Idempotency-Key": {string(id)}, "Content-Length": {"4"}}
	if actual.Method != http.MethodHead || actual.body != "\x00\xff\n\n" || !reflect.DeepEqual(actual.Header, expected) {
		t.Errorf("got %s %v %q", actual.Method, actual.Header, actual.body)
	}
}

func TestConfiguredHeadersOverrideRequestHeaders(t *testing.T) {
	receiver, requests := newRecorder(t)
	relay := newRelay(t, Config{
		URL:    "http://ann:p%40ss@" + receiver.Listener.Addr().String(),
		Header: http.Header{"x-api-key": {"ours"}, "Later-Token": {"for the next Later"}},
	})
	header := http.Header{"authorization": {"theirs"}, "X-API-KEY": {"theirs"}, "later-token": {"theirs"}}
	if err := sendOnce(t, relay, Request{Method: "GET", Header: header}); err != nil {
		t.Fatal(err)
	}
	actual := testutil.Receive(t, "a request", requests)
	user, password, _ := actual.BasicAuth()
	if user != "ann" || password != "p@ss" || fmt.Sprint(actual.Header["X-Api-Key"], actual.Header["Later-Token"]) != "[ours] [for the next Later]" {
		t.Errorf("got %v", actual.Header)
	}
	if len(header) != 3 {
		t.Errorf("the caller's header became %v", header)
	}
}

func TestSendVerifiesTLSCertificate(t *testing.T) {
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	receiver.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
	receiver.StartTLS()
	t.Cleanup(receiver.Close)

	if err := sendOnce(t, newRelay(t, Config{URL: receiver.URL}), postRequest); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown certificate: %v", err)
	}
	trustingRelay := newRelay(t, Config{URL: receiver.URL})
	trustingRelay.transport.TLSClientConfig = receiver.Client().Transport.(*http.Transport).TLSClientConfig
	if err := sendOnce(t, trustingRelay, postRequest); err != nil {
		t.Error(err)
	}
}

func TestSendReusesOneConnectionPerWorker(t *testing.T) {
	const workerCount = 16
	var connectionCount atomic.Int32
	var barrier sync.WaitGroup
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		barrier.Done()
		barrier.Wait()
		_, _ = w.Write(make([]byte, 20_000))
	}))
	receiver.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connectionCount.Add(1)
		}
	}
	receiver.Start()
	t.Cleanup(receiver.Close)

	relay := newRelay(t, Config{URL: receiver.URL})
	for range 3 {
		barrier.Add(workerCount)
		var pendingSends sync.WaitGroup
		for range workerCount {
			pendingSends.Go(func() {
				if err := relay.Send(t.Context(), postRequest.encode(new(bytes.Buffer))); err != nil {
					t.Error(err)
				}
			})
		}
		pendingSends.Wait()
	}
	if actual := connectionCount.Load(); actual != workerCount {
		t.Errorf("%d workers made %d connections", workerCount, actual)
	}
}

func TestSendSucceedsWithUnterminatedResponseBody(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 1 << 20} {
		receiver := newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(make([]byte, size))
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		if err := sendOnce(t, newRelay(t, Config{URL: receiver.URL}), postRequest); err != nil {
			t.Error(err)
		}
	}
}

func TestNewRejectsInvalidConfigWithoutLeakingSecrets(t *testing.T) {
	for _, test := range []struct {
		config   Config
		expected string
	}{
		{Config{}, "http://"},
		{Config{URL: "h/hunter2"}, "http://"},
		{Config{URL: "hunter2:hunter2@h"}, "http://"},
		{Config{URL: "ftp://u:hunter2@h"}, "ftp:// is not supported"},
		{Config{URL: "http:///hunter2"}, "no host"},
		{Config{URL: "http://u:hunter2/@h"}, "malformed"},
		{Config{URL: "http://u:hunter2%@h"}, "malformed"},
		{Config{URL: "http://u:hunter2#@h"}, "percent-encode"},
		{Config{URL: "http://h?key=hunter2 x"}, "space"},
		{Config{URL: "http://h:65536"}, "port"},
		{Config{URL: "http://h:0"}, "port"},
		{Config{URL: "http://h", GiveUpOn: []int{204}}, "204"},
		{Config{URL: "http://h", GiveUpOn: []int{4040}}, "4040"},
		{Config{URL: "http://h", OutageOn: []int{204}}, "204"},
		{Config{URL: "http://h", GiveUpOn: []int{503}, OutageOn: []int{429, 503}}, "both give up on status 503"},
		{Config{URL: "http://h", Header: http.Header{"X-Key": {"hunter2\r\n"}}}, "X-Key"},
		{Config{URL: "http://h", Header: http.Header{"host": {"hunter2"}}}, "Host"},
		{Config{URL: "http://h", Header: http.Header{"Idempotency-Key": {"hunter2"}}}, "Idempotency-Key"},
		{Config{URL: "http://u:hunter2@h", Header: http.Header{"Authorization": {"hunter2"}}}, "keep one"},
	} {
		if _, err := New(test.config); err == nil || !strings.Contains(err.Error(), test.expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, expected %q and no secret", test.config, err, test.expected)
		}
	}
}
