package serve

import (
	"container/list"
	"context"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A limitListener serves at most maxConnections connections, each of which holds a slot. A
// connection that gets no slot is answered with status 503.
type limitListener struct {
	net.Listener
	connLimits
	onLimitReached func()

	// openConns also counts the connections that are being rejected. Beyond its limit, connections
	// wait in the kernel's accept queue.
	openConns    *semaphore.Weighted
	closeCtx     context.Context
	cancelAccept context.CancelFunc

	mu        sync.Mutex
	usedSlots int
	idleConns list.List // of *limitedConn that hold a slot but have no request, oldest first
}

func newLimitListener(listener net.Listener, limits connLimits, onLimitReached func()) *limitListener {
	l := &limitListener{
		Listener: listener, connLimits: limits, onLimitReached: onLimitReached,
		openConns: semaphore.NewWeighted(2 * int64(limits.maxConnections)),
	}
	l.closeCtx, l.cancelAccept = context.WithCancel(context.Background())
	return l
}

func (l *limitListener) Accept() (net.Conn, error) {
	if l.openConns.Acquire(l.closeCtx, 1) != nil {
		return nil, net.ErrClosed
	}
	accepted, err := l.Listener.Accept()
	if err != nil {
		l.openConns.Release(1)
		return nil, err
	}
	c := &limitedConn{Conn: accepted, listener: l}
	if c.overLimit = !l.acquireSlot(c); c.overLimit {
		l.onLimitReached()
	}
	return c, nil
}

// Close also evicts the idle connections, for which http.Server.Shutdown would wait five seconds
// although it serves none of them.
func (l *limitListener) Close() error {
	l.cancelAccept()
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.idleConns.Len() > 0 {
		l.evictLocked(l.oldestIdleConn())
	}
	return l.Listener.Close()
}

// acquireSlot reports whether c got a slot. If none is free it evicts the oldest idle connection,
// so that idle and slow clients cannot block others.
func (l *limitListener) acquireSlot(c *limitedConn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.usedSlots == l.maxConnections {
		if l.idleConns.Len() == 0 || time.Since(l.oldestIdleConn().idleSince) < l.minIdleBeforeEviction {
			return false
		}
		l.evictLocked(l.oldestIdleConn())
	}
	l.usedSlots++
	c.holdsSlot = true
	l.addIdleLocked(c)
	return true
}

func (l *limitListener) oldestIdleConn() *limitedConn {
	return l.idleConns.Front().Value.(*limitedConn)
}

func (l *limitListener) evictLocked(c *limitedConn) {
	l.releaseSlotLocked(c)
	c.evicted.Store(true)
	_ = c.SetReadDeadline(time.Now()) // unblocks Read; fails only if c is already closed
}

func (l *limitListener) releaseSlotLocked(c *limitedConn) {
	l.removeIdleLocked(c)
	if c.holdsSlot {
		c.holdsSlot = false
		l.usedSlots--
	}
}

func (l *limitListener) addIdleLocked(c *limitedConn) {
	if l.removeIdleLocked(c); c.holdsSlot {
		c.idleSince, c.idleElement = time.Now(), l.idleConns.PushBack(c)
	}
}

func (l *limitListener) removeIdleLocked(c *limitedConn) {
	if c.idleElement != nil {
		l.idleConns.Remove(c.idleElement)
		c.idleElement = nil
	}
}

func (l *limitListener) callLocked(f func(*limitedConn), c *limitedConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f(c)
}
