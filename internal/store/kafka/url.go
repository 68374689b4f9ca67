package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

var (
	// Package url accepts no list of hosts, and its errors quote the password.
	urlPattern = regexp.MustCompile(`^(?i:kafka)://(?:([^/?#]*)@)?([^/?#@]*)(?:/([^?#@]*))?(?:\?([^#]*))?$`)
	validHost  = regexp.MustCompile(`^([\w.-]+|\[[\w:.]+\])(:\d{1,5})?$`)

	urlParameters = []string{"tls", "tls_ca", "tls_cert", "tls_key", "sasl", "partitions", "replicas", "max_message_bytes", "dir"}

	errInvalidURL = errors.New(`the URL must be kafka://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/PREFIX][?NAME=VALUE...], ` +
		`with any "/", "?", "#" or "%" in the password percent-encoded`)
)

// parseURL sets the unset fields of c from c.URL. Its errors never quote the URL, which may hold a password.
func (c *Config) parseURL() error {
	parts := urlPattern.FindStringSubmatch(strings.TrimSpace(c.URL))
	if parts == nil {
		return errInvalidURL
	}
	userInfo, brokers, prefix := parts[1], strings.Split(parts[2], ","), parts[3]
	query, err := url.ParseQuery(parts[4])
	if err != nil || slices.ContainsFunc(brokers, func(b string) bool { return !validHost.MatchString(b) }) {
		return errInvalidURL
	}
	for name := range maps.Keys(query) {
		if !slices.Contains(urlParameters, name) || len(query[name]) > 1 {
			return fmt.Errorf("the URL has a parameter twice, or one that is none of %s", strings.Join(urlParameters, ", "))
		}
	}

	c.Prefix, c.Dir = cmp.Or(c.Prefix, strings.TrimSuffix(prefix, "/")), cmp.Or(c.Dir, query.Get("dir"))
	for name, field := range map[string]*int{"partitions": &c.Partitions, "replicas": &c.Replicas, "max_message_bytes": &c.MaxMessageBytes} {
		if query.Has(name) && *field == 0 {
			if *field, err = strconv.Atoi(query.Get(name)); err != nil || *field <= 0 {
				return fmt.Errorf("%s must be a number above 0", name)
			}
		}
	}

	options := []kgo.Opt{kgo.SeedBrokers(brokers...)}
	if userInfo != "" || query.Has("sasl") {
		mechanism, err := parseCredentials(userInfo, query.Get("sasl"))
		if err != nil {
			return err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	switch config, err := parseTLS(query, userInfo != ""); {
	case err != nil:
		return err
	case config != nil:
		options = append(options, kgo.DialTLSConfig(config))
	}
	c.Options = append(options, c.Options...)
	return nil
}

func parseCredentials(userInfo, mechanism string) (sasl.Mechanism, error) {
	user, password, _ := strings.Cut(userInfo, ":")
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	switch {
	case userErr != nil || passwordErr != nil:
		return nil, errInvalidURL
	case user == "" || password == "":
		return nil, errors.New("SASL needs both a user and a password, as in kafka://USER:PASSWORD@HOST")
	}
	switch strings.ToLower(mechanism) {
	case "", "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("sasl must be plain, scram-sha-256 or scram-sha-512")
}

// parseTLS returns nil if TLS is disabled. With a password, TLS is enabled unless the URL has tls=false.
func parseTLS(query url.Values, hasPassword bool) (_ *tls.Config, err error) {
	ca, cert, key := query.Get("tls_ca"), query.Get("tls_cert"), query.Get("tls_key")
	hasFiles := ca+cert+key != ""
	enabled := hasPassword || hasFiles
	if query.Has("tls") {
		if enabled, err = strconv.ParseBool(query.Get("tls")); err != nil {
			return nil, errors.New("tls must be true or false")
		}
	}
	switch {
	case !enabled && hasFiles:
		return nil, errors.New("the URL has tls=false, and files for TLS")
	case !enabled:
		return nil, nil
	case (cert == "") != (key == ""):
		return nil, errors.New("tls_cert and tls_key go together")
	}

	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("tls_ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls_ca: %s has no certificate in PEM", ca)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
