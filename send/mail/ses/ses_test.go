package ses

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/send/mail"
)

var welcomeMessage = mail.Message{From: "Shop <shop@example.com>", To: []string{"ada@example.org"}, Subject: "Welcome", Text: "Hello"}

func newQueue(t *testing.T, endpoint, url string, opts ...later.QueueOption) *mail.Queue {
	t.Helper()
	for name, value := range testserver.AWSEnvironment(endpoint) {
		t.Setenv(name, value)
	}
	t.Setenv("AWS_MAX_ATTEMPTS", "5")
	transport, err := New(t.Context(), Config{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)), later.Grace(time.Millisecond))
	t.Cleanup(func() { _ = box.Close() }) // the error only reports pending jobs
	return mail.Handle(box, "mail", transport, opts...)
}

func newStub(t *testing.T, handler http.HandlerFunc) string {
	stub := httptest.NewServer(handler)
	t.Cleanup(stub.Close)
	return stub.URL
}

func mustPush(t *testing.T, q *mail.Queue, m mail.Message) []mail.Recipient {
	t.Helper()
	recipients, err := q.Push(t.Context(), m)
	if err != nil {
		t.Fatal(err)
	}
	return recipients
}

// waitForReceipt polls the receipt of job until it satisfies condition, and returns it.
func waitForReceipt(t *testing.T, q *mail.Queue, job mail.Recipient, condition func(later.Receipt) bool) (receipt later.Receipt) {
	t.Helper()
	var err error
	satisfied := testutil.PollUntil(testutil.WaitTimeout, func() bool {
		receipt, err = q.Jobs().Find(t.Context(), job.ID)
		return err != nil || condition(receipt)
	})
	if err != nil || !satisfied {
		t.Fatalf("job %s did not reach the expected state: got %+v, %v", job.ID, receipt, err)
	}
	return receipt
}

func hasFailed(r later.Receipt) bool { return len(r.Failures) > 0 }
func isDone(r later.Receipt) bool    { return r.State == later.Done }

func TestSendRetriesUntilSenderIsVerified(t *testing.T) {
	moto := testserver.StartMoto(t)
	q := newQueue(t, moto.URL, "ses://us-east-1", later.RetryEvery(50*time.Millisecond))
	m := welcomeMessage
	m.Bcc = []string{"hidden@example.org"}
	jobs := mustPush(t, q, m)
	if actual := waitForReceipt(t, q, jobs[0], hasFailed); actual.State != later.Pending || !strings.Contains(actual.Failures[0].Error, "MessageRejected") {
		t.Fatalf("got %+v", actual)
	}
	moto.VerifyIdentity("example.com")
	waitForReceipt(t, q, jobs[0], isDone)
	waitForReceipt(t, q, jobs[1], isDone)
	actual := moto.Messages()
	isBlindCopy := func(m testserver.MotoMessage) bool { return slices.Contains(m.Destinations, "hidden@example.org") }
	if len(actual) != 2 || actual[0].Data != actual[1].Data || !strings.Contains(actual[0].Data, "Subject: Welcome") || isBlindCopy(actual[0]) == isBlindCopy(actual[1]) {
		t.Errorf("got %+v", actual)
	}
}

func TestSendClassifiesErrorsWithoutSDKRetries(t *testing.T) {
	const dead, retried, outage = "dead", "retried", "retried without counting an attempt"
	for _, test := range []struct {
		status                  int
		code, message, expected string
	}{
		{400, "MessageRejected", "Email contains a virus.", dead},
		{400, "BadRequestException", "Illegal address", dead},
		{400, "MessageRejected", "Email address is not verified.", retried},
		{429, "TooManyRequestsException", "Daily message quota exceeded.", outage},
		{400, "LimitExceededException", "", outage},
		{400, "SendingPausedException", "", outage},
		{400, "AccountSuspendedException", "", outage},
		{404, "NotFoundException", "no such configuration set", outage},
		{403, "InvalidSignatureException", "x-amz-security-token:hunter2", outage},
		{400, "ExpiredTokenException", "hunter2", outage},
		{400, "MessageRejected", "Sending paused for this account.", outage},
		{400, "MessageRejected", "Rejected.", dead},
		{503, "ServiceUnavailable", "hunter2", outage},
		{500, "InternalFailure", "hunter2", retried},
		{504, "GatewayTimeout", "", retried},
		{0, "outcome unknown", "", retried},
	} {
		t.Run(test.code, func(t *testing.T) {
			var requests atomic.Int32
			stub := newStub(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				_, _ = io.Copy(io.Discard, r.Body)
				if test.status == 0 {
					panic(http.ErrAbortHandler)
				}
				w.Header().Set("X-Amzn-Errortype", test.code)
				w.WriteHeader(test.status)
				_, _ = fmt.Fprintf(w, `{"message":%q}`, test.message)
			})
			q := newQueue(t, stub, "ses://us-east-1", later.RetryEvery(time.Hour))
			receipt, actual := waitForReceipt(t, q, mustPush(t, q, welcomeMessage)[0], hasFailed), retried
			if receipt.State == later.Dead {
				actual = dead
			} else if receipt.Attempts == 0 {
				actual = outage
			}
			text := receipt.Failures[0].Error
			// Probes may follow an outage at any time.
			if actual != test.expected || actual != outage && requests.Load() != 1 || !strings.Contains(text, test.code) || strings.Contains(text, "hunter2") {
				t.Errorf("%s after %d requests, expected %s: %+v", actual, requests.Load(), test.expected, receipt)
			}
		})
	}
}

func TestSendClassifiesUndecodableResponseByStatus(t *testing.T) {
	for status, expectedAttempts := range map[int]int{200: 1, 502: 1, 503: 0} {
		q := newQueue(t, newStub(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html>")
		}), "ses://us-east-1", later.RetryEvery(time.Hour))
		if actual := waitForReceipt(t, q, mustPush(t, q, welcomeMessage)[0], hasFailed); actual.Attempts != expectedAttempts {
			t.Errorf("status %d: got %+v, expected %d attempts", status, actual, expectedAttempts)
		}
	}
}

func TestSendReportsUnreachableEndpointAsOutage(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	q := newQueue(t, closed.URL, "ses://us-east-1")
	if actual := waitForReceipt(t, q, mustPush(t, q, welcomeMessage)[0], hasFailed); actual.Attempts != 0 || !strings.Contains(actual.Failures[0].Error, "refused") {
		t.Errorf("got %+v", actual)
	}
}

func TestRequestIncludesJobIDAndConfigurationSet(t *testing.T) {
	type request struct {
		ConfigurationSetName string
		EmailTags            []struct{ Name, Value string }
	}
	requests := make(chan request, 1)
	q := newQueue(t, newStub(t, func(w http.ResponseWriter, r *http.Request) {
		var actual request
		_ = json.NewDecoder(r.Body).Decode(&actual) // on error, the comparison below fails
		requests <- actual
		_, _ = io.WriteString(w, `{"MessageId":"1"}`)
	}), "ses://eu-west-1?configuration_set=events")
	job := mustPush(t, q, welcomeMessage)[0]
	waitForReceipt(t, q, job, isDone)
	if actual := fmt.Sprint(<-requests); actual != "{events [{later-job "+string(job.ID)+"}]}" {
		t.Errorf("got %s", actual)
	}
}

func TestPushRejectsMessageBeyondSESLimits(t *testing.T) {
	q := newQueue(t, newStub(t, http.NotFound), "ses://us-east-1", later.MaxJobSize(100<<20))
	large, accented := welcomeMessage, welcomeMessage
	large.Attachments = []mail.Attachment{{Name: "a", Content: make([]byte, 30<<20)}}
	accented.Cc = []string{"zoë@example.org"}
	if _, err := q.Push(t.Context(), large); !errors.Is(err, later.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if _, err := q.Push(t.Context(), accented); !errors.Is(err, later.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
