package webhook

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/send/internal/httpsend"
	"github.com/later-queue/later/send/internal/signature"
)

// An Endpoint is the destination of one customer's events.
type Endpoint struct {
	// URL is an http or https URL. Credentials in it are sent as basic
	// authentication.
	URL string
	// Secrets has one secret, such as [NewSecret] returns, or both the new and the old
	// during a rotation. Each attempt is signed with all of them.
	Secrets []string
	// Header is added to each request.
	Header http.Header
}

// NewSecret generates a secret for one endpoint: "whsec_" and 32 random bytes in base64.
func NewSecret() string { return signature.NewSecret() }

// A parsedEndpoint is a validated [Endpoint].
type parsedEndpoint struct {
	url    *url.URL
	header http.Header
	signer signature.Signer
}

func (e Endpoint) parse(filter addressFilter) (parsed parsedEndpoint, err error) {
	if parsed.url, err = redact.ParseURL(strings.TrimSpace(e.URL), "http", "https"); err != nil {
		return parsed, err
	}
	// This only gives the customer early feedback. controlDial enforces the filter.
	if address, err := netip.ParseAddr(parsed.url.Hostname()); err == nil {
		if err := filter.checkAddress(address); err != nil {
			return parsed, err
		}
	}
	if parsed.header, err = httpsend.BuildStaticHeader(e.Header, parsed.url.User); err != nil {
		return parsed, err
	}
	if len(e.Secrets) == 0 {
		return parsed, errors.New("it has no secret")
	}
	parsed.signer, err = signature.New(e.Secrets)
	return parsed, err
}
