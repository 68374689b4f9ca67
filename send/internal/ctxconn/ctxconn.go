// Package ctxconn provides connections that reject writes once a job's context is cancelled.
//
// A process that was suspended past its lease resumes with requests ready to
// write, although the new owner may already have sent them and their successors.
// Only the Err method of the handler's own context reports the expiry immediately,
// so it is called before each write.
package ctxconn

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"sync/atomic"
)

// A Conn is a connection that is bound to at most one job's context at a time.
type Conn struct {
	net.Conn
	boundContext atomic.Pointer[context.Context]
}

func (c *Conn) Write(p []byte) (int, error) {
	if ctx := c.boundContext.Load(); ctx != nil {
		if err := (*ctx).Err(); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(p)
}

// BindContext makes Write fail once handlerCtx is cancelled. The binding lasts
// until unbind is called or another context is bound.
func (c *Conn) BindContext(handlerCtx context.Context) (unbind func()) {
	c.boundContext.Store(&handlerCtx)
	return func() { c.boundContext.CompareAndSwap(&handlerCtx, nil) }
}

// A DialFunc is the DialContext of an [net/http.Transport].
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// WrapDialer wraps each connection of an HTTP/1 transport in a [Conn], as
// [BindRequest] requires.
func WrapDialer(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &Conn{Conn: conn}, nil
	}
}

// BindRequest returns the context for an HTTP request. It binds handlerCtx to
// whichever connection the transport selects, with [Conn.BindContext].
func BindRequest(handlerCtx context.Context) (_ context.Context, unbind func()) {
	unbindConn := func() {} // HTTP/1 calls GotConn on the request's goroutine
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if conn, ok := unwrapTLS(info.Conn).(*Conn); ok {
			unbindConn = conn.BindContext(handlerCtx)
		}
	}}
	return httptrace.WithClientTrace(handlerCtx, trace), func() { unbindConn() }
}

func unwrapTLS(conn net.Conn) net.Conn {
	if tlsConn, ok := conn.(*tls.Conn); ok {
		return unwrapTLS(tlsConn.NetConn()) // a proxy may add a layer
	}
	return conn
}
