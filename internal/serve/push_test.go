package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/testutil"
)

func TestRandomRequestsAreRelayedUnchanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	chooseRandom := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	repeatUpTo := func(maxCount int, part func() string) string {
		var text strings.Builder
		for range random.IntN(maxCount + 1) {
			text.WriteString(part())
		}
		return text.String()
	}
	pathPart := func() string {
		return chooseRandom("/", "//", "a", "Z.", "/./", "a..", "%2F", "%2f", "%41", "%00", "%ff", "%25", "%20", "+", ";", ":", "@", "*", "=", "&", ",",
			"|", `"`, "<", "{", "[", "^", "`", `\`, "é", "\xff")
	}
	queryPart := func() string { return chooseRandom(pathPart(), "?", "%", "%zz", "=", "&", "/../") }
	valuePart := func() string { return chooseRandom("a", "a b", "a\tb", ",", ": x", `"`, ";", "é", "\xff", "\x80") }

	fx := newFixture(t)
	client := fx.dial()
	for range testutil.SelectByTier(200, 1000) {
		method := chooseRandom("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PROPFIND", "get")
		uri := repeatUpTo(1, func() string { return "/" + repeatUpTo(8, pathPart) }) + repeatUpTo(1, func() string { return "?" + repeatUpTo(8, queryPart) })
		body := repeatUpTo(300, func() string { return chooseRandom("\n\n", "\r\n", "\x00", string([]byte{byte(random.Uint32())})) })
		header, lines := http.Header{}, []string{formatContentLength(len(body))}
		for range random.IntN(8) {
			name := chooseRandom("User-Agent", "accept-encoding", "Content-Type", "Content-Encoding", "Authorization", "Cookie", "X-Forwarded-For", "x_odd.name!", "Laterally")
			value := repeatUpTo(4, valuePart)
			header.Add(name, value)
			lines = append(lines, name+": "+value)
		}

		id := client.write(formatRequestHead(method+" /to/q"+uri, lines...) + body).expectStatus(http.StatusAccepted).ID
		got := fx.receiveRequest()
		got.header.Del("Content-Length")
		header.Set("Idempotency-Key", id)
		if expected := (receivedRequest{method, "/api" + uri, body, header, got.job}); !reflect.DeepEqual(got, expected) {
			t.Fatalf("got      %#v\nexpected %#v", got, expected)
		}
	}
}

func TestOnlyEndToEndHeadersAreForwarded(t *testing.T) {
	fx := newFixture(t)
	client := fx.dial().write(formatRequestHead("GET http://localhost/to/q/a|b?c",
		"Connection: keep-alive, x-hop", "Connection: X-Hop-Too", "X-Hop: 1", "X-Hop-Too: 1", "Keep-Alive: timeout=5", "TE: trailers",
		"Upgrade: h2c", "Proxy-Connection: keep-alive", "Proxy-Authorization: x", "Expect: 100-continue", "Transfer-Encoding: chunked",
		"Trailer: X-Sum", "Later-Key: k", "Later-Token: t", "Later-Delay: 0s", "Later-TTL: 1h", "X-Kept: 1"))
	client.expectStatus(http.StatusContinue)
	id := client.write("2\r\nab\r\n1\r\nc\r\n0\r\nX-Sum: 1\r\n\r\n").expectStatus(http.StatusAccepted).ID

	got := fx.receiveRequest()
	expected := http.Header{"X-Kept": {"1"}, "Content-Length": {"3"}, "Idempotency-Key": {id}}
	if got.uri != "/api/a|b?c" || got.body != "abc" || got.job.Key != "k" || !reflect.DeepEqual(got.header, expected) {
		t.Errorf("got %+v", got)
	}
}

func TestInvalidPushRequestIsRefused(t *testing.T) {
	fx := newFixture(t)
	for _, line := range []string{"CONNECT /to/q/x", "GET /to/q/..", "GET /to/q/%2e%2e%2fadmin", "GET /to/q/x#y", "GET /to/q?x#y"} {
		fx.sendRequest(line, "").expectStatus(http.StatusBadRequest)
	}
	for header, expected := range map[string]string{
		"Later-Dealy: 1s":                              "Later-Dealy is unknown",
		"Later-Key: a\r\nlater-key: a":                 "2 times",
		"Later-Token: a\r\nLater-Token: a":             "2 times",
		"Later-Key: \xff":                              "key",
		"Later-Key: " + strings.Repeat("k", 513):       "key",
		"Later-Delay: 30":                              "unit",
		"Later-Delay:":                                 "unit",
		"Later-Delay: 9999999999h":                     "duration",
		"Later-Delay: -1s":                             "-1s",
		"Later-TTL: -1s":                               "-1s",
		"Later-TTL: 0s":                                "TTL",
		"Later-Delay: 1h\r\nLater-TTL: 1m":             "TTL",
		"Idempotency-Key:":                             "Idempotency-Key",
		"Idempotency-Key: a\r\nIdempotency-Key: b":     "Idempotency-Key",
		"Idempotency-Key: " + strings.Repeat("k", 513): "Idempotency-Key",
		"Idempotency-Key: \xff":                        "Idempotency-Key",
	} {
		t.Run(fmt.Sprintf("%.40q", header), func(t *testing.T) {
			client := fx.sendRequest("POST /to/q", "", header)
			client.t = t
			if got := client.expectStatus(http.StatusBadRequest); !strings.Contains(strings.ToLower(got.Detail), strings.ToLower(expected)) {
				t.Errorf("got %q, expected %q", got.Detail, expected)
			}
		})
	}
	fx.assertNothingStored()
}

func TestIdempotencyKeyDeduplicatesPushes(t *testing.T) {
	const key = `Idempotency-Key: "order-7"`
	fx := newFixture(t)
	first := fx.sendRequest("POST /to/q/a?b", "c", key).expectStatus(http.StatusAccepted)
	if got := fx.receiveRequest().header["Idempotency-Key"]; !reflect.DeepEqual(got, []string{`"order-7"`}) {
		t.Errorf("the receiver got key %q", got)
	}
	if again := fx.sendRequest("POST /to/q/a?b", "c", key, "X-Trace: new").expectStatus(http.StatusAccepted); again.ID != first.ID {
		t.Errorf("a repeat got ID %s, expected %s", again.ID, first.ID)
	}
	for line, body := range map[string]string{"PUT /to/q/a?b": "c", "POST /to/q/x?b": "c", "POST /to/q/a?x": "c", "POST /to/q/a?b": "x", "POST /to/q/a?bc": ""} {
		fx.sendRequest(line, body, key).expectStatus(http.StatusUnprocessableEntity)
	}
	fx.assertNothingStored()
}

func TestDelayHeaderPostponesDelivery(t *testing.T) {
	fx := newFixture(t)
	begin := time.Now()
	fx.sendRequest("POST /to/q/tomorrow", "", "Later-Delay: 24h").expectStatus(http.StatusAccepted)
	fx.sendRequest("POST /to/q/soon", "", "Later-Delay: 100ms").expectStatus(http.StatusAccepted)
	if got := fx.receiveRequest(); got.uri != "/api/soon" || time.Since(begin) < 99*time.Millisecond {
		t.Errorf("%s arrived after %v", got.uri, time.Since(begin))
	}
}

func TestExpiredRequestIsNotSent(t *testing.T) {
	fx := newFixture(t)
	fx.sendRequest("POST /to/q/stale", "", "Later-TTL: 1ns").expectStatus(http.StatusAccepted)
	fx.assertNothingStored()
}

func TestFullQueueAndClosedBoxSetRetryAfter(t *testing.T) {
	fx := newFixture(t)
	fx.sendRequest("POST /to/held", "").expectStatus(http.StatusAccepted)
	full := fx.sendRequest("POST /to/held", "").expectStatus(http.StatusServiceUnavailable)
	_ = fx.box.Close() // the error reports the pending job
	closed := fx.sendRequest("POST /to/q", "").expectStatus(http.StatusServiceUnavailable)
	if !strings.Contains(full.Detail, "full") || full.header.Get("Retry-After") == "" || closed.header.Get("Retry-After") == "" {
		t.Errorf("got %+v and %+v", full, closed)
	}
}

type failingStore struct {
	store.Store
	err error
}

func (s failingStore) AppendJobs(context.Context, string, store.Limits, []store.Push) error {
	return s.err
}

func TestStoreErrorSetsRetryAfterAndIsLoggedOnce(t *testing.T) {
	for expected, err := range map[string]error{"could not be stored": errors.New("disk failed"), "may or may not": later.ErrMaybeStored} {
		box := bridge.NewBox(failingStore{memory.New(), err})
		t.Cleanup(func() { _ = box.Close() })
		var log strings.Builder
		fx := newFixture(t, func(s *Server) {
			s.settings.Load().Queues["failing"] = NewRelayQueue(later.Producer[[]byte](box, "failing"))
			s.log = slog.New(slog.NewTextHandler(&log, nil))
		})
		for range 3 {
			got := fx.sendRequest("POST /to/failing", "").expectStatus(http.StatusServiceUnavailable)
			if !strings.Contains(got.Detail, expected) || got.header.Get("Retry-After") == "" {
				t.Errorf("got %+v, expected %q", got, expected)
			}
		}
		if strings.Count(log.String(), err.Error()) != 1 {
			t.Errorf("logged:\n%s", &log)
		}
	}
}

func TestHalfClosedClientReceivesResponse(t *testing.T) {
	fx := newFixture(t)
	for range 20 {
		client := fx.sendRequest("POST /to/q", "x")
		if err := client.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		client.expectStatus(http.StatusAccepted)
		fx.receiveRequest()
	}
}
