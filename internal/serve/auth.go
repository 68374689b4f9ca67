package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var crossOriginProtection = http.NewCrossOriginProtection()

func requireToken(r *http.Request, path string, tokens []string) *problem {
	if matchesAnyToken(r.Header.Get(tokenHeader), tokens) {
		return nil
	}
	// Only /metrics accepts a bearer token: under /to/, Authorization is stored and forwarded to the receiver.
	if path != metricsPath {
		return newProblem(http.StatusUnauthorized, "send the server's token in the Later-Token header")
	}
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && matchesAnyToken(strings.TrimSpace(bearer), tokens) {
		return nil
	}
	return newProblem(http.StatusUnauthorized, `send the server's token as "Authorization: Bearer TOKEN" or in the Later-Token header`)
}

func matchesAnyToken(text string, tokens []string) bool {
	// Comparing hashes keeps the time independent of the token's length too.
	actual := sha256.Sum256([]byte(text))
	return slices.ContainsFunc(tokens, func(token string) bool {
		expected := sha256.Sum256([]byte(token))
		return subtle.ConstantTimeCompare(actual[:], expected[:]) == 1
	})
}

// requireLocalClient refuses requests from web pages, which can reach a loopback address through
// the browser, directly or by DNS rebinding.
func requireLocalClient(r *http.Request) *problem {
	if !isLocalHost(r.Host) {
		return newProblem(http.StatusForbidden, "without a token the Host must be localhost or a loopback address: start the server with --token")
	}
	// Check exempts GET as a safe method, but under /to/ every method pushes a job.
	asPost := *r
	asPost.Method = http.MethodPost
	if crossOriginProtection.Check(&asPost) != nil {
		return newProblem(http.StatusForbidden, "without a token, cross-origin browser requests are refused: start the server with --token")
	}
	return nil
}

func isLocalHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	// An HTTP/1.0 client may send no Host; a browser always sends one.
	return hostPort == "" || strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
