package relay

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

func FuzzDecodeRejectsPathTraversalAndHeaderInjection(f *testing.F) {
	f.Add([]byte("http1 POST /a/%2e/b?c\nA: b\nA: c\n\nbody"))
	f.Add([]byte("http1 GET /%252e%252e%5c\n\n"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		req, err := Decode(payload)
		if err != nil {
			return
		}
		head := req.Method + req.Path + req.Query
		for name, values := range req.Header {
			head += name + strings.Join(values, "")
		}
		if strings.ContainsAny(head, "\r\n\x00") {
			t.Errorf("the request line or a header has a line break: %q", head)
		}
		// Check the path as a receiver would see it after each round of decoding.
		for decodedPath, previous := req.Path, "?"; decodedPath != previous; {
			if !strings.HasPrefix(path.Clean("/api"+strings.ReplaceAll(decodedPath, `\`, "/"))+"/", "/api/") {
				t.Fatalf("%q escapes the base path as %q", req.Path, decodedPath)
			}
			previous = decodedPath
			decodedPath, _ = url.PathUnescape(decodedPath)
		}
	})
}
