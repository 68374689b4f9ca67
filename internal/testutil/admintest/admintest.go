// Package admintest has the fixtures that the unit, OpenAPI and browser tests of package admin share.
package admintest

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/later-queue/later"
)

// DiscardLogs is the box option that disables logging.
var DiscardLogs = later.Logger(slog.New(slog.DiscardHandler))

// Must returns value, and panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NewRequest builds an API request from its method, target and optional body,
// as in `POST /purge?queue=q {"ids": []}`.
func NewRequest(requestLine string) *http.Request {
	method, rest, _ := strings.Cut(requestLine, " ")
	target, body, _ := strings.Cut(rest, " ")
	request := httptest.NewRequest(method, "/api/v1"+target, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	return request
}

// SendRequest returns the response of handler to [NewRequest](requestLine).
func SendRequest(handler http.Handler, requestLine string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, NewRequest(requestLine))
	return response
}
