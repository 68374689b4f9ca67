package webhook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/webhook"
)

func Example() {
	customer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s, signed %.2s\n", body, r.Header.Get("webhook-signature"))
	}))
	defer customer.Close()
	endpoints := map[string]webhook.Endpoint{"acme": {URL: customer.URL, Secrets: []string{webhook.NewSecret()}}}

	sender, err := webhook.New(webhook.Config{
		Lookup: func(_ context.Context, name string) (webhook.Endpoint, error) {
			if endpoint, ok := endpoints[name]; ok {
				return endpoint, nil
			}
			return webhook.Endpoint{}, webhook.ErrGone
		},
		Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, // only for this example
	})
	if err != nil {
		log.Print(err)
		return
	}
	box := later.InMemory()
	hooks := webhook.Handle(box, "webhooks", sender)

	if _, err := hooks.Push(context.Background(), "acme", []byte(`{"type":"invoice.paid"}`)); err != nil {
		log.Print(err)
	}
	if err := box.Close(); err != nil {
		log.Print(err)
	}
	// Output: {"type":"invoice.paid"}, signed v1
}
