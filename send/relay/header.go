package relay

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/later-queue/later/send/internal/httpsend"
)

// OwnHeaderPrefix is the name prefix of headers that are addressed to Later, and
// are therefore not forwarded.
const OwnHeaderPrefix = "Later-"

// filterEndToEndHeaders returns a copy of header without the hop-by-hop headers
// and Later's own.
func filterEndToEndHeaders(header http.Header) http.Header {
	filtered := httpsend.CanonicalizeHeader(header)
	connection := filtered["Connection"]
	for name := range filtered {
		if httpsend.IsHopByHop(name) || strings.HasPrefix(name, OwnHeaderPrefix) || httpguts.HeaderValuesContainsToken(connection, name) {
			delete(filtered, name)
		}
	}
	return filtered
}

// preserveUserAgent works around net/http, which supplies a missing User-Agent and
// omits an empty or second one. It does so for the canonical name only.
func preserveUserAgent(header http.Header) {
	if agents := header["User-Agent"]; len(agents) != 1 || agents[0] == "" {
		header["User-Agent"] = nil
		header["user-agent"] = agents // not canonical on purpose
	}
}
