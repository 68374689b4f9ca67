package webhook

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/internal/pipehttp"
)

var (
	eventBody        = []byte(`{"type": "user.created", "data": {"name": "Zoë"}}`)
	loopbackPrefixes = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	discardLogs      = later.Logger(slog.New(slog.DiscardHandler))
	testSecret       = NewSecret()
)

// A testApp has a table of endpoints, and a queue that sends to them.
type testApp struct {
	*Queue
	t           *testing.T
	endpoints   sync.Map
	lookupFails atomic.Bool
}

func newTestApp(t *testing.T, allow []netip.Prefix, opts ...later.QueueOption) *testApp {
	a := &testApp{t: t}
	sender, err := New(Config{Lookup: a.lookupEndpoint, Disable: a.disableEndpoint, Allow: allow})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sender.CloseIdleConnections)
	box := later.InMemory(discardLogs, later.Grace(time.Millisecond))
	t.Cleanup(func() { _ = box.Close() }) // the error only reports pending jobs
	a.Queue = Handle(box, "hooks", sender, opts...)
	return a
}

func (a *testApp) lookupEndpoint(_ context.Context, name string) (Endpoint, error) {
	if a.lookupFails.Load() {
		return Endpoint{}, errors.New("the database is down")
	}
	if endpoint, ok := a.endpoints.Load(name); ok {
		return endpoint.(Endpoint), nil
	}
	return Endpoint{}, ErrGone
}

func (a *testApp) disableEndpoint(_ context.Context, name string) error {
	a.endpoints.Delete(name)
	return nil
}

func (a *testApp) setEndpoint(name, url string, secrets ...string) {
	a.endpoints.Store(name, Endpoint{URL: url, Secrets: secrets})
}

func (a *testApp) pushEvent(endpoint string) later.ID {
	a.t.Helper()
	id, err := a.Push(a.t.Context(), endpoint, eventBody)
	if err != nil {
		a.t.Fatal(err)
	}
	return id
}

// waitForReceipt polls the receipt of job id until it satisfies condition, and returns it.
func (a *testApp) waitForReceipt(id later.ID, condition func(later.Receipt) bool) (receipt later.Receipt) {
	a.t.Helper()
	var err error
	satisfied := testutil.PollUntil(testutil.WaitTimeout, func() bool {
		receipt, err = a.Jobs().Find(a.t.Context(), id)
		return err != nil || condition(receipt)
	})
	if err != nil || !satisfied {
		a.t.Fatalf("job %s did not reach the expected state: got %+v, %v", id, receipt, err)
	}
	return receipt
}

func hasFailed(r later.Receipt) bool { return len(r.Failures) > 0 }
func isDone(r later.Receipt) bool    { return r.State == later.Done }
func isDead(r later.Receipt) bool    { return r.State == later.Dead }

func newReceiver(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return server.URL
}

func blockUntilCancelled(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// newVerifyingHandler responds with 401 unless the Standard Webhooks reference
// library accepts the signature.
func newVerifyingHandler(t *testing.T, secret string) http.HandlerFunc {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != string(eventBody) || verifier.Verify(body, r.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}

func TestSendSignsWithBothSecretsDuringRotation(t *testing.T) {
	a, newSecret := newTestApp(t, loopbackPrefixes), NewSecret()
	for _, receiverSecret := range []string{testSecret, newSecret} {
		a.setEndpoint("shop", newReceiver(t, newVerifyingHandler(t, receiverSecret)), newSecret, testSecret)
		a.waitForReceipt(a.pushEvent("shop"), isDone)
	}
	a.setEndpoint("shop", newReceiver(t, newVerifyingHandler(t, testSecret)), newSecret)
	if actual := a.waitForReceipt(a.pushEvent("shop"), hasFailed); !strings.Contains(actual.Failures[0].Error, "401") {
		t.Errorf("with the old secret withdrawn: %+v", actual)
	}
}

func TestRetryHasNewSignatureAndSameID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, verify, ids := newTestApp(t, nil, later.RetryEvery(time.Hour)), newVerifyingHandler(t, testSecret), make(chan string, 2)
		a.sender.transport.DialContext = pipehttp.StartServer(t, func(w http.ResponseWriter, r *http.Request) {
			if ids <- r.Header.Get("webhook-id"); len(ids) == 1 {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			verify(w, r) // it tolerates a timestamp up to five minutes old
		})

		a.setEndpoint("shop", "http://shop.example", testSecret)
		id := a.pushEvent("shop")
		time.Sleep(time.Hour + time.Second)
		a.waitForReceipt(id, isDone)
		if first, second := <-ids, <-ids; first != string(id) || second != first {
			t.Errorf("job %s was sent with webhook-id %s and %s", id, first, second)
		}
	})
}

func TestRetryUsesUpdatedEndpoint(t *testing.T) {
	a := newTestApp(t, loopbackPrefixes)
	a.setEndpoint("shop", newReceiver(t, http.NotFound), NewSecret())
	id := a.pushEvent("shop")
	a.waitForReceipt(id, hasFailed)
	a.setEndpoint("shop", newReceiver(t, newVerifyingHandler(t, testSecret)), testSecret)
	a.waitForReceipt(id, isDone)
}

func TestOnlyStatus410IsPermanentAndDisablesEndpoint(t *testing.T) {
	a := newTestApp(t, loopbackPrefixes)
	url := newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
	})
	for status, countsAsAttempt := range map[string]bool{"302": true, "307": true, "400": true, "404": true, "500": true, "502": true, "504": true, "429": false, "503": false} {
		a.setEndpoint(status, url+"/"+status, testSecret)
		if actual := a.waitForReceipt(a.pushEvent(status), hasFailed); actual.State != later.Pending || (actual.Attempts > 0) != countsAsAttempt {
			t.Errorf("%s: got %+v", status, actual)
		}
	}
	backlog := a.pushEvent("503")
	a.setEndpoint("503", url+"/410", testSecret)
	a.waitForReceipt(backlog, isDead)
	if _, err := a.Push(t.Context(), "503", eventBody); !errors.Is(err, ErrGone) {
		t.Errorf("after 410: %v", err)
	}
}

func TestOutageOnReplacesDefaultStatuses(t *testing.T) {
	a := newTestApp(t, loopbackPrefixes)
	config := Config{Lookup: a.lookupEndpoint, Allow: loopbackPrefixes, OutageOn: []int{502}}
	sender, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sender.CloseIdleConnections)
	*a.sender = *sender
	for status, countsAsAttempt := range map[int]bool{502: false, 503: true} {
		name := strconv.Itoa(status)
		a.setEndpoint(name, newReceiver(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }), testSecret)
		if actual := a.waitForReceipt(a.pushEvent(name), hasFailed); (actual.Attempts > 0) != countsAsAttempt {
			t.Errorf("%d: got %+v", status, actual)
		}
	}
	for _, status := range []int{200, 410} {
		config.OutageOn = []int{status}
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), strconv.Itoa(status)) {
			t.Errorf("OutageOn has %d: got %v", status, err)
		}
	}
}

func TestHangingEndpointDoesNotBlockOtherEndpoints(t *testing.T) {
	a := newTestApp(t, loopbackPrefixes, later.Timeout(200*time.Millisecond), later.Workers(4))
	a.setEndpoint("hangs", newReceiver(t, blockUntilCancelled), testSecret)
	a.setEndpoint("works", newReceiver(t, newVerifyingHandler(t, testSecret)), testSecret)
	first := a.pushEvent("hangs")
	for range 1000 {
		a.pushEvent("hangs")
	}
	a.waitForReceipt(a.pushEvent("works"), isDone)
	if actual := a.waitForReceipt(first, hasFailed); actual.Attempts == 0 {
		t.Errorf("the timeout did not count as an attempt: %+v", actual)
	}
}

func TestSendRejectsLoopbackHostnameAtDialTime(t *testing.T) {
	var reached atomic.Bool
	url := newReceiver(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	a := newTestApp(t, nil)
	a.setEndpoint("shop", strings.Replace(url, "127.0.0.1", "localhost", 1), testSecret)
	if actual := a.waitForReceipt(a.pushEvent("shop"), hasFailed); !strings.Contains(actual.Failures[0].Error, ErrNotPublic.Error()) || reached.Load() {
		t.Errorf("got %+v", actual)
	}
}

func TestPushRejectsInvalidEndpointOrBody(t *testing.T) {
	a, url := newTestApp(t, nil), strings.Replace(newReceiver(t, http.NotFound), "127.0.0.1", "localhost", 1)
	for expected, endpoint := range map[string]Endpoint{
		"no secret":            {URL: url},
		"start with whsec_":    {URL: url, Secrets: []string{"hunter2"}},
		"secret number 2":      {URL: url, Secrets: []string{testSecret, "whsec_hunter2!"}},
		"24 to 64":             {URL: url, Secrets: []string{"whsec_hunter22"}},
		"http:// or https://":  {URL: "localhost/hunter2", Secrets: []string{testSecret}},
		"not a public address": {URL: strings.Replace(url, "localhost", "u:hunter2@127.0.0.1", 1), Secrets: []string{testSecret}},
		"X-Key":                {URL: url, Secrets: []string{testSecret}, Header: http.Header{"X-Key": {"hunter2\n"}}},
	} {
		a.endpoints.Store("shop", endpoint)
		_, err := a.Push(t.Context(), "shop", eventBody)
		if !errors.Is(err, later.ErrInvalid) || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, expected %q and no secret", err, expected)
		}
	}
	a.setEndpoint("shop", url, testSecret)
	if _, err := a.Push(t.Context(), "shop", []byte("{")); !errors.Is(err, later.ErrInvalid) {
		t.Errorf("with a body that is not JSON: %v", err)
	}
}

func TestEventStaysPendingWhileLookupFails(t *testing.T) {
	a := newTestApp(t, loopbackPrefixes, later.MaxAttempts(1))
	a.setEndpoint("shop", newReceiver(t, newVerifyingHandler(t, testSecret)), testSecret)
	a.lookupFails.Store(true)
	id := a.pushEvent("shop")
	a.waitForReceipt(id, hasFailed)
	a.lookupFails.Store(false)
	a.waitForReceipt(id, isDone)
}

func TestJobAndErrorContainNoSecrets(t *testing.T) {
	a := newTestApp(t, loopbackPrefixes, later.MaxAttempts(1))
	url := newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.Header.Get("X-Key") != "hunter2" {
			t.Errorf("got %v", r.Header)
		}
		http.Error(w, r.RequestURI, http.StatusInternalServerError)
	})
	url = strings.Replace(url, "//", "//u:hunter2@", 1) + "/hunter2?hunter2"
	a.endpoints.Store("shop", Endpoint{URL: url, Secrets: []string{testSecret}, Header: http.Header{"X-Key": {"hunter2"}}})
	a.waitForReceipt(a.pushEvent("shop"), isDead)
	for job, err := range a.Jobs().Dead(t.Context()) {
		if err != nil || string(job.Value) != string(eventBody) || job.Target != "shop" || strings.Contains(job.Failures[0].Error, "hunter2") {
			t.Errorf("got %+v, %v", job, err)
		}
	}
}
