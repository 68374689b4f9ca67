package serve

import (
	"net/http"
	"strings"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/mail"
)

const validMailJSON = `{"from": "shop@example.com", "to": ["a@example.org", "B <b@Example.org>"], "reply_to": "help@example.com", "text": "Hi"}`

// newMailFixture adds the queue "mail", which has no handler.
func newMailFixture(t *testing.T) (*fixture, *mail.Queue) {
	transport, err := mail.NewSMTP(mail.SMTPConfig{URL: "smtp://localhost"})
	if err != nil {
		t.Fatal(err)
	}
	box := later.InMemory(later.Logger(discardLogger))
	t.Cleanup(func() { _ = box.Close() }) // the error reports the pending jobs
	queue := mail.Producer(box, "mail", transport, later.MaxJobSize(2000))
	return newFixture(t, func(s *Server) { s.settings.Load().Queues["mail"] = NewMailQueue(queue) }), queue
}

func assertPendingCount(t *testing.T, queue *mail.Queue, expected int) {
	t.Helper()
	if stats, err := queue.Jobs().Stats(t.Context()); err != nil || stats.Pending != expected {
		t.Errorf("got %+v, %v, expected %d pending", stats, err, expected)
	}
}

func TestIdempotencyKeyDeduplicatesMailPerRecipient(t *testing.T) {
	fx, queue := newMailFixture(t)
	first := fx.sendRequest("POST /to/mail", validMailJSON, "Idempotency-Key: k").expectStatus(http.StatusAccepted)
	if again := fx.sendRequest("POST /to/mail/", validMailJSON, "Idempotency-Key: k").expectStatus(http.StatusAccepted); again.ID != first.ID {
		t.Errorf("got %s, then %s", first.ID, again.ID)
	}
	fx.sendRequest("POST /to/mail", strings.Replace(validMailJSON, "Hi", "Bye", 1), "Idempotency-Key: k").expectStatus(http.StatusUnprocessableEntity)
	fx.sendRequest("POST /to/mail", validMailJSON, "Idempotency-Key: ").expectStatus(http.StatusBadRequest)
	assertPendingCount(t, queue, 2)
}

func TestInvalidMailErrorNamesField(t *testing.T) {
	fx, queue := newMailFixture(t)
	addField := func(field string) string { return strings.TrimSuffix(validMailJSON, "}") + ", " + field + "}" }
	for body, expected := range map[string]string{
		"":                                    "must be JSON",
		"[]":                                  "must be JSON",
		"null":                                "no recipient",
		validMailJSON + validMailJSON:         "one at a time",
		addField("\"html\": \"\xff\""):        "UTF-8",
		addField(`"body": "Hi"`):              `unknown field "body"`,
		addField(`"To": "c@example.org"`):     `"to" is given twice`,
		addField(`"cc": 7`):                   "cc cannot hold a JSON number",
		addField(`"cc": ["nobody"]`):          `cc: "nobody"`,
		addField(`"subject": "a\nb"`):         "subject: it holds a line break",
		addField(`"attachments": [{"x": 1}]`): `unknown field "x"`,
		addField(`"attachments": [{"name": "a", "content": "?"}]`): "base64",
	} {
		if got := fx.sendRequest("POST /to/mail", body).expectStatus(http.StatusBadRequest); !strings.Contains(got.Detail, expected) {
			t.Errorf("%s: got %q, expected %q", body, got.Detail, expected)
		}
	}
	fx.sendRequest("POST /to/mail", addField(`"html": "`+strings.Repeat("x", 2000)+`"`)).expectStatus(http.StatusRequestEntityTooLarge)
	fx.sendRequest("POST /to/mail/send", validMailJSON).expectStatus(http.StatusBadRequest)
	if got := fx.sendRequest("PUT /to/mail", validMailJSON).expectStatus(http.StatusMethodNotAllowed); got.header.Get("Allow") != "POST" {
		t.Errorf("got %v", got.header)
	}
	assertPendingCount(t, queue, 0)
}
