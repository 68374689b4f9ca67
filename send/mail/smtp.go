package mail

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/internal/ctxconn"
)

// SMTP is a [Transport] to one SMTP server. It keeps connections open between
// mails, at most one for each worker.
type SMTP struct {
	server *serverConfig
	dial   ctxconn.DialFunc
	pool   sessionPool
	limits atomic.Pointer[Limits]
}

// NewSMTP validates config and returns a transport. It opens no connection.
func NewSMTP(config SMTPConfig) (*SMTP, error) {
	server, err := config.parse()
	if err != nil {
		return nil, err
	}
	s := &SMTP{server: server, dial: (&net.Dialer{Timeout: server.phaseTimeout}).DialContext}
	s.limits.Store(&Limits{})
	return s, nil
}

// Limits returns the limits that the server advertised on the latest connection.
// Before the first connection there are none.
func (s *SMTP) Limits() Limits { return *s.limits.Load() }

// Send makes one attempt. A rejected recipient or message is [later.Permanent], and
// a rejection that identifies no cause is [later.Refused]. A failure to connect or
// authenticate, 421, and a paused or throttled account are [later.Unavailable]. No
// reply after the complete message is [ErrOutcomeUnknown].
func (s *SMTP) Send(ctx context.Context, e Envelope) error {
	if session := s.pool.takeNewest(); session != nil {
		err := s.sendOnSession(ctx, session, e)
		// Servers close idle connections, and limit the messages per connection. Either
		// makes MAIL fail on a pooled session, so retry on a new connection.
		if smtpErr, ok := errors.AsType[*smtpError](err); !ok || smtpErr.phase != phaseMail || ctx.Err() != nil {
			return err
		}
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return err
	}
	return s.sendOnSession(ctx, session, e)
}

func (s *SMTP) openSession(ctx context.Context) (*session, error) {
	conn, err := s.dial(ctx, "tcp", s.server.address)
	if err != nil {
		return nil, s.server.newError(ctx, phaseConnect, err).toHandlerError()
	}
	session := &session{server: s.server, conn: &ctxconn.Conn{Conn: conn}}
	defer context.AfterFunc(ctx, session.close)()
	if phase, err := session.open(ctx); err != nil {
		session.close()
		return nil, s.server.newError(ctx, phase, err).toHandlerError()
	}
	s.limits.Store(&session.limits)
	return session, nil
}

// sendOnSession sends e, and then returns session to the pool or closes it.
func (s *SMTP) sendOnSession(ctx context.Context, session *session, e Envelope) error {
	if err := session.limits.Check(e); err != nil {
		s.pool.putSession(session)
		return later.Permanent(err)
	}
	unbind := session.conn.BindContext(ctx)
	stopWatching := context.AfterFunc(ctx, session.close)
	reusable := true
	phase, err := session.sendEnvelope(e)
	if err != nil {
		smtpErr := s.server.newError(ctx, phase, err)
		reusable = smtpErr.code != 0 && phase > phaseMail && session.resetTransaction() == nil
		err = smtpErr.toHandlerError()
	}
	unbind()
	if stopWatching() && reusable {
		s.pool.putSession(session)
	} else {
		session.close()
	}
	return err
}

// CloseIdleConnections closes the connections that are kept between mails. They
// also close automatically after 30 seconds.
func (s *SMTP) CloseIdleConnections() { s.pool.closeSessions() }
