package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/internal/httpsend"
)

// maxIdleConnections prevents many endpoints from exhausting the file descriptors.
const maxIdleConnections = 1024

// ErrGone is the error that [Config.Lookup] returns for an endpoint that was
// deleted or disabled. Its pending events end as dead, and new ones are rejected.
var ErrGone = errors.New("the endpoint is gone")

// Config connects a [Sender] to the application's list of endpoints.
type Config struct {
	// Lookup returns the endpoint with this name. It is called at each push and
	// before each attempt. Its errors are logged, so keep secrets out of them.
	Lookup func(ctx context.Context, name string) (Endpoint, error)

	// Disable, if set, is called when an endpoint responds with 410 Gone, which
	// requests no more events. If it returns an error, the event is retried.
	Disable func(ctx context.Context, name string) error

	// OutageOn lists the statuses that declare an outage of an endpoint, and so do not
	// count as an attempt. If it is nil, they are 429 and 503. It must not contain 410.
	OutageOn []int

	// Allow lists non-public addresses that the sender may connect to, such as
	// 127.0.0.0/8 in a test.
	Allow []netip.Prefix

	// TLS replaces the default configuration, for example to trust a private CA.
	TLS *tls.Config
}

// A Sender signs and sends events. It is safe for concurrent use.
type Sender struct {
	lookup       func(context.Context, string) (Endpoint, error)
	disable      func(context.Context, string) error
	filter       addressFilter
	statusPolicy httpsend.StatusPolicy
	transport    *http.Transport
}

// New validates config and returns a sender. It opens no connection.
func New(config Config) (*Sender, error) {
	if config.Lookup == nil {
		return nil, errors.New("webhook.Config has no Lookup")
	}
	statusPolicy, err := httpsend.NewStatusPolicy([]int{http.StatusGone}, config.OutageOn)
	if err != nil {
		return nil, fmt.Errorf("webhook.Config.OutageOn: %w", err)
	}
	s := &Sender{lookup: config.Lookup, disable: config.Disable, filter: slices.Clone(config.Allow), statusPolicy: statusPolicy}
	// No proxy: the filter would check the proxy's address instead of the endpoint's.
	s.transport = httpsend.NewTransport(nil, s.filter.controlDial)
	s.transport.MaxIdleConns = maxIdleConnections
	s.transport.TLSClientConfig = config.TLS.Clone()
	return s, nil
}

// Check validates endpoint. Its error is suitable for display to the customer who
// entered it. It does not use the network, so a host name's addresses are checked
// only when an event is sent.
func (s *Sender) Check(endpoint Endpoint) error {
	_, err := endpoint.parse(s.filter)
	return err
}

// Send is the handler that [Handle] installs. It posts body to the endpoint that
// the job's target names. Only a 2xx response is success, and only 410 is a
// permanent failure. A failure to connect, a status in [Config.OutageOn] and an
// endpoint that is invalid or cannot be looked up are an outage of that endpoint. Any
// other failure, such as a timeout, counts as an attempt.
func (s *Sender) Send(ctx context.Context, body []byte) error {
	job := later.JobFrom(ctx)
	endpointConfig, err := s.resolveEndpoint(ctx, job.Target)
	if err != nil {
		return err
	}
	header := http.Header{
		"Content-Type": {"application/json"},
		"User-Agent":   {"Later"},
		// A nil value is not sent, but lets net/http replace a closed idle connection for a POST.
		httpsend.IdempotencyKey: nil,
	}
	maps.Copy(header, endpointConfig.header)
	endpointConfig.signer.Sign(header, string(job.ID), time.Now(), body)

	req := &http.Request{Method: http.MethodPost, URL: endpointConfig.url, Header: header}
	err = httpsend.Do(ctx, s.transport, req, body, s.statusPolicy)
	if statusErr, ok := errors.AsType[*httpsend.StatusError](err); ok && statusErr.Status == http.StatusGone && s.disable != nil {
		if err := s.disable(ctx, job.Target); err != nil {
			return fmt.Errorf("%w, and the endpoint could not be disabled: %w", statusErr, err)
		}
	}
	return err
}

func (s *Sender) resolveEndpoint(ctx context.Context, name string) (endpointConfig parsedEndpoint, err error) {
	endpoint, err := s.lookup(ctx, name)
	if errors.Is(err, ErrGone) {
		return endpointConfig, later.Permanent(err)
	}
	if err == nil {
		endpointConfig, err = endpoint.parse(s.filter)
	}
	if err != nil {
		return endpointConfig, later.Unavailable(fmt.Errorf("endpoint %q: %w", name, err))
	}
	return endpointConfig, nil
}

// CloseIdleConnections closes the connections that are kept between events.
func (s *Sender) CloseIdleConnections() { s.transport.CloseIdleConnections() }
