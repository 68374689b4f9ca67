package mail

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wneessen/go-mail/smtp"

	"github.com/later-queue/later/send/internal/ctxconn"
)

// cleanupTimeout bounds replies that affect no message's outcome, such as those to
// RSET and QUIT.
const cleanupTimeout = time.Second

// A session is one SMTP connection. Its methods return the phase that failed.
type session struct {
	server *serverConfig
	conn   *ctxconn.Conn // below the TLS layer, so that Close never blocks
	client *smtp.Client
	limits Limits

	pipelining bool
}

// setTimeout sets the deadline for a phase. If that fails, so does the next read or write.
func (s *session) setTimeout(timeout time.Duration) { _ = s.conn.SetDeadline(time.Now().Add(timeout)) }

func (s *session) close() { _ = s.conn.Close() }

func (s *session) open(ctx context.Context) (phase, error) {
	var conn net.Conn = s.conn
	if s.server.tlsMode == implicitTLS {
		s.setTimeout(s.server.phaseTimeout)
		tlsConn := tls.Client(conn, s.server.tls)
		if err := tlsConn.HandshakeContext(ctx); err != nil {
			return phaseTLS, err
		}
		conn = tlsConn
	}
	for _, step := range []struct {
		phase phase
		run   func() error
	}{
		{phaseGreeting, func() (err error) { s.client, err = smtp.NewClient(conn, s.server.host); return err }},
		{phaseHello, func() error { return s.client.Hello(s.server.helo) }},
		{phaseTLS, s.startTLS},
		{phaseAuth, func() error { return s.authenticate(ctx) }},
	} {
		s.setTimeout(s.server.phaseTimeout)
		if err := step.run(); err != nil {
			return step.phase, err
		}
	}
	_, size := s.client.Extension("SIZE")
	s.limits.MaxSize, _ = strconv.Atoi(size) // without a number there is no limit
	supportsUTF8, _ := s.client.Extension("SMTPUTF8")
	s.limits.ASCIIOnly = !supportsUTF8
	s.pipelining, _ = s.client.Extension("PIPELINING")
	return phaseAuth, nil
}

func (s *session) startTLS() error {
	offered, _ := s.client.Extension("STARTTLS")
	switch mode := s.server.tlsMode; {
	case mode == requireStartTLS && !offered:
		return &setupError{"the server does not offer STARTTLS: use smtps://, or on a network that you trust add ?starttls=off", nil}
	case mode == requireStartTLS, mode == preferStartTLS && offered:
		return s.client.StartTLS(s.server.tls)
	}
	return nil
}

func (s *session) authenticate(ctx context.Context) error {
	if s.server.user == "" {
		return nil
	}
	auth, err := s.chooseAuth(ctx)
	if err != nil {
		return err
	}
	return s.client.Auth(auth)
}

func (s *session) chooseAuth(ctx context.Context) (smtp.Auth, error) {
	// SMTPConfig.parse already restricts passwords without TLS to loopback. The
	// library's own check recognizes fewer loopback addresses.
	const allowUnencrypted = true
	user, password, host := s.server.user, s.server.password, s.server.host
	_, list := s.client.Extension("AUTH")
	offered := strings.Fields(strings.ToUpper(list))
	switch {
	case s.server.token != nil:
		token, err := s.server.token(ctx)
		if err != nil {
			return nil, &setupError{"there is no access token", err}
		}
		return smtp.XOAuth2Auth(user, token), nil
	case slices.Contains(offered, "PLAIN"):
		return smtp.PlainAuth("", user, password, host, allowUnencrypted), nil
	case slices.Contains(offered, "LOGIN"):
		return smtp.LoginAuth(user, password, host, allowUnencrypted), nil
	case slices.Contains(offered, "CRAM-MD5"):
		return smtp.CRAMMD5Auth(user, password), nil
	}
	return nil, &setupError{"the URL has a password, and the server offers none of AUTH PLAIN, LOGIN and CRAM-MD5", nil}
}

func (s *session) resetTransaction() error {
	s.setTimeout(cleanupTimeout)
	return s.client.Reset()
}

// quit ignores errors, because no message's outcome depends on QUIT.
func (s *session) quit() {
	s.setTimeout(cleanupTimeout)
	_ = s.client.Quit()
	s.close()
}
