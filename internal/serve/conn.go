package serve

import (
	"bytes"
	"container/list"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A limitedConn enforces the limits that apply before net/http has parsed a request, and the write timeout.
type limitedConn struct {
	net.Conn
	listener  *limitListener
	overLimit bool // no slot was free when it was accepted

	inRequest atomic.Bool
	evicted   atomic.Bool
	closeOnce sync.Once

	// State of the request head that is being read.
	requestStarted bool
	lineCount      int
	rejected       bool

	// Guarded by listener.mu.
	holdsSlot   bool
	idleElement *list.Element // in listener.idleConns; nil unless the connection is idle
	idleSince   time.Time
}

// errConnRejected is a read *net.OpError, for which net/http sends no response of its own.
var errConnRejected = &net.OpError{Op: "read", Err: errors.New("connection rejected")}

var connectionLimitProblem = newProblem(http.StatusServiceUnavailable, "the server has no room for this connection, and nothing was stored")

var headerLimitProblem = newProblem(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("a request may have at most %d header lines", maxHeaderLines))

func (c *limitedConn) markIdle() {
	c.requestStarted, c.lineCount = false, 0
	c.inRequest.Store(false)
	c.listener.callLocked(c.listener.addIdleLocked, c)
}

func (c *limitedConn) markActive() (admitted bool) {
	c.inRequest.Store(true)
	c.listener.callLocked(c.listener.removeIdleLocked, c)
	return !c.evicted.Load()
}

func (c *limitedConn) Read(p []byte) (n int, err error) {
	switch {
	case c.inRequest.Load():
		return c.Conn.Read(p)
	case c.rejected:
		return 0, errConnRejected
	case c.overLimit:
		// Wait for the request first: an HTTP client discards a response that precedes it.
		_ = c.SetReadDeadline(time.Now().Add(lingerTimeout))
		n, _ = c.Conn.Read(p)
		c.requestStarted = n > 0
		return 0, c.rejectConn(connectionLimitProblem)
	case c.evicted.Load():
		return 0, c.rejectConn(connectionLimitProblem)
	case c.lineCount > 1+maxHeaderLines:
		// The parser is still reading, so all counted lines are header lines. Parsed headers take many
		// times the memory of short lines.
		return 0, c.rejectConn(headerLimitProblem)
	}

	n, err = c.Conn.Read(p)
	if c.inRequest.Load() {
		// For a request without a body, net/http starts its background read before the handler
		// calls markActive. It aborts that read with a deadline, which is no header timeout.
		return n, err
	}
	c.requestStarted, c.lineCount = c.requestStarted || n > 0, c.lineCount+bytes.Count(p[:n], []byte("\n"))
	if headerErr, ok := errors.AsType[tls.RecordHeaderError](err); ok && headerErr.Conn != nil {
		c.rejected = true
		respondAndLinger(headerErr.Conn, newProblem(http.StatusBadRequest, "this server speaks only HTTPS"))
		return 0, errConnRejected
	}
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return n, err
	case c.evicted.Load():
		return 0, c.rejectConn(connectionLimitProblem)
	}
	return 0, c.rejectConn(newProblem(http.StatusRequestTimeout, "the headers did not arrive in time, and nothing was stored"))
}

func (c *limitedConn) rejectConn(refusal *problem) error {
	if c.rejected = true; c.requestStarted {
		respondAndLinger(c.Conn, refusal)
	}
	return errConnRejected
}

// respondAndLinger sends refusal and then discards input for up to lingerTimeout, because closing
// with unread bytes sends a TCP reset that can destroy the response. Errors are ignored: they mean
// that the client has disconnected.
func respondAndLinger(conn net.Conn, refusal *problem) {
	_ = conn.SetDeadline(time.Now().Add(lingerTimeout))
	_, _ = conn.Write(refusal.encodeFinalResponse())
	_ = closeWrite(conn)
	_, _ = io.CopyN(io.Discard, conn, maxBodySize)
}

// Write fails after writeTimeout if the client does not read.
func (c *limitedConn) Write(p []byte) (int, error) {
	if c.rejected {
		return 0, net.ErrClosed
	}
	_ = c.SetWriteDeadline(time.Now().Add(c.listener.writeTimeout)) // if this fails, the write fails too
	return c.Conn.Write(p)
}

// CloseWrite lets net/http half-close the connection before it closes it.
func (c *limitedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

func (c *limitedConn) Close() error {
	defer c.closeOnce.Do(func() { c.listener.openConns.Release(1) })
	c.listener.callLocked(c.listener.releaseSlotLocked, c)
	return c.Conn.Close()
}
