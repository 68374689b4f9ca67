// Package httpsend is the code that the HTTP senders share: it makes one attempt,
// classifies the response, and keeps secrets out of the error. An error names the
// host and the status, never a path, a query, a header value or the response text.
package httpsend

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/send/internal/ctxconn"
)

const (
	connectTimeout = 10 * time.Second
	idleTimeout    = 90 * time.Second

	// A response body is read only so that its connection can be reused. Beyond these
	// limits a new connection is cheaper.
	maxDiscardSize = 256 << 10
	discardTimeout = time.Second
)

// requestSentKey is the context key of an *atomic.Bool that is set once the request
// headers have been written. From then on the receiver may have acted.
type requestSentKey struct{}

// NewTransport returns a transport for [Do]. The control function is used as
// [net.Dialer.Control]. Either argument may be nil.
func NewTransport(proxy *url.URL, control func(network, address string, _ syscall.RawConn) error) *http.Transport {
	// HTTP/2 would rewrite cookies, and one dead connection would block every worker.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	// net/http resends a request if a reused connection closes before the response, which
	// would exceed MaxAttempts and RateLimit. It calls Proxy before each send.
	selectProxy := func(req *http.Request) (*url.URL, error) {
		if sent, ok := req.Context().Value(requestSentKey{}).(*atomic.Bool); ok && sent.Load() {
			return nil, io.ErrUnexpectedEOF
		}
		return proxy, nil
	}
	return &http.Transport{
		Protocols:              &protocols,
		Proxy:                  selectProxy,
		DialContext:            ctxconn.WrapDialer((&net.Dialer{Timeout: connectTimeout, Control: control}).DialContext),
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    math.MaxInt, // bounded by the queue's worker count
		MaxResponseHeaderBytes: 1 << 20,
		DisableCompression:     true, // otherwise net/http adds Accept-Encoding
	}
}

// Do sends req with body at most once, and returns a handler's result. A failure before
// the request is sent is [later.Unavailable], and one after that is a plain error. The
// policy classifies a response.
func Do(ctx context.Context, transport *http.Transport, req *http.Request, body []byte, policy StatusPolicy) error {
	var sent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	boundCtx, unbind := ctxconn.BindRequest(ctx)
	defer unbind()
	sendCtx, cancelRequest := context.WithCancel(httptrace.WithClientTrace(context.WithValue(boundCtx, requestSentKey{}, &sent), trace))
	defer cancelRequest()

	req = req.WithContext(sendCtx)
	if len(body) > 0 {
		openBody := func() io.ReadCloser { return io.NopCloser(bytes.NewReader(body)) }
		req.Body, req.ContentLength = openBody(), int64(len(body))
		// GetBody lets net/http replace an idle connection that closed before anything was sent.
		req.GetBody = func() (io.ReadCloser, error) { return openBody(), nil }
	}

	// An http.Client would follow redirects and include the URL in its errors.
	response, err := transport.RoundTrip(req)
	if err != nil {
		if sent.Load() && ctx.Err() != nil {
			return fmt.Errorf("%s did not answer in time: %w", req.URL.Host, ctx.Err())
		}
		err = fmt.Errorf("no answer from %s: %w", req.URL.Host, redact.SanitizeNetworkError(err, "HTTP"))
		if sent.Load() {
			return err
		}
		return later.Unavailable(err)
	}
	discardBody(response, cancelRequest)
	return policy.classifyResponse(req.URL.Host, response)
}

// discardBody ignores errors, because the status alone determines the job's outcome.
func discardBody(response *http.Response, cancelRequest func()) {
	// After status 101 the body is the raw connection, which cancelRequest does not close.
	if response.Body != http.NoBody && response.StatusCode != http.StatusSwitchingProtocols {
		defer time.AfterFunc(discardTimeout, cancelRequest).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, maxDiscardSize)
	}
	_ = response.Body.Close()
}
