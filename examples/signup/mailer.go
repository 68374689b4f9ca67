package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/mail"
)

// A mailer is one way to send the welcome mail. All use the same transport.
type mailer interface {
	sendWelcome(context.Context, user) error
	countQueued(context.Context) (int, error)
	close() error
}

func newMailer(ctx context.Context, mode, dir string, transport mail.Transport, users *userStore) (mailer, error) {
	switch mode {
	case "inline":
		return &inlineMailer{transport: transport}, nil
	case "goroutine":
		return &goroutineMailer{inlineMailer: inlineMailer{transport: transport}}, nil
	case "timeout":
		return &goroutineMailer{inlineMailer: inlineMailer{transport: transport}, timeout: 2 * time.Second}, nil
	case "memory":
		box := later.InMemory()
		return queueMailer{box, mail.Handle(box, "welcome", transport, later.Workers(32), later.Capacity(10_000))}, nil
	case "disk":
		box, err := later.Open(filepath.Join(dir, "later"))
		if err != nil {
			return nil, err
		}
		q := queueMailer{box, mail.Handle(box, "welcome", transport, later.Workers(32))}
		go q.backfill(ctx, users)
		return backfillingMailer{q}, nil
	}
	return nil, fmt.Errorf("the mode is inline, goroutine, timeout, memory or disk, and not %q", mode)
}

// An inlineMailer sends within the request, so the signup waits for the provider
// and fails with it.
type inlineMailer struct {
	transport mail.Transport
	sending   atomic.Int64
}

func (m *inlineMailer) sendWelcome(ctx context.Context, u user) error {
	m.sending.Add(1)
	defer m.sending.Add(-1)
	envelopes, err := newWelcomeMessage(u.Email).Envelopes()
	if err != nil {
		return err
	}
	return m.transport.Send(ctx, envelopes[0])
}

func (m *inlineMailer) countQueued(context.Context) (int, error) { return int(m.sending.Load()), nil }

func (m *inlineMailer) close() error { return nil }

// A goroutineMailer starts a goroutine for each mail. A mail that fails is lost.
type goroutineMailer struct {
	inlineMailer
	timeout time.Duration
}

func (m *goroutineMailer) sendWelcome(ctx context.Context, u user) error {
	go func() {
		if m.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, m.timeout)
			defer cancel()
		}
		if err := m.inlineMailer.sendWelcome(ctx, u); err != nil {
			log.Printf("user %d gets no mail: %v", u.ID, err)
		}
	}()
	return nil
}

// A queueMailer pushes each mail to a queue.
type queueMailer struct {
	box    *later.Box
	outbox *mail.Queue
}

func formatToken(u user) string { return strconv.FormatInt(u.ID, 10) }

func (q queueMailer) sendWelcome(ctx context.Context, u user) error {
	_, err := q.outbox.PushOnce(ctx, formatToken(u), newWelcomeMessage(u.Email))
	return err
}

func (q queueMailer) countQueued(ctx context.Context) (int, error) {
	stats, err := q.outbox.Jobs().Stats(ctx)
	return stats.Pending, err
}

func (q queueMailer) close() error { return q.box.Close() } // drains for 10 seconds

// backfill mails the users who were saved just before a crash, and never pushed.
func (q queueMailer) backfill(ctx context.Context, users *userStore) {
	recent := func(yield func(later.Row[mail.Message], error) bool) {
		for u, err := range users.listCreatedSince(ctx, time.Now().Add(-12*time.Hour)) {
			if !yield(later.Row[mail.Message]{Token: formatToken(u), Created: u.Created, Value: newWelcomeMessage(u.Email)}, err) {
				return
			}
		}
	}
	if err := q.outbox.BackfillEvery(ctx, 5*time.Minute, recent); err != nil {
		log.Printf("backfill: %v", err)
	}
}

// A backfillingMailer logs a failed push instead of failing the signup, because
// the backfill repeats the push.
type backfillingMailer struct{ queueMailer }

func (m backfillingMailer) sendWelcome(ctx context.Context, u user) error {
	if err := m.queueMailer.sendWelcome(ctx, u); err != nil {
		log.Printf("the mail to user %d is left to the backfill: %v", u.ID, err)
	}
	return nil
}
