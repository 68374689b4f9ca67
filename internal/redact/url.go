package redact

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// ParseURL parses rawURL, and requires a host and one of schemes. It never returns
// the error of [url.Parse], which quotes the URL and so its password.
func ParseURL(rawURL string, schemes ...string) (*url.URL, error) {
	if NeedsEscaping(rawURL) {
		return nil, errors.New(`the URL contains a space, a control character or "#": percent-encode it`)
	}
	expected := strings.Join(schemes, ":// or ") + "://"
	u, err := url.Parse(rawURL)
	switch {
	case err != nil:
		return nil, errors.New("the URL is malformed: check its host and port, and percent-encode special characters in a password")
	case u.Scheme == "" || u.Opaque != "":
		return nil, errors.New("the URL must start with " + expected)
	case !slices.Contains(schemes, u.Scheme):
		return nil, fmt.Errorf("the URL scheme %s:// is not supported: use %s", u.Scheme, expected)
	case u.Hostname() == "":
		return nil, errors.New("the URL has no host")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port must be from 1 to 65535")
	}
	return u, nil
}

// NeedsEscaping reports whether s contains a space, a control character or "#",
// any of which would truncate a URL.
func NeedsEscaping(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r == 0x7f || r == '#' })
}
