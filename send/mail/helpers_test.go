package mail

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil/smtptest"
)

var welcomeMessage = Message{From: "Shop <shop@example.com>", To: Addresses{"ada@example.org"}, Subject: "Welcome", Text: "Hello"}

// A fakeProvider is a scripted SMTP server on in-memory pipes, so that it works in
// a synctest bubble.
type fakeProvider struct {
	smtptest.Server

	mu       sync.Mutex
	replies  map[string]string // by step, or by step and argument
	received []smtptest.Mail
	steps    []string
}

func newFakeProvider(t *testing.T, extensions ...string) *fakeProvider {
	p := &fakeProvider{replies: map[string]string{}}
	p.Extensions = extensions
	p.Reply = func(step, argument string) string {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.steps = append(p.steps, step+" "+argument)
		if reply, ok := p.replies[step+" "+argument]; ok {
			return reply
		}
		return p.replies[step]
	}
	p.OnMail = func(m smtptest.Mail) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.received = append(p.received, m)
	}
	t.Cleanup(p.Close)
	return p
}

func (p *fakeProvider) setReply(step, reply string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replies[step] = reply
}

func (p *fakeProvider) receivedMails() []smtptest.Mail {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.received
}

func (p *fakeProvider) recipients() (addresses []string) {
	for _, m := range p.receivedMails() {
		addresses = append(addresses, m.To)
	}
	return addresses
}

func (p *fakeProvider) countSteps(step string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, seen := range p.steps {
		if strings.HasPrefix(seen, step) {
			n++
		}
	}
	return n
}

// newTransport returns a transport that connects to p regardless of config.URL,
// and never uses the network.
func (p *fakeProvider) newTransport(t *testing.T, config SMTPConfig) *SMTP {
	transport := newSMTP(t, config)
	transport.dial = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		p.Serve(server)
		return client, nil
	}
	return transport
}

func (p *fakeProvider) newQueue(t *testing.T, url string, opts ...later.QueueOption) *Queue {
	transport := p.newTransport(t, SMTPConfig{URL: url})
	return Handle(newBox(t), "mail", transport, opts...)
}

func newSMTP(t testing.TB, config SMTPConfig) *SMTP {
	t.Helper()
	transport, err := NewSMTP(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

var discardLogs = later.Logger(slog.New(slog.DiscardHandler))

func newBox(t testing.TB) *later.Box {
	box := later.InMemory(discardLogs, later.Grace(time.Millisecond))
	t.Cleanup(func() { _ = box.Close() }) // the error only reports pending jobs
	return box
}

func mustPush(t testing.TB, q *Queue, m Message) []Recipient {
	t.Helper()
	recipients, err := q.Push(t.Context(), m)
	if err != nil {
		t.Fatal(err)
	}
	return recipients
}

func findReceipt(t *testing.T, q *Queue, r Recipient) later.Receipt {
	t.Helper()
	found, err := q.Jobs().Find(t.Context(), r.ID)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func mustBuildEnvelopes(t testing.TB, m Message) []Envelope {
	t.Helper()
	envelopes, err := m.Envelopes()
	if err != nil {
		t.Fatal(err)
	}
	return envelopes
}

func newMessageTo(addresses ...string) Message {
	m := welcomeMessage
	m.To = addresses
	return m
}
