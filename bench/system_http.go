package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/later-queue/later/internal/cli/apiclient"
)

// Each of these systems runs in its own process. The net/http clients and receiver run in the trial's process.
var (
	laterServeSystem = system{name: "later-serve", title: "`later serve`", family: httpFamily, durable: true, keyed: true, open: openServe}
	bareHTTPSystem   = system{
		name: "net-http", title: "A bare `net/http` handler", family: httpFamily, isPeer: true,
		open: func(ctx context.Context, s queueConfig) (queue, error) { return openHTTP(ctx, s, newBareFrontend) },
	}
	// Each key has one client, which waits for the receiver, so a proxy keeps order too.
	reverseProxySystem = system{
		name: "reverse-proxy", title: "`httputil.ReverseProxy`", family: httpFamily, isPeer: true, keyed: true,
		open: func(ctx context.Context, s queueConfig) (queue, error) { return openHTTP(ctx, s, newProxyFrontend) },
	}
)

// An httpQueue posts each job to a frontend, and calls the handler for each request that reaches its receiver.
type httpQueue struct {
	noBacklog
	url          string
	client       *http.Client
	receiver     *httptest.Server
	stopFrontend func()
	handle       atomic.Pointer[handler]
	bodies       sync.Pool
	unhandled    atomic.Int64 // pushes that completed before Start
}

func openHTTP(ctx context.Context, s queueConfig, newFrontend frontendFactory) (*httpQueue, error) {
	port, err := findFreePort()
	if err != nil {
		return nil, err
	}
	addr := net.JoinHostPort(loopback, port)
	q := &httpQueue{url: "http://" + addr, client: &http.Client{Transport: newTransport()}}
	q.bodies.New = func() any { return new(bytes.Buffer) }
	q.receiver = httptest.NewServer(http.HandlerFunc(q.handleRequest))
	q.stopFrontend, err = launchServer(ctx,
		func(ctx context.Context) (*exec.Cmd, error) { return newFrontend(ctx, s, addr, q.receiver.URL) },
		func(context.Context) error { return checkDial(addr) })
	if err != nil {
		q.receiver.Close()
		return nil, err
	}
	return q, nil
}

func checkDial(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (q *httpQueue) handleRequest(w http.ResponseWriter, r *http.Request) {
	body := q.bodies.Get().(*bytes.Buffer)
	defer q.bodies.Put(body)
	body.Reset()
	_, err := body.ReadFrom(r.Body)
	if handle := q.handle.Load(); err != nil || handle == nil || (*handle)(r.Context(), body.Bytes()) != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (q *httpQueue) Start(_ context.Context, handle handler) error {
	q.handle.Store(&handle)
	return nil
}

func (q *httpQueue) Push(ctx context.Context, key string, payload []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, q.url+"/to/"+queueName+"/jobs", bytes.NewReader(payload))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "text/plain")
	if key != "" {
		req.Header.Set("Later-Key", key)
	}
	response, err := q.client.Do(req)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("push failed with status %s: %s", response.Status, text)
	}
	if q.handle.Load() == nil {
		q.unhandled.Add(1)
	}
	return errors.Join(err, response.Body.Close())
}

func (q *httpQueue) Pending(context.Context) (int, error) { return int(q.unhandled.Load()), nil }

func (q *httpQueue) Close() error {
	q.client.CloseIdleConnections()
	q.stopFrontend()
	q.receiver.Close()
	return nil
}

// A serveQueue is paused until Start, because "later serve" cannot run a queue without a handler.
type serveQueue struct {
	*httpQueue
	api *apiclient.Client
}

func openServe(ctx context.Context, s queueConfig) (queue, error) {
	frontend, err := openHTTP(ctx, s, newLaterFrontend)
	if err != nil {
		return nil, err
	}
	q := serveQueue{httpQueue: frontend}
	if q.api, err = apiclient.New(q.url, ""); err == nil {
		err = retryUntilSuccess(ctx, func() error {
			_, err := q.api.Pause(ctx, queueName)
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q serveQueue) Start(ctx context.Context, handle handler) error {
	q.handle.Store(&handle)
	_, err := q.api.Resume(ctx, queueName)
	return err
}

func (q serveQueue) Pending(ctx context.Context) (pending int, err error) {
	status, err := q.api.Status(ctx)
	for _, queue := range status.Queues {
		pending += queue.Pending
	}
	return pending, err
}
