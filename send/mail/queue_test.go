package mail

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

func TestRecipientsHaveIndependentOutcomesWithoutDuplicates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFakeProvider(t)
		p.setReply("RCPT TO:<grey@example.org>", "450 4.7.1 greylisted")
		p.setReply("RCPT TO:<gone@example.org>", "550 5.1.1 no such user")
		q := p.newQueue(t, "smtp://localhost")
		jobs := mustPush(t, q, newMessageTo("ada@example.org", "grey@example.org", "gone@example.org"))

		time.Sleep(time.Hour)
		for i, expected := range []later.State{later.Done, later.Pending, later.Dead} {
			if actual := findReceipt(t, q, jobs[i]); actual.State != expected {
				t.Errorf("%s: got %+v", jobs[i].Address, actual)
			}
		}
		p.setReply("RCPT TO:<grey@example.org>", "")
		time.Sleep(time.Hour)
		p.setReply("RCPT TO:<gone@example.org>", "")
		if _, err := q.Jobs().ReplayAll(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)

		if actual := p.recipients(); !slices.Equal(actual, []string{"ada@example.org", "grey@example.org", "gone@example.org"}) {
			t.Fatalf("mailed %v", actual)
		}
		if mails := p.receivedMails(); !bytes.Equal(mails[0].Data, mails[1].Data) || !bytes.Equal(mails[0].Data, mails[2].Data) {
			t.Errorf("the copies differ: %q", mails)
		}
	})
}

func TestTokenDeduplicatesAllRecipientsInPushAndBackfill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFakeProvider(t)
		q := p.newQueue(t, "smtp://localhost")
		time.Sleep(time.Second)
		m, token, created := newMessageTo("a@example.org", "b@example.org"), strings.Repeat("t", 512), time.Now()
		first, err1 := q.PushOnce(t.Context(), token, m)
		second, err2 := q.PushOnce(t.Context(), token, m)
		if err1 != nil || err2 != nil || !slices.Equal(first, second) || first[0].ID == first[1].ID {
			t.Fatalf("got %v, %v, then %v, %v", first, err1, second, err2)
		}
		if _, err := q.PushOnce(t.Context(), token, newMessageTo("b@example.org", "a@example.org")); !errors.Is(err, later.ErrConflict) {
			t.Errorf("with other recipients: %v", err)
		}
		if _, err := q.Push(t.Context(), m, later.Once("one")); !errors.Is(err, later.ErrInvalid) {
			t.Errorf("one token for two jobs: %v", err)
		}

		time.Sleep(time.Second)
		actual, err := q.Backfill(t.Context(), func(yield func(later.Row[Message], error) bool) {
			_ = yield(later.Row[Message]{Token: token, Created: created, Value: m}, nil) &&
				yield(later.Row[Message]{Token: "missed", Created: created, Value: newMessageTo("c@example.org")}, nil) &&
				yield(later.Row[Message]{Token: "bad", Created: created, Value: newMessageTo("nobody")}, nil)
		})
		if actual.Known != 2 || actual.Pushed != 1 || !errors.Is(err, later.ErrInvalid) || !strings.Contains(err.Error(), `"bad"`) {
			t.Errorf("backfilled %+v, %v", actual, err)
		}
		time.Sleep(time.Second)
		if actual := p.recipients(); len(actual) != 3 {
			t.Errorf("mailed %v", actual)
		}
	})
}

func TestPushEnforcesProviderLimitsAfterFirstConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFakeProvider(t, "SIZE 2000")
		q := p.newQueue(t, "smtp://localhost")
		large := welcomeMessage
		large.Text = strings.Repeat("x", 2000)

		early := mustPush(t, q, large)[0]
		time.Sleep(time.Second)
		if actual := findReceipt(t, q, early); actual.State != later.Dead || p.countSteps("MAIL") != 0 {
			t.Errorf("got %+v", actual)
		}
		if _, err := q.Push(t.Context(), large); !errors.Is(err, later.ErrTooLarge) || !strings.Contains(err.Error(), "limit is 2000") {
			t.Errorf("got %v", err)
		}
		if _, err := q.Push(t.Context(), newMessageTo("é@example.org")); !errors.Is(err, later.ErrInvalid) || !strings.Contains(err.Error(), "SMTPUTF8") {
			t.Errorf("got %v", err)
		}
	})
}

func TestPushEnforcesMaxTotalSize(t *testing.T) {
	m := Message{From: welcomeMessage.From, Attachments: []Attachment{{Name: "a", Content: make([]byte, 2<<20)}}}
	for i := range MaxRecipients {
		m.To = append(m.To, strings.Repeat("a", i+1)+"@example.org")
	}
	q := Producer(newBox(t), "mail", newSMTP(t, SMTPConfig{URL: "smtp://localhost"}))
	if _, err := q.Push(t.Context(), m); !errors.Is(err, later.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
