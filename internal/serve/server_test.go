package serve

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/httputil"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/relay"
)

var discardLogger = slog.New(slog.DiscardHandler)

// A receivedRequest is a request that reached the receiver.
type receivedRequest struct {
	method, uri, body string
	header            http.Header
	job               later.Job
}

// A fixture is a server with two queues: "q" relays to /api on a receiver that accepts every
// request, and "held" has capacity 1 and no handler.
type fixture struct {
	t        testing.TB
	box      *later.Box
	address  string
	received chan receivedRequest
	stop     func() error
}

func newFixture(t testing.TB, configure ...func(*Server)) *fixture {
	fx := &fixture{t: t, box: later.InMemory(later.Logger(discardLogger), later.Grace(time.Millisecond)), received: make(chan receivedRequest, 100)}
	jobs := make(chan later.Job, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		fx.received <- receivedRequest{req.Method, req.RequestURI, string(body), req.Header, <-jobs}
	}))
	t.Cleanup(receiver.Close)
	t.Cleanup(func() { _ = fx.box.Close() }) // the error reports the pending jobs
	sender, err := relay.New(relay.Config{URL: receiver.URL + "/api", Ordered: true})
	if err != nil {
		t.Fatal(err)
	}
	send := func(ctx context.Context, payload []byte) error {
		jobs <- later.JobFrom(ctx)
		return sender.Send(ctx, payload)
	}
	server := New(Settings{Queues: map[string]Queue{
		"q":    NewRelayQueue(later.Handle(fx.box, "q", send, later.Ordered(), later.Workers(1))),
		"held": NewRelayQueue(later.Producer[[]byte](fx.box, "held", later.Capacity(1))),
	}}, discardLogger)
	for _, f := range configure {
		f(server)
	}
	fx.address, fx.stop = startServer(t, server)
	return fx
}

func startServer(t testing.TB, server *Server) (address string, stop func() error) {
	listener, err := Listen("127.0.0.1:0", false)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-served
	})
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String(), stop
}

// A rawClient writes requests byte for byte, which http.Client does not.
type rawClient struct {
	t testing.TB
	*net.TCPConn
	responses *bufio.Reader
}

func (fx *fixture) dial() rawClient {
	fx.t.Helper()
	conn, err := net.Dial("tcp", fx.address)
	if err != nil {
		fx.t.Fatal(err)
	}
	fx.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testutil.WaitTimeout))
	return rawClient{fx.t, conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (c rawClient) write(text string) rawClient {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
	return c
}

type parsedResponse struct {
	httputil.Problem
	ID     string
	header http.Header
}

// expectStatus reads a response, and asserts its status code and the body format for that status.
func (c rawClient) expectStatus(status int) parsedResponse {
	c.t.Helper()
	res, err := http.ReadResponse(c.responses, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	body, err := io.ReadAll(res.Body)
	if err != nil || res.StatusCode != status {
		c.t.Fatalf("got %s %s (%v), expected %d", res.Status, body, err, status)
	}
	got := parsedResponse{header: res.Header}
	_ = json.Unmarshal(body, &got)
	contentType := res.Header.Get("Content-Type")
	if status == http.StatusAccepted && (contentType != "application/json" || got.ID == "") ||
		status >= 400 && (contentType != "application/problem+json" || got.Status != status || got.Title == "" || got.Detail == "") {
		c.t.Fatalf("%d came as %s: %s", status, contentType, body)
	}
	return got
}

// formatRequestHead formats line ("METHOD URI") and the header lines, and adds Host if it is missing.
func formatRequestHead(line string, header ...string) string {
	text := line + " HTTP/1.1\r\n"
	for _, field := range header {
		text += field + "\r\n"
	}
	if !strings.Contains(text, "\nHost:") {
		text += "Host: localhost\r\n"
	}
	return text + "\r\n"
}

func formatContentLength(n int) string { return fmt.Sprint("Content-Length: ", n) }

func (fx *fixture) sendRequest(line, body string, header ...string) rawClient {
	fx.t.Helper()
	return fx.dial().write(formatRequestHead(line, append(header, formatContentLength(len(body)))...) + body)
}

func (fx *fixture) receiveRequest() receivedRequest {
	fx.t.Helper()
	return testutil.Receive(fx.t, "a request at the receiver", fx.received)
}

// assertNothingStored pushes a marker job. The queue is ordered, so any stored job would arrive before it.
func (fx *fixture) assertNothingStored(header ...string) {
	fx.t.Helper()
	fx.sendRequest("POST /to/q/marker", "", header...).expectStatus(http.StatusAccepted)
	if got := fx.receiveRequest(); got.uri != "/api/marker" {
		fx.t.Errorf("%s %s was stored", got.method, got.uri)
	}
}

func TestUnknownPathsAndQueuesAreNotFound(t *testing.T) {
	fx := newFixture(t)
	for _, path := range []string{"/", "/to", "/to/", "/to//q", "//to/q", "/to/absent/x", "/to/Q", "/to/qq", "/to/q%2Fx", "/to/../to/q", "/healthz/x"} {
		fx.sendRequest("POST "+path, "").expectStatus(http.StatusNotFound)
	}
	fx.assertNothingStored()
}

func TestHealthzAllowsOnlyGetAndHead(t *testing.T) {
	fx := newFixture(t)
	fx.sendRequest("GET /healthz", "").expectStatus(http.StatusOK)
	fx.sendRequest("POST /healthz", "").expectStatus(http.StatusMethodNotAllowed)
}
