package mail

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/testutil/testserver"
)

func TestSMTPDeliversAllMessageParts(t *testing.T) {
	mailpit := testserver.StartMailpit(t)
	file := bytes.Repeat([]byte{0, 0xff, '\n', '.'}, 50_000)
	m := Message{
		From: "Café Zoë <shop@example.com>", To: Addresses{" Lovelace, Ada <Ada@Example.org> "}, Cc: Addresses{"c@bücher.example"},
		Bcc: Addresses{"hidden@example.org"}, ReplyTo: Addresses{"help@example.com"},
		Subject: strings.Repeat("Grüße 🎉 ", 20) + "!",
		Text:    "one\r\n.\r\n" + strings.Repeat("é", 3000), HTML: `<img src="cid:logo">`,
		Headers: map[string]string{"message-id": "<1@example.com>"},
		Attachments: []Attachment{
			{Name: "Rechnung für März.pdf", Content: file},
			{Name: "logo.png", Content: []byte("png"), ContentID: "logo"},
		},
	}
	transport := newSMTP(t, SMTPConfig{URL: "smtp://" + mailpit.SMTPAddress})
	for _, envelope := range mustBuildEnvelopes(t, m) {
		if err := transport.Send(t.Context(), envelope); err != nil {
			t.Fatal(err)
		}
	}

	copies, bccCount := mailpit.Messages(), 0
	for _, actual := range copies {
		bccCount += len(actual.Bcc)
		const expected = "{Café Zoë shop@example.com} [{Lovelace, Ada Ada@example.org}] [{ c@xn--bcher-kva.example}] [{ help@example.com}] 1@example.com"
		if header := fmt.Sprint(actual.From, actual.To, actual.Cc, actual.ReplyTo, " "+actual.MessageID); header != expected {
			t.Errorf("got %s", header)
		}
		if actual.Subject != m.Subject || actual.Text != m.Text || actual.HTML != m.HTML || len(actual.Inline) != 1 || len(actual.Attachments) != 1 {
			t.Fatalf("got %+v", actual)
		}
		pdf := actual.Attachments[0]
		if actual.Inline[0].ContentID != "logo" || pdf.FileName != m.Attachments[0].Name || pdf.ContentType != "application/pdf" ||
			!bytes.Equal(mailpit.FetchPart(actual.ID, pdf.PartID), file) {
			t.Errorf("got %+v and %+v", actual.Inline, pdf)
		}
	}
	if len(copies) != 3 || bccCount != 1 {
		t.Errorf("%d copies, %d of them blind", len(copies), bccCount)
	}
}

func TestSMTPVerifiesCertificateAndAuthenticates(t *testing.T) {
	for scheme, flag := range map[string]string{"smtp": "--smtp-require-starttls", "smtps": "--smtp-require-tls"} {
		t.Run(scheme, func(t *testing.T) {
			passwords := filepath.Join(t.TempDir(), "passwords")
			if err := os.WriteFile(passwords, []byte("shop:right\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			flags, tlsConfig := testserver.NewMailpitTLSConfig(t)
			mailpit := testserver.StartMailpit(t, append(flags, flag, "--smtp-auth-file", passwords, "--smtp-allowed-recipients", "^ada@")...)
			validURL, invalidURL := scheme+"://shop:right@"+mailpit.SMTPAddress, scheme+"://shop:wrong@"+mailpit.SMTPAddress
			for _, test := range []struct {
				config       SMTPConfig
				to, expected string
			}{
				{SMTPConfig{URL: validURL}, "ada@example.org", "certificate"},
				{SMTPConfig{URL: invalidURL, TLS: tlsConfig}, "ada@example.org", "535"},
				{SMTPConfig{URL: validURL, TLS: tlsConfig}, "bob@example.org", "550"},
				{SMTPConfig{URL: validURL, TLS: tlsConfig}, "ada@example.org", "<nil>"},
			} {
				if actual := fmt.Sprint(newSMTP(t, test.config).Send(t.Context(), mustBuildEnvelopes(t, newMessageTo(test.to))[0])); !strings.Contains(actual, test.expected) {
					t.Errorf("got %s, expected %s", actual, test.expected)
				}
			}
			if actual := len(mailpit.Messages()); actual != 1 {
				t.Errorf("%d mails arrived", actual)
			}
		})
	}
}
