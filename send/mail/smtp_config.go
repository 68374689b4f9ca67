package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/later-queue/later/internal/redact"
)

var (
	defaultPorts    = map[string]string{"smtp": "587", "smtps": "465"}
	heloNamePattern = regexp.MustCompile(`^[!-~]+$`)
)

// SMTPConfig describes an SMTP server.
type SMTPConfig struct {
	// URL is smtp://user:password@host:587 or smtps://user:password@host:465, where
	// the credentials and the port are optional. The first requires STARTTLS, except
	// on loopback, and the second uses implicit TLS.
	//
	// The query may have helo=NAME to replace the local host name in EHLO, and
	// starttls=off for a relay on a trusted network.
	URL string

	// Token, if set, is called on each connection for an OAuth 2 access token, which
	// is sent with XOAUTH2 for the URL's user.
	Token func(context.Context) (string, error)

	// TLS replaces the default configuration, for example to trust a private CA.
	TLS *tls.Config

	// PhaseTimeout bounds each of connecting, the greeting, TLS, AUTH, MAIL,
	// RCPT, DATA and a block of the message. The default is 30 seconds.
	PhaseTimeout time.Duration

	// AcceptTimeout bounds the wait for the reply to the complete message. A value
	// that is too short causes duplicate mail. The default is RFC 5321's 10 minutes.
	AcceptTimeout time.Duration
}

type tlsMode int

const (
	requireStartTLS tlsMode = iota
	preferStartTLS
	noTLS
	implicitTLS
)

// A serverConfig is a validated [SMTPConfig].
type serverConfig struct {
	host, address  string
	helo           string
	tlsMode        tlsMode
	tls            *tls.Config
	user, password string
	token          func(context.Context) (string, error)

	phaseTimeout, acceptTimeout time.Duration
}

func (c SMTPConfig) parse() (*serverConfig, error) {
	u, err := redact.ParseURL(c.URL, "smtp", "smtps")
	if err != nil {
		return nil, err
	}
	if strings.Trim(u.Path, "/") != "" {
		return nil, errors.New(`an SMTP URL has no path: write a "/" in a password as %2F`)
	}
	if c.PhaseTimeout < 0 || c.AcceptTimeout < 0 {
		return nil, fmt.Errorf("an SMTP timeout must not be negative: PhaseTimeout is %v, AcceptTimeout is %v", c.PhaseTimeout, c.AcceptTimeout)
	}
	s := &serverConfig{
		host:          u.Hostname(),
		address:       net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme])),
		tls:           cmp.Or(c.TLS.Clone(), &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(1)}),
		user:          u.User.Username(),
		token:         c.Token,
		phaseTimeout:  cmp.Or(c.PhaseTimeout, 30*time.Second),
		acceptTimeout: cmp.Or(c.AcceptTimeout, 10*time.Minute),
	}
	s.password, _ = u.User.Password()
	if (s.user != "") != (s.password != "" || s.token != nil) {
		return nil, errors.New("the URL must have both a user and a password, or neither")
	}
	s.tls.ServerName = cmp.Or(s.tls.ServerName, s.host)
	switch {
	case u.Scheme == "smtps":
		s.tlsMode = implicitTLS
	case s.isLoopback():
		s.tlsMode = preferStartTLS
	}
	return s, s.applyQuery(u.RawQuery)
}

func (s *serverConfig) applyQuery(raw string) error {
	errInvalidQuery := errors.New("the query of an SMTP URL may only have helo=NAME, and with smtp:// starttls=off")
	query, err := url.ParseQuery(raw)
	if err != nil {
		return errInvalidQuery
	}
	for name := range query {
		switch value := query.Get(name); {
		case name == "helo" && heloNamePattern.MatchString(value):
			s.helo = value
		case name == "starttls" && value == "off" && s.tlsMode != implicitTLS:
			s.tlsMode = noTLS
		default:
			return errInvalidQuery
		}
	}
	if s.tlsMode == noTLS && s.user != "" && !s.isLoopback() {
		return errors.New("with starttls=off the password would cross the network unencrypted: remove one of them")
	}
	if s.helo == "" {
		if s.helo, err = os.Hostname(); err != nil {
			return fmt.Errorf("add helo=NAME to the URL, as this machine's name is unknown: %w", err)
		}
	}
	return nil
}

func (s *serverConfig) isLoopback() bool {
	return strings.EqualFold(s.host, "localhost") || net.ParseIP(s.host).IsLoopback()
}
