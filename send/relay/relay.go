package relay

import (
	"context"
	"crypto/tls"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/send/internal/httpsend"
	"github.com/later-queue/later/send/internal/signature"
)

// A request of up to writeBufferSize bytes is sent in one write. Each busy worker
// has one buffer.
const writeBufferSize = 32 << 10

// Config describes a receiver.
type Config struct {
	// URL is an http or https URL. A request's path and query are appended to it.
	// Credentials in it are sent as basic authentication.
	URL string
	// Header is added to each request, replacing headers of the same name.
	Header http.Header
	// Ordered must be true if the queue was created with [later.Ordered].
	Ordered bool
	// GiveUpOn lists the statuses that end a job as dead. If it is nil, no status does
	// so for an ordered job (one with a key, or in an ordered queue), and 400, 410,
	// 413, 415 and 422 do for any other job. That default treats 400 as [later.Refused].
	GiveUpOn []int
	// OutageOn lists the statuses that declare an outage, and so do not count as an
	// attempt. If it is nil, they are 429 and 503. Add 502 or 504 only if the receiver
	// tolerates any number of duplicates. A status must not be in both lists, and either
	// list overrides the default of the other.
	OutageOn []int
	// Secrets, if not empty, sign each attempt as Standard Webhooks specifies, with
	// the job's ID as webhook-id. Set two during a rotation.
	Secrets []string
	// TLS replaces the default configuration, for example to trust a private CA.
	TLS *tls.Config
}

// A Relay sends stored requests to one receiver. It is safe for concurrent use.
type Relay struct {
	baseURL      *url.URL
	staticHeader http.Header
	signer       signature.Signer
	ordered      bool
	statusPolicy httpsend.StatusPolicy
	hasGiveUpOn  bool
	viaProxy     bool
	transport    *http.Transport
}

// New validates config and returns a relay. It opens no connection.
func New(config Config) (*Relay, error) {
	baseURL, err := redact.ParseURL(config.URL, "http", "https")
	if err != nil {
		return nil, err
	}
	staticHeader, err := httpsend.BuildStaticHeader(config.Header, baseURL.User)
	if err != nil {
		return nil, err
	}
	signer, err := signature.New(config.Secrets)
	if err != nil {
		return nil, err
	}
	statusPolicy, err := httpsend.NewStatusPolicy(config.GiveUpOn, config.OutageOn)
	if err != nil {
		return nil, err
	}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: baseURL})
	if err != nil {
		return nil, err
	}
	transport := httpsend.NewTransport(proxy, nil)
	transport.TLSClientConfig = config.TLS.Clone()
	transport.WriteBufferSize = writeBufferSize
	return &Relay{
		baseURL:      baseURL,
		staticHeader: staticHeader,
		signer:       signer,
		ordered:      config.Ordered,
		statusPolicy: statusPolicy,
		hasGiveUpOn:  config.GiveUpOn != nil,
		viaProxy:     proxy != nil && baseURL.Scheme == "http", // https is tunnelled
		transport:    transport,
	}, nil
}

// Send is the handler for a queue that [Push] fills. Only a 2xx response is
// success. A failure to connect and a status in [Config.OutageOn] are
// [later.Unavailable], or [later.RetryAfter] if the response has a Retry-After delay.
// After a timeout, a closed connection or a malformed response the receiver may have
// acted, so those count as an attempt.
func (r *Relay) Send(ctx context.Context, payload []byte) error {
	req, err := Decode(payload)
	if err != nil {
		return err
	}
	job := later.JobFrom(ctx)
	return httpsend.Do(ctx, r.transport, r.buildHTTPRequest(req, job.ID), req.Body, r.selectStatusPolicy(job))
}

// CloseIdleConnections closes the connections that are kept between jobs.
func (r *Relay) CloseIdleConnections() {
	r.transport.CloseIdleConnections()
}

func (r *Relay) buildHTTPRequest(req Request, id later.ID) *http.Request {
	maps.Copy(req.Header, r.staticHeader)
	if req.Header[httpsend.IdempotencyKey] == nil {
		req.Header.Set(httpsend.IdempotencyKey, string(id))
	}
	r.signer.Sign(req.Header, string(id), time.Now(), req.Body)
	preserveUserAgent(req.Header)
	return &http.Request{Method: req.Method, URL: joinURL(r.baseURL, req, r.viaProxy), Header: req.Header}
}
