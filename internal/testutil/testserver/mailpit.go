package testserver

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

// A Mailpit is a running SMTP server that stores the messages it receives.
type Mailpit struct {
	// SMTPAddress is the host and port of the SMTP listener.
	SMTPAddress string
	tb          testing.TB
	apiURL      string
}

// StartMailpit runs mailpit with the additional flags until the test ends.
func StartMailpit(tb testing.TB, flags ...string) *Mailpit {
	tb.Helper()
	smtpAddress, httpAddress := findFreeAddress(tb), findFreeAddress(tb)
	cmd := newServerCommand(RequireProgram(tb, "mailpit"), append([]string{
		"--smtp", smtpAddress, "--listen", httpAddress, "--database", filepath.Join(tb.TempDir(), "mailpit.db"),
		"--max", "0", "--quiet", "--disable-version-check", "--smtp-disable-rdns",
	}, flags...)...)
	startServer(tb, cmd, smtpAddress, httpAddress)
	return &Mailpit{SMTPAddress: smtpAddress, tb: tb, apiURL: "http://" + httpAddress + "/api/v1/"}
}

// NewMailpitTLSConfig returns the flags that give mailpit a certificate for
// loopback, and a client configuration that trusts it.
func NewMailpitTLSConfig(tb testing.TB) (flags []string, client *tls.Config) {
	tb.Helper()
	certificateSource := httptest.NewTLSServer(nil)
	defer certificateSource.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificateSource.TLS.Certificates[0].PrivateKey)
	if err != nil {
		tb.Fatal(err)
	}
	for flag, block := range map[string]*pem.Block{
		"--smtp-tls-cert": {Type: "CERTIFICATE", Bytes: certificateSource.Certificate().Raw},
		"--smtp-tls-key":  {Type: "PRIVATE KEY", Bytes: key},
	} {
		path := filepath.Join(tb.TempDir(), "pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
			tb.Fatal(err)
		}
		flags = append(flags, flag, path)
	}
	client = &tls.Config{RootCAs: x509.NewCertPool()}
	client.RootCAs.AddCert(certificateSource.Certificate())
	return flags, client
}

// A MailpitMessage is a message as mailpit has parsed it. Bcc has the
// envelope's recipients that no header names.
type MailpitMessage struct {
	ID, MessageID        string
	From                 MailpitAddress
	To, Cc, Bcc, ReplyTo []MailpitAddress
	Subject, Text, HTML  string
	Inline, Attachments  []struct{ PartID, FileName, ContentType, ContentID string }
}

// A MailpitAddress is an address and its name.
type MailpitAddress struct{ Name, Address string }

// Messages returns the 50 newest messages.
func (m *Mailpit) Messages() []MailpitMessage {
	m.tb.Helper()
	list := httpGetJSON[struct{ Messages []struct{ ID string } }](m.tb, m.apiURL+"messages")
	var messages []MailpitMessage
	for _, summary := range list.Messages {
		messages = append(messages, httpGetJSON[MailpitMessage](m.tb, m.apiURL+"message/"+summary.ID))
	}
	return messages
}

// FetchPart returns the decoded content of an attachment.
func (m *Mailpit) FetchPart(messageID, partID string) []byte {
	m.tb.Helper()
	return httpGet(m.tb, m.apiURL+"message/"+messageID+"/part/"+partID)
}
