//go:build linux

package main

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A proxy forwards TCP connections to a server on loopback. It can drop responses and
// close connections.
type proxy struct {
	net.Listener
	serverAddress string
	linger        time.Duration // the delay before the server side of a closed connection is closed

	mu          sync.Mutex
	connections map[*proxyConnection]bool
}

type proxyConnection struct {
	client, server net.Conn
	linger         time.Duration
	dropsResponses atomic.Bool
}

func startProxy(tb testing.TB, server string, linger time.Duration) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assertNoError(tb, err)
	p := &proxy{Listener: listener, serverAddress: server, linger: linger, connections: map[*proxyConnection]bool{}}
	tb.Cleanup(func() {
		_ = p.Close()
		p.closeConnections()
	})
	go func() {
		for client, err := p.Accept(); err == nil; client, err = p.Accept() {
			go p.serveConnection(client)
		}
	}()
	return p
}

func (p *proxy) serveConnection(client net.Conn) {
	server, err := net.Dial("tcp", p.serverAddress)
	if err != nil {
		_ = client.Close()
		return
	}
	c := &proxyConnection{client: client, server: server, linger: p.linger}
	p.mu.Lock()
	p.connections[c] = true
	p.mu.Unlock()

	go c.forwardBytes(server, client, new(atomic.Bool))
	c.forwardBytes(client, server, &c.dropsResponses)

	p.mu.Lock()
	delete(p.connections, c)
	p.mu.Unlock()
}

func (c *proxyConnection) forwardBytes(to, from net.Conn, dropping *atomic.Bool) {
	defer c.close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err == nil && !dropping.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (c *proxyConnection) close() {
	_ = c.client.Close()
	time.AfterFunc(c.linger, func() { _ = c.server.Close() })
}

// dropResponses makes the open connections forward requests and discard responses.
func (p *proxy) dropResponses() {
	p.forEachConnection(func(c *proxyConnection) { c.dropsResponses.Store(true) })
}

func (p *proxy) closeConnections() { p.forEachConnection((*proxyConnection).close) }

func (p *proxy) forEachConnection(do func(*proxyConnection)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.connections {
		do(c)
	}
}
