package serve

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/later-queue/later/internal/httputil"
)

// A problem is an error response, with the headers that its status requires.
type problem struct {
	httputil.Problem
	allowedMethods string // the Allow header, for status 405
}

func newProblem(status int, detail string) *problem {
	return &problem{Problem: *httputil.NewProblem(status, detail)}
}

func newMethodProblem(allowedMethods, detail string) *problem {
	p := newProblem(http.StatusMethodNotAllowed, detail)
	p.allowedMethods = allowedMethods
	return p
}

// WriteResponse sends p with its headers.
func (p *problem) WriteResponse(w http.ResponseWriter) {
	p.addHeaders(w.Header())
	p.Problem.WriteResponse(w)
}

// encodeFinalResponse returns p as an HTTP/1.1 response with "Connection: close",
// for a connection from which net/http has not parsed a request.
func (p *problem) encodeFinalResponse() []byte {
	body, _ := json.Marshal(p.Problem) // strings and an int cannot fail to marshal
	response := http.Response{
		StatusCode: p.Status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: http.Header{"Content-Type": {httputil.ProblemContentType}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	p.addHeaders(response.Header)
	var wire bytes.Buffer
	_ = response.Write(&wire) // writing to a buffer cannot fail
	return wire.Bytes()
}

func (p *problem) addHeaders(header http.Header) {
	switch p.Status {
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	case http.StatusMethodNotAllowed:
		header.Set("Allow", p.allowedMethods)
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", tokenHeader)
	}
}
