package mail

import (
	"bytes"
	"errors"
	"mime"
	netmail "net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later"
)

func TestEnvelopesAcceptsCommonAddressForms(t *testing.T) {
	for input, expected := range map[string][2]string{
		"  ada@example.org\u00a0\n":         {"", "ada@example.org"},
		"Ada@Example.ORG":                   {"", "Ada@example.org"},
		"Ada Lovelace <ada@example.org>":    {"Ada Lovelace", "ada@example.org"},
		`"Lovelace, Ada" <ada@example.org>`: {"Lovelace, Ada", "ada@example.org"},
		"Lovelace, Ada <ada@example.org>":   {"Lovelace, Ada", "ada@example.org"},
		"[Shop] A. <a+b@example.org>":       {"[Shop] A.", "a+b@example.org"},
		"Zoë Ñ <zoe@Bücher.example>":        {"Zoë Ñ", "zoe@xn--bcher-kva.example"},
		"Müller, Jörg <j@example.org>":      {"Müller, Jörg", "j@example.org"},
		"用户@example.org":                    {"", "用户@example.org"},
		`"a b"@example.org`:                 {"", `"a b"@example.org`},
		"\ufeffada@example.org\u200b":       {"", "ada@example.org"},
		"Shop (Support) <a@example.org>":    {"Shop (Support)", "a@example.org"},
		"a@example.org <a@example.org>":     {"a@example.org", "a@example.org"},
		"o'hara@localhost":                  {"", "o'hara@localhost"},
	} {
		envelope := mustBuildEnvelopes(t, newMessageTo(input))[0]
		parsed, err := netmail.ReadMessage(bytes.NewReader(envelope.Data))
		if err != nil {
			t.Fatal(err)
		}
		header, err := parsed.Header.AddressList("To")
		if err != nil || header[0].Name != expected[0] || envelope.To != expected[1] {
			t.Errorf("%q: got %v to %s, %v", input, header, envelope.To, err)
		}
	}
}

func TestPushRejectsInvalidMessageAndNamesField(t *testing.T) {
	header := func(name, value string) func(*Message) {
		return func(m *Message) { m.Headers = map[string]string{name: value} }
	}
	attach := func(a Attachment) func(*Message) { return func(m *Message) { m.Attachments = []Attachment{a} } }
	q := Producer(newBox(t), "mail", newSMTP(t, SMTPConfig{URL: "smtp://localhost"}))
	for _, test := range []struct {
		expected string
		change   func(*Message)
	}{
		{"from:", func(m *Message) { m.From = "" }},
		{`to: "ada"`, func(m *Message) { m.To = Addresses{"ada"} }},
		{"a separate string", func(m *Message) { m.To = Addresses{"a@example.org, b@example.org"} }},
		{"a separate string", func(m *Message) { m.To = Addresses{"a@example.org, B <b@example.org>"} }},
		{"invisible", func(m *Message) { m.To = Addresses{"a\u200bb@example.org"} }},
		{"to:", func(m *Message) { m.To = Addresses{"A <a@example.org>, B <b@example.org>"} }},
		{"to:", func(m *Message) { m.To = Addresses{strings.Repeat("a", 250) + "@example.org"} }},
		{"cc:", func(m *Message) { m.Cc = Addresses{"a@example..org"} }},
		{"domain", func(m *Message) { m.Cc = Addresses{"a@-example.org"} }},
		{"bcc:", func(m *Message) { m.Bcc = Addresses{"a@example.org>\r\nRCPT TO:<b@example.org"} }},
		{"reply_to:", func(m *Message) { m.ReplyTo = Addresses{" "} }},
		{"no recipient", func(m *Message) { m.To = nil }},
		{"51 recipients", func(m *Message) { m.Bcc = slices.Repeat(m.To, 50) }},
		{"empty", func(m *Message) { m.Subject, m.Text = "", "" }},
		{"subject: it holds a line break", func(m *Message) { m.Subject = "Hi\r\nBcc: b@example.org" }},
		{"Subject has more than", func(m *Message) { m.Subject = strings.Repeat("a", 1000) }},
		{"UTF-8", func(m *Message) { m.HTML = "\xff" }},
		{"X-Key: it holds a line break", header("X-Key", "hunter2\nBcc: b@example.org")},
		{"a name must", header("X-Key: hunter2", "")},
		{"bcc cannot be set", header("bcc", "b@example.org")},
		{"Message-ID must", header("Message-ID", "1")},
		{"Date must", header("Date", "today")},
		{"attachment number 1: it has no name", attach(Attachment{})},
		{"name: it holds a line break", attach(Attachment{Name: "a\n"})},
		{"content_type", attach(Attachment{Name: "a", ContentType: "pdf"})},
		{"content_id", attach(Attachment{Name: "a", ContentID: "<a>"})},
	} {
		m := welcomeMessage
		test.change(&m)
		_, err := q.Push(t.Context(), m)
		if !errors.Is(err, later.ErrInvalid) || !strings.Contains(err.Error(), test.expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, expected %q and no secret", err, test.expected)
		}
	}
	if stats, err := q.Jobs().Stats(t.Context()); err != nil || stats.Pending != 0 {
		t.Errorf("stored %+v, %v", stats, err)
	}
}

func TestSubjectEncodingRoundTrips(t *testing.T) {
	for _, subject := range []string{"Hi", "=?utf-8?q?a=0Ab?=", "2+2=? " + strings.Repeat("🎉 ", 400) + "!", strings.Repeat("a b ", 400) + "!"} {
		m := welcomeMessage
		m.Subject = subject
		parsed, err := netmail.ReadMessage(bytes.NewReader(mustBuildEnvelopes(t, m)[0].Data))
		if err != nil {
			t.Fatal(err)
		}
		if actual, err := new(mime.WordDecoder).DecodeHeader(parsed.Header.Get("Subject")); actual != subject {
			t.Errorf("got %q, %v, expected %q", actual, err, subject)
		}
	}
}

func TestEnvelopesOmitsBccHeaderAndDeduplicatesRecipients(t *testing.T) {
	m := newMessageTo("ada@example.org", "Ada <ADA@example.org>")
	m.Bcc = Addresses{"hidden@example.org", "ada@example.org"}
	envelopes := mustBuildEnvelopes(t, m)
	if len(envelopes) != 2 || envelopes[1].To != "hidden@example.org" || bytes.Contains(envelopes[0].Data, []byte("hidden")) {
		t.Errorf("got %q", envelopes)
	}
}

func TestStoredFormatIsStable(t *testing.T) {
	const stored = "mail1\na@example.org\nb@example.org\nSubject: x\r\n\r\ny\n"
	e, err := Decode([]byte(stored))
	if err != nil || e.From != "a@example.org" || e.To != "b@example.org" || string(e.encode()) != stored {
		t.Errorf("got %q, %v", e, err)
	}
	if _, err := Decode([]byte("http1 POST /\nA: b\n\n")); err == nil {
		t.Error("an HTTP request was decoded as a mail")
	}
}

func FuzzEnvelopesLimitsLineLengthAndPreventsHeaderInjection(f *testing.F) {
	f.Add("ada@example.org", "Hi", "X-A", strings.Repeat("long ", 2000), "a.txt")
	f.Add(strings.Repeat("é", 600)+" <a@example.org>", strings.Repeat("é ", 600), strings.Repeat("X", 64), strings.Repeat("x", 5000), "é.pdf")
	f.Add("=?utf-8?q?a=0D=0ABcc:_b?= <a@example.org>", "a"+strings.Repeat(" ", 2000)+"b", "X", ".\n.\r\x00", `"; a="b`)
	f.Fuzz(func(t *testing.T, address, subject, name, text, file string) {
		m := Message{
			From: address, To: Addresses{address}, Subject: subject, Text: text, HTML: text,
			Headers: map[string]string{name: subject}, Attachments: []Attachment{{Name: file, Content: []byte(text)}},
		}
		envelopes, err := m.Envelopes()
		if err != nil {
			return
		}
		for line := range bytes.SplitSeq(envelopes[0].Data, []byte("\r\n")) {
			if len(line) > 998 || bytes.ContainsAny(line, "\r\n\x00") {
				t.Fatalf("line %q", line)
			}
		}
		parsed, err := netmail.ReadMessage(bytes.NewReader(envelopes[0].Data))
		if err != nil || len(parsed.Header) > 9 || parsed.Header["Bcc"] != nil {
			t.Fatalf("%v in %q", err, envelopes[0].Data)
		}
		if mediaType, _, err := mime.ParseMediaType(parsed.Header.Get("Content-Type")); err != nil || mediaType != "multipart/mixed" {
			t.Fatalf("%v in %q", err, envelopes[0].Data)
		}
	})
}
