package httpsend

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"
)

// IdempotencyKey is the header with which a receiver deduplicates requests.
const IdempotencyKey = "Idempotency-Key"

// IsHopByHop reports whether a header describes one connection rather than the
// request (RFC 9110, section 7.6.1).
func IsHopByHop(canonicalName string) bool {
	switch canonicalName {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Host", "Content-Length":
		return true
	}
	return false
}

// CanonicalizeHeader returns a copy of header with canonical names, which a map
// literal may lack.
func CanonicalizeHeader(header http.Header) http.Header {
	copied := make(http.Header, len(header))
	for name, values := range header {
		for _, value := range values {
			copied.Add(name, value)
		}
	}
	return copied
}

// ValidateHeader rejects the names and values that net/http would reject on every attempt.
func ValidateHeader(header http.Header) error {
	for name, values := range header {
		if !httpguts.ValidHeaderFieldName(name) {
			// The error omits name, which may be a whole "Name: secret" line.
			return errors.New("a header name is empty, or contains a space, a colon or another character that HTTP forbids")
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("header %s contains a line break or another control character", name)
			}
		}
	}
	return nil
}

// BuildStaticHeader validates the configured headers that are added to every
// request, and returns them with basic authentication for user, if that is not
// nil.
func BuildStaticHeader(header http.Header, user *url.Userinfo) (http.Header, error) {
	staticHeader := CanonicalizeHeader(header)
	if err := ValidateHeader(staticHeader); err != nil {
		return nil, err
	}
	for name := range staticHeader {
		if IsHopByHop(name) || name == IdempotencyKey {
			return nil, fmt.Errorf("header %s cannot be added: it is computed for each request", name)
		}
	}
	if user != nil {
		if staticHeader["Authorization"] != nil {
			return nil, errors.New("there are credentials in the URL and an Authorization header: keep one")
		}
		password, _ := user.Password()
		staticHeader.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	return staticHeader, nil
}
