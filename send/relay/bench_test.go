package relay

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/later-queue/later"
)

var typicalRequest = Request{
	Method: "POST", Path: "/laps", Query: "?team=7", Body: make([]byte, 1024),
	Header: http.Header{"Content-Type": {"application/json"}, "Accept": {"*/*"}, "User-Agent": {"curl/8"}},
}

func BenchmarkEncodeAndDecode(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Decode(typicalRequest.encode(new(bytes.Buffer))); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkRelay measures a request from its push, through an in-memory box, to the response.
func BenchmarkRelay(b *testing.B) {
	for name, key := range map[string]string{"in order": "one key", "unordered": ""} {
		b.Run(name, func(b *testing.B) {
			receiver := newReceiver(b, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
			relay := newRelay(b, Config{URL: receiver.URL})
			var pendingSends sync.WaitGroup
			backlog := make(chan struct{}, 1000) // so that the queue never fills
			q := later.Handle(newBox(b), "q", func(ctx context.Context, payload []byte) error {
				defer pendingSends.Done()
				if err := relay.Send(ctx, payload); err != nil {
					b.Error(err)
				}
				<-backlog
				return nil
			})

			b.ReportAllocs()
			b.ResetTimer()
			pendingSends.Add(b.N)
			for range b.N {
				backlog <- struct{}{}
				mustPush(b, q, typicalRequest, later.Key(key))
			}
			pendingSends.Wait()
		})
	}
}
