//go:build unix

package postgres

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// A faultProxy is a TCP proxy between a store and its server that injects faults.
type faultProxy struct {
	serverAddress atomic.Pointer[string] // where new connections go
	delay         atomic.Int64           // of each request

	dropNotifications atomic.Bool // the server's NotificationResponse messages
	dropResponses     atomic.Bool // every message from the server

	// The next transaction that calls this function is truncated before its COMMIT. After that the
	// proxy forwards nothing, and keeps the server connections open.
	disconnectIn atomic.Pointer[string]
	disconnected atomic.Bool

	// The next transaction that calls this function commits, and its response is dropped.
	dropResponseOf atomic.Pointer[string]
}

// withFaultProxy returns a copy of the fixture whose url leads through a new proxy.
func (s fixture) withFaultProxy() (fixture, *faultProxy) {
	s.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	l := &faultProxy{}
	u := l.routeTo(s, s.url)
	u.Host, u.RawQuery = listener.Addr().String(), "sslmode=disable&default_query_exec_mode=cache_describe" // so that it can read each call
	s.url = u.String()

	var forwarders sync.WaitGroup
	s.Cleanup(func() {
		_ = listener.Close()
		forwarders.Wait()
	})
	forwarders.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			forwarders.Go(func() { l.forwardRequests(client, s.Context().Done()) })
		}
	})
	return s, l
}

func (p *faultProxy) routeTo(s fixture, address string) *url.URL {
	s.Helper()
	u, err := url.Parse(address)
	s.must(err)
	p.serverAddress.Store(new(u.Host))
	return u
}

func (p *faultProxy) forwardRequests(client net.Conn, testDone <-chan struct{}) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", *p.serverAddress.Load())
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() {
		p.forwardResponses(client, server)
		_ = client.Close()
	}()

	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		request := buffer[:n]
		time.Sleep(time.Duration(p.delay.Load()))
		if at := matchCommit(&p.disconnectIn, request); at > 0 {
			_, _ = server.Write(request[:at])
			p.disconnected.Store(true)
		}
		if matchCommit(&p.dropResponseOf, request) > 0 {
			_ = client.Close()
		}
		if p.disconnected.Load() {
			_ = client.Close()
			<-testDone
			return
		}
		if _, writeErr := server.Write(request); err != nil || writeErr != nil {
			return
		}
	}
}

func (p *faultProxy) forwardResponses(client io.Writer, server io.Reader) {
	const notification = 'A'
	for in := bufio.NewReader(server); ; {
		header, err := in.Peek(5) // a type and a length
		if err != nil {
			return
		}
		to := client
		if p.dropResponses.Load() || p.dropNotifications.Load() && header[0] == notification {
			to = io.Discard
		}
		if _, err := io.CopyN(to, in, 1+int64(binary.BigEndian.Uint32(header[1:]))); err != nil {
			return
		}
	}
}

// matchCommit returns the offset of COMMIT if request calls function, and then clears function.
// Otherwise it returns 0.
func matchCommit(function *atomic.Pointer[string], request []byte) int {
	const execute = "E\x00\x00\x00\x09" // which a request that only prepares the call lacks
	name := function.Load()
	if name == nil || !bytes.Contains(request, []byte(execute)) || !bytes.Contains(request, []byte("."+*name+"(")) {
		return 0
	}
	at := bytes.Index(request, []byte("COMMIT"))
	if at < 0 || !function.CompareAndSwap(name, nil) {
		return 0
	}
	return at
}
