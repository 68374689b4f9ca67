package relay

import (
	"net/url"
	"strings"
)

// joinURL appends the path and query of req to those of base, without re-encoding them.
func joinURL(base *url.URL, req Request, viaProxy bool) *url.URL {
	u := &url.URL{Scheme: base.Scheme, Host: base.Host, ForceQuery: req.Query != ""}

	u.RawQuery = strings.TrimPrefix(req.Query, "?")
	if base.RawQuery != "" && u.RawQuery != "" {
		u.RawQuery = "&" + u.RawQuery
	}
	u.RawQuery = base.RawQuery + u.RawQuery

	path := base.EscapedPath()
	if req.Path != "" {
		path = strings.TrimSuffix(path, "/") + req.Path
	}
	u.RawPath = path
	u.Path, _ = url.PathUnescape(path) // both parts have been validated
	if u.EscapedPath() == path {
		return u
	}
	// net/url would re-encode this path, because it contains "|" or a non-ASCII byte.
	// Opaque is sent verbatim, but is parsed as a host if it starts with "//", and is
	// not made absolute for a proxy.
	u.Opaque = path
	if viaProxy || strings.HasPrefix(path, "//") {
		u.Opaque = "//" + u.Host + path
	}
	return u
}
