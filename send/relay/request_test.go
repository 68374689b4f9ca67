package relay

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/later-queue/later"
)

func TestStoredFormatIsStable(t *testing.T) {
	const stored = "http1 POST /laps?team=7\nAccept: b\nAccept: a\nX-Empty: \n\n{\"lap\":41}\n\n\x00\xff"
	req := Request{
		Method: "POST", Path: "/laps", Query: "?team=7",
		Header: http.Header{"X-Empty": {""}, "Accept": {"b", "a"}},
		Body:   []byte("{\"lap\":41}\n\n\x00\xff"),
	}
	if actual := string(req.encode(new(bytes.Buffer))); actual != stored {
		t.Errorf("encoded as %q", actual)
	}
	if actual, err := Decode([]byte(stored)); err != nil || !reflect.DeepEqual(actual, req) {
		t.Errorf("decoded as %+v, %v", actual, err)
	}
}

func FuzzValidRequestRoundTrips(f *testing.F) {
	f.Add("POST", "/a%2Fb", "?c?d", "x-name", "a: \xff", []byte("\n\n\x00"))
	f.Add("GET", "", "", "A", "", []byte{})
	f.Add("GET", "", "?", "A", " \t", []byte("\n"))
	f.Fuzz(func(t *testing.T, method, path, query, name, value string, body []byte) {
		req := Request{method, path, query, filterEndToEndHeaders(http.Header{name: {value}}), body}
		if req.validate() != nil {
			return
		}
		actual, err := Decode(req.encode(new(bytes.Buffer)))
		if err != nil || actual.Method != method || actual.Path != path || actual.Query != query ||
			!reflect.DeepEqual(actual.Header, req.Header) || !bytes.Equal(actual.Body, body) {
			t.Errorf("%#v was decoded as %#v, %v", req, actual, err)
		}
	})
}

func TestSendRejectsMalformedPayload(t *testing.T) {
	receiver := newReceiver(t, func(http.ResponseWriter, *http.Request) { t.Error("a malformed payload was sent") })
	relay := newRelay(t, Config{URL: receiver.URL})
	for _, payload := range []string{"", "hunter2", "\n\n", "http2 GET /\n\n", "http1 GET\n\n", "http1 GET /\n", "http1 GET /\nhunter2\n\n", "http1 GET /../hunter2\n\n"} {
		if err := relay.Send(t.Context(), []byte(payload)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", payload, err)
		}
	}
}

func TestPushRejectsInvalidRequest(t *testing.T) {
	q := later.Producer[[]byte](newBox(t), "q")
	for _, req := range []Request{
		{},
		{Method: "GET hunter2"},
		{Method: "CONNECT"},
		{Method: "GET", Path: "@hunter2"},
		{Method: "GET", Path: "/hunter2\x00"},
		{Method: "GET", Path: "/hunter2 x"},
		{Method: "GET", Path: "/hunter2?x"},
		{Method: "GET", Path: "/hunter2%"},
		{Method: "GET", Query: "hunter2"},
		{Method: "GET", Query: "?hunter2\n"},
		{Method: "GET", Query: "?hunter2#"},
		{Method: "GET", Header: http.Header{"X-Key: hunter2": {""}}},
		{Method: "GET", Header: http.Header{"X-Key": {"hunter2\x00"}}},
		{Method: "GET", Header: http.Header{"X-Key": {"hunter2\nX-Other: 1"}}},
		{Method: "GET", Header: http.Header{"Idempotency-Key": {"hunter2\xff"}}},
	} {
		if _, err := Push(t.Context(), q, req); !errors.Is(err, later.ErrInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%#v: %v", req, err)
		}
	}
	if stats, err := q.Stats(t.Context()); err != nil || stats.Pending != 0 {
		t.Errorf("%+v, %v", stats, err)
	}
}

func TestValidatePathRejectsTraversal(t *testing.T) {
	for _, dots := range []string{"..", "%2e%2e", ".%2E", "%252e%252e", "%25%32%65.", "%25252e."} {
		for _, before := range []string{"/", "/a/", "//", `/a\`, "/a%2F", "/a%5c", "/a%252f"} {
			for _, after := range []string{"", "/", "/b", `\b`, "%2fb", "%5Cb", ";", ";x=1/b", "%3b/b", "%00", "%20/b", "%09/b", "%3f", "%23"} {
				if path := before + dots + after; validatePath(path) == nil {
					t.Errorf("%s is allowed", path)
				}
			}
		}
	}
	for _, path := range []string{"", "/", "/.", "/./a", "/a..b", "/..a", "/a..", "/compare/v1...v2", "/...", "/a;..", "/100%25", "/%2e", "/.well-known"} {
		if err := validatePath(path); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
