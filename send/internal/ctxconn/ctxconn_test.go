package ctxconn_test

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/later-queue/later/internal/testutil/smtptest"
	"github.com/later-queue/later/send/internal/httpsend"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/mail/ses"
)

// expiredLeaseContext is a handler's context just after a suspended process
// resumes: Err reports the cancellation, and Done is not closed yet.
type expiredLeaseContext struct{ context.Context }

func (expiredLeaseContext) Err() error { return context.Canceled }

type sendFunc = func(context.Context) error

var envelope = mail.Envelope{From: "shop@example.com", To: "ada@example.org", Data: []byte("Subject: Welcome\r\n\r\n")}

func TestSendersDoNotWriteAfterLeaseLoss(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *atomic.Int32) sendFunc{
		"HTTP":  newHTTPSetup((*httptest.Server).Start),
		"HTTPS": newHTTPSetup((*httptest.Server).StartTLS),
		"SMTP":  setUpSMTP,
		"SES":   setUpSES,
	} {
		t.Run(name, func(t *testing.T) {
			var receivedCount atomic.Int32
			send := start(t, &receivedCount)
			for _, connection := range []string{"new", "reused"} {
				before := receivedCount.Load()
				if err := send(expiredLeaseContext{t.Context()}); err == nil || receivedCount.Load() != before {
					t.Errorf("a job with an expired lease was sent on a %s connection: %v", connection, err)
				}
				for range 2 { // a completed job's cancelled context must not block the next job
					ctx, cancel := context.WithCancel(t.Context())
					if err := send(ctx); err != nil {
						t.Error(err)
					}
					cancel()
				}
			}
			if actual := receivedCount.Load(); actual != 4 {
				t.Errorf("received %d requests, expected 4", actual)
			}
		})
	}
}

func newReceiver(t *testing.T, receivedCount *atomic.Int32) *httptest.Server {
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		receivedCount.Add(1)
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(receiver.Close)
	return receiver
}

func trustCertificate(receiver *httptest.Server, transport *http.Transport) {
	transport.TLSClientConfig.RootCAs = receiver.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
}

func newHTTPSetup(start func(*httptest.Server)) func(*testing.T, *atomic.Int32) sendFunc {
	return func(t *testing.T, receivedCount *atomic.Int32) sendFunc {
		receiver := newReceiver(t, receivedCount)
		start(receiver)
		transport := httpsend.NewTransport(nil, nil)
		transport.TLSClientConfig = receiver.Client().Transport.(*http.Transport).TLSClientConfig
		return func(ctx context.Context) error {
			req, err := http.NewRequest(http.MethodPost, receiver.URL, nil)
			if err != nil {
				t.Fatal(err)
			}
			return httpsend.Do(ctx, transport, req, []byte("{}"), httpsend.StatusPolicy{})
		}
	}
}

func setUpSMTP(t *testing.T, receivedCount *atomic.Int32) sendFunc {
	server := &smtptest.Server{OnMail: func(smtptest.Mail) { receivedCount.Add(1) }}
	address, err := server.Listen()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	transport, err := mail.NewSMTP(mail.SMTPConfig{URL: "smtp://" + address})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context) error { return transport.Send(ctx, envelope) }
}

func setUpSES(t *testing.T, receivedCount *atomic.Int32) sendFunc {
	receiver := newReceiver(t, receivedCount)
	receiver.EnableHTTP2 = true
	receiver.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	receiver.StartTLS()
	transport, err := ses.New(t.Context(), ses.Config{URL: "ses://us-east-1", AWS: &aws.Config{
		BaseEndpoint: &receiver.URL,
		HTTPClient:   awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { trustCertificate(receiver, t) }),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
	}})
	if err != nil {
		t.Fatal(err)
	}
	return func(ctx context.Context) error { return transport.Send(ctx, envelope) }
}
