package relay

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/later-queue/later/internal/codec"
)

// Format is the [later.Format] of a queue of requests: "http".
const Format = codec.FormatHTTP

var errInvalidPayload = errors.New("the job is not an HTTP request in a format that this version of Later can read")

// encode returns the stored form of r. It resembles HTTP, so that plain SQL can
// display and search it:
//
//	http1 POST /laps?team=7
//	Content-Type: application/json
//
//	{"lap":41}
//
// Nothing is escaped: r must be valid, which excludes line breaks from the
// request line and the headers. The body follows the first empty line.
func (r Request) encode(buffer *bytes.Buffer) []byte {
	writeLine(buffer, codec.HTTPPrefix, r.Method, " ", r.Path, r.Query)
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			writeLine(buffer, name, ": ", value)
		}
	}
	writeLine(buffer)
	buffer.Write(r.Body)
	return buffer.Bytes()
}

func writeLine(buffer *bytes.Buffer, parts ...string) {
	for _, part := range parts {
		buffer.WriteString(part)
	}
	buffer.WriteByte('\n')
}

// Decode parses a payload that [Push] stored. The returned Body aliases payload.
func Decode(payload []byte) (Request, error) {
	head, body, complete := bytes.Cut(payload, []byte("\n\n"))
	if !complete {
		return Request{}, errInvalidPayload
	}
	lines := strings.Split(string(head), "\n")
	requestLine, hasPrefix := strings.CutPrefix(lines[0], codec.HTTPPrefix)
	fields := strings.Split(requestLine, " ")
	if !hasPrefix || len(fields) != 2 {
		return Request{}, errInvalidPayload
	}
	req := Request{Method: fields[0], Path: fields[1], Header: make(http.Header, len(lines)), Body: body}
	if i := strings.IndexByte(req.Path, '?'); i >= 0 {
		req.Path, req.Query = req.Path[:i], req.Path[i:]
	}
	for _, line := range lines[1:] {
		name, value, ok := strings.Cut(line, ": ")
		if !ok {
			return Request{}, errInvalidPayload
		}
		req.Header.Add(name, value)
	}
	// Validate again, because a caller can push raw bytes to the queue without using Push.
	if err := req.validate(); err != nil {
		return Request{}, err
	}
	return req, nil
}
