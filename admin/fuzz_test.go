package admin

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
)

func FuzzAPINeverReturnsServerError(f *testing.F) {
	f.Add("jobs", "queue=q&state=dead&limit=5&after=1.2&key=k", "")
	f.Add("push", "queue=q", `{"format": "bytes", "jobs": [{"payload": "YQ==", "token": "t", "delay_ns": 1}]}`)
	f.Add("replay", "queue=q", `{"ids": ["00000000000000010000000000000001"]}`)
	f.Add("why", "queue=q&key=k", "")
	f.Fuzz(func(t *testing.T, name, query, body string) {
		box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
		defer func() { _ = box.Close() }() // the error only reports unfinished jobs
		if _, err := later.Producer[[]byte](box, "q").Push(t.Context(), nil, later.Key("k")); err != nil {
			t.Fatal(err)
		}
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			req, response := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
			req.URL = &url.URL{Path: "/api/v1/" + name, RawQuery: query}
			Handler(New(box)).ServeHTTP(response, req)
			if response.Code >= 500 || strings.HasSuffix(response.Header().Get("Content-Type"), "json") && !json.Valid(response.Body.Bytes()) {
				t.Errorf("%s: got %d %s", method, response.Code, response.Body)
			}
		}
	})
}

func FuzzCursorRoundTrip(f *testing.F) {
	f.Add(int64(7), int64(-1), "+1.02")
	f.Fuzz(func(t *testing.T, seq, tiebreaker int64, text string) {
		cursor := store.PageCursor{Seq: store.Seq(seq), Tiebreaker: tiebreaker}
		if query, err := (Filter{After: formatCursor(cursor)}).buildQuery(); err != nil || query.After != cursor {
			t.Errorf("cursor %v was parsed as %v, %v", cursor, query.After, err)
		}
		if query, err := (Filter{After: text}).buildQuery(); err == nil && text != "" && formatCursor(query.After) != text {
			t.Errorf("non-canonical cursor %q was parsed as %v", text, query.After)
		}
	})
}

func FuzzDescribePayloadIsValidUTF8AndRedacted(f *testing.F) {
	f.Add("mail1\na\nb\nSubject: \xff\r\n c\r\n\r\nd")
	f.Add("Bearer \xff")
	f.Fuzz(func(t *testing.T, text string) {
		const marker = "hunter2"
		if shown := describePayload([]byte(text)).Text; !utf8.ValidString(shown) {
			t.Errorf("got invalid UTF-8: %q", shown)
		}
		value := strings.ReplaceAll(text, "\n", "") + marker
		if shown := describePayload([]byte("http1 GET /\nAuthorization: " + value + "\n\n")).Text; strings.Contains(shown, marker) {
			t.Errorf("the credential is not masked in %q", shown)
		}
	})
}
