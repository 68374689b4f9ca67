// Package httputil has what the admin API and "later serve" share: problem
// responses, the mapping from errors to status codes, and a limit on JSON input.
package httputil

import (
	"encoding/json"
	"net/http"
)

// ProblemContentType is the media type of a [Problem].
const ProblemContentType = "application/problem+json"

// A Problem is the body of an error response, in the format of RFC 9457.
// Its fields must equal those of the public admin.Problem, which converts to it.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   string `json:"code,omitempty"` // an [ErrorKind.Code]; only the admin API sets it
}

// NewProblem returns a problem whose title is the standard text of status.
func NewProblem(status int, detail string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

func (p *Problem) Error() string { return p.Detail }

// WriteResponse sends p. Headers such as Allow and Retry-After must already be set on w.
func (p *Problem) WriteResponse(w http.ResponseWriter) {
	WriteJSON(w, p.Status, ProblemContentType, p)
}

// WriteJSON sends body and a newline. Marshaling body must not be able to fail.
func WriteJSON[T any](w http.ResponseWriter, status int, contentType string, body T) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has disconnected
}
