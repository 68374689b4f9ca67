package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strings"

	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/mail/ses"
	"github.com/later-queue/later/send/relay"
)

const knownSchemes = "http://, https://, smtp://, smtps:// or ses://"

var urlSchemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)

// scheme returns the URL's scheme in lower case with its separator, such as "http://", or "" if it has none.
func (s senderSettings) scheme() string {
	return strings.ToLower(urlSchemePattern.FindString(s.URL.value))
}

func (s senderSettings) isHTTP() bool { return s.scheme() == "http://" || s.scheme() == "https://" }

func (s senderSettings) isSMTP() bool { return s.scheme() == "smtp://" || s.scheme() == "smtps://" }

func (q *Queue) initSender(ctx context.Context) (err error) {
	switch s := q.settings; {
	case s.URL.value == "":
		err = errors.New("it has no url: set one in the file or with --to")
	case s.scheme() == "":
		err = errors.New("the URL must start with " + knownSchemes)
	case s.isHTTP():
		q.Relay, err = s.newRelay()
	case s.isSMTP():
		q.Mail, err = s.newSMTPTransport()
	case s.scheme() == "ses://":
		q.Mail, err = s.newSESTransport(ctx)
	default:
		err = fmt.Errorf("the URL scheme %s is not supported: use %s", s.scheme(), knownSchemes)
	}
	if err != nil {
		return err
	}
	return q.settings.validateKeysForScheme()
}

func (s senderSettings) validateKeysForScheme() error {
	switch {
	case !s.isHTTP() && (s.Headers != nil || s.GiveUpOn != nil || s.OutageOn != nil || s.Secrets != nil):
		return errors.New("headers, give_up_on, outage_on and secrets apply only to http:// and https:// queues")
	case !s.isSMTP() && (s.OAuthTokenFile != nil || s.PhaseTimeout != nil || s.AcceptTimeout != nil):
		return errors.New("oauth_token_file, phase_timeout and accept_timeout apply only to smtp:// and smtps:// queues")
	case !s.isSMTP() && s.scheme() != "https://" && s.CAFile != nil:
		return errors.New("ca_file applies only to https://, smtp:// and smtps:// queues")
	}
	return nil
}

func (s queueSettings) newRelay() (_ *relay.Relay, err error) {
	if s.Secrets != nil && len(s.Secrets) == 0 {
		return nil, errors.New("secrets is empty: give one, or remove the key to send unsigned")
	}
	config := relay.Config{URL: s.URL.value, Header: http.Header{}, Ordered: s.isOrdered(), GiveUpOn: s.GiveUpOn, OutageOn: s.OutageOn}
	for name, header := range s.Headers {
		config.Header.Add(name, header.value)
	}
	for _, secret := range s.Secrets {
		config.Secrets = append(config.Secrets, secret.value)
	}
	if config.TLS, err = s.loadClientTLSConfig(); err != nil {
		return nil, err
	}
	return relay.New(config)
}

func (s queueSettings) newSMTPTransport() (_ mail.Transport, err error) {
	config := mail.SMTPConfig{URL: s.URL.value}
	if s.PhaseTimeout != nil {
		config.PhaseTimeout = s.PhaseTimeout.Duration
	}
	if s.AcceptTimeout != nil {
		config.AcceptTimeout = s.AcceptTimeout.Duration
	}
	if s.OAuthTokenFile != nil {
		// The file is read for each connection, because an OAuth token expires after about an hour.
		config.Token = func(context.Context) (string, error) { return readOAuthToken(s.OAuthTokenFile.value) }
		if _, err := readOAuthToken(s.OAuthTokenFile.value); err != nil {
			return nil, err
		}
	}
	if config.TLS, err = s.loadClientTLSConfig(); err != nil {
		return nil, err
	}
	return mail.NewSMTP(config)
}

// readOAuthToken omits path from the error if the file cannot be opened: path may be the token itself.
func readOAuthToken(path string) (string, error) {
	token, err := readSecret(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return "", fmt.Errorf("oauth_token_file: %w", err)
	}
	return token, nil
}

func (s queueSettings) newSESTransport(ctx context.Context) (mail.Transport, error) {
	config := ses.Config{URL: s.URL.value}
	if s.Timeout != nil {
		config.Timeout = s.Timeout.Duration
	}
	return ses.New(ctx, config)
}
