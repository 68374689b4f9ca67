package serve

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later"
)

// BenchmarkPush measures a 1 KiB request from the client's first byte to its 202, with fsync.
func BenchmarkPush(b *testing.B) {
	request := formatRequestHead("POST /to/q/laps?team=7", "Content-Type: application/json", formatContentLength(1024)) + strings.Repeat("x", 1024)
	for name, clientsPerCPU := range map[string]int{"few clients": 1, "many clients": 32} {
		b.Run(name, func(b *testing.B) {
			box, err := later.Open(b.TempDir(), later.Logger(discardLogger))
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = box.Close() })
			queue := later.Handle(box, "q", func(context.Context, []byte) error { return nil })
			fx := fixture{t: b}
			fx.address, _ = startServer(b, New(Settings{Queues: map[string]Queue{"q": NewRelayQueue(queue)}}, discardLogger))

			b.ReportAllocs()
			b.SetParallelism(clientsPerCPU)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				client := fx.dial()
				_ = client.SetDeadline(time.Time{})
				for pb.Next() {
					client.write(request).expectStatus(http.StatusAccepted)
				}
			})
		})
	}
}
