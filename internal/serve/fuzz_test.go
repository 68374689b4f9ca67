package serve

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/httputil"
)

func FuzzRequestIsStoredOrGetsClientError(f *testing.F) {
	f.Add([]byte(formatRequestHead("POST /to/q/a%2Fb?c", formatContentLength(2), "Later-Key: k", "Later-Delay: 1s", "Later-TTL: 1h", "Idempotency-Key: t") + "41"))
	f.Add([]byte(formatRequestHead("PUT /to/q", chunkedHeader, "Connection: X-A", "X-A: b") + formatChunk("a") + formatChunk("")))
	f.Fuzz(func(t *testing.T, wire []byte) {
		req, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(wire)))
		if err != nil || !strings.HasPrefix(req.URL.Path, "/to/") {
			return
		}
		box := later.InMemory(later.Logger(discardLogger))
		defer func() { _ = box.Close() }() // the error reports the pending job
		jobs, recorder := later.Producer[[]byte](box, "q"), httptest.NewRecorder()
		New(Settings{Queues: map[string]Queue{"q": NewRelayQueue(jobs)}}, discardLogger).ServeHTTP(recorder, req)

		stats, err := jobs.Stats(t.Context())
		var refusal httputil.Problem
		_ = json.Unmarshal(recorder.Body.Bytes(), &refusal)
		stored := recorder.Code == http.StatusAccepted && stats.Pending == 1
		refused := recorder.Code/100 == 4 && refusal.Detail != "" && stats.Pending == 0
		if err != nil || !stored && !refused {
			t.Errorf("got %d %s with %d pending, %v", recorder.Code, recorder.Body, stats.Pending, err)
		}
	})
}
