package mail

import (
	"slices"
	"sync"
	"time"
)

// idleTimeout frees a server's connection slots soon after a burst.
const idleTimeout = 30 * time.Second

// A sessionPool holds idle sessions for reuse.
type sessionPool struct {
	mu   sync.Mutex
	idle []idleSession
}

type idleSession struct {
	session   *session
	idleTimer *time.Timer
}

func (p *sessionPool) putSession(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, idleSession{s, time.AfterFunc(idleTimeout, func() { p.expireSession(s) })})
}

// takeNewest removes and returns the most recently used session, or nil. LIFO
// order lets surplus sessions expire.
func (p *sessionPool) takeNewest() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	return p.removeAt(len(p.idle) - 1)
}

func (p *sessionPool) removeAt(i int) *session {
	removed := p.idle[i]
	removed.idleTimer.Stop()
	p.idle = slices.Delete(p.idle, i, i+1)
	return removed.session
}

func (p *sessionPool) expireSession(s *session) {
	p.mu.Lock()
	i := slices.IndexFunc(p.idle, func(idle idleSession) bool { return idle.session == s })
	if i < 0 { // takeNewest removed it concurrently
		p.mu.Unlock()
		return
	}
	p.removeAt(i)
	p.mu.Unlock()
	s.quit()
}

func (p *sessionPool) closeSessions() {
	var quits sync.WaitGroup
	for s := p.takeNewest(); s != nil; s = p.takeNewest() {
		quits.Go(s.quit)
	}
	quits.Wait()
}
