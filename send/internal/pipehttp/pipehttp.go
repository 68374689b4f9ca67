// Package pipehttp is an HTTP server on in-memory pipes, for tests in a synctest bubble.
package pipehttp

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/later-queue/later/send/internal/ctxconn"
)

// StartServer serves handler until the test ends, and returns a dial function that
// connects to it regardless of the address.
func StartServer(tb testing.TB, handler http.HandlerFunc) ctxconn.DialFunc {
	pipes := &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(pipes) }()
	tb.Cleanup(func() { _ = server.Close() })
	return ctxconn.WrapDialer(pipes.dial)
}

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *listener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { close(l.closed); return nil }
func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }
