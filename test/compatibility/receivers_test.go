package compatibility

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/webhook"
)

type fakeMailProvider chan mail.Envelope

func (fakeMailProvider) Limits() mail.Limits { return mail.Limits{} }

func (m fakeMailProvider) Send(_ context.Context, e mail.Envelope) error {
	m <- e
	return nil
}

func startReceiver(t *testing.T) (url string, requests <-chan string) {
	arrived := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header["X-A"], must(io.ReadAll(r.Body)))
	}))
	t.Cleanup(server.Close)
	return server.URL, arrived
}

func newWebhookSender(url string) *webhook.Sender {
	return must(webhook.New(webhook.Config{
		Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		Lookup: func(_ context.Context, name string) (webhook.Endpoint, error) {
			return webhook.Endpoint{URL: url + "/" + name, Secrets: []string{webhook.NewSecret()}}, nil
		},
	}))
}
