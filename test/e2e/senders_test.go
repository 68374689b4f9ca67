package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/smtptest"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/webhook"
)

const welcomeMail = `{"from": "shop@example.com", "to": ["a@example.org", "b@example.org"], "subject": "Welcome", "text": "Hi"}`

func TestMailSurvivesAuthFailureAndKillWithoutLoggingPassword(t *testing.T) {
	t.Parallel()
	mails := make(chan smtptest.Mail, 10)
	provider := smtptest.Server{
		Extensions: []string{"AUTH LOGIN"},
		OnMail:     func(m smtptest.Mail) { mails <- m },
		Reply: func(step, credentials string) string {
			if step == "AUTH" && credentials != "LOGIN shop right" {
				return "535 5.7.8 wrong: " + credentials
			}
			return ""
		},
	}
	address, err := provider.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer provider.Close()

	dir := t.TempDir()
	first := startServe(t, dir, "--to", "mail=smtp://shop:hunter2@"+address)
	var response struct {
		ID         string
		Recipients []mail.Recipient
	}
	if err := json.Unmarshal([]byte(first.pushRequest("/to/mail", welcomeMail)), &response); err != nil ||
		len(response.Recipients) != 2 || string(response.Recipients[0].ID) != response.ID {
		t.Fatalf("got %+v, %v", response, err)
	}
	first.waitForLog("535 5.7.8")
	first.kill()
	if strings.Contains(first.getLog(), "hunter2") {
		t.Errorf("the password was logged:\n%s", first.getLog())
	}

	startServe(t, dir, "--to", "mail=smtp://shop:right@"+address)
	if a, b := testutil.Receive(t, "a mail", mails), testutil.Receive(t, "a mail", mails); a.To == b.To || string(a.Data) != string(b.Data) {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestServeSendsMailThroughSES(t *testing.T) {
	t.Parallel()
	moto := testserver.StartMoto(t)
	moto.VerifyIdentity("example.com")
	cmd := newCommand(t, t.TempDir(), "serve", "--listen", "127.0.0.1:0", "--to", "mail=ses://us-east-1")
	for name, value := range testserver.AWSEnvironment(moto.URL) {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	p := startProcess(t, cmd)
	p.pushRequest("/to/mail", welcomeMail)
	p.waitUntil("2 messages in SES", func() bool { return len(moto.Messages()) >= 2 })
}

func TestHTTPQueueWithSecretsSignsItsRequests(t *testing.T) {
	t.Parallel()
	dir, secrets := t.TempDir(), []string{webhook.NewSecret(), webhook.NewSecret()}
	customer, received := newRecordingReceiver(t, 1)
	writeConfig(t, dir, fmt.Sprintf("[queues.hooks]\nurl = %q\nsecrets = [%q, %q]", customer.url, secrets[0], secrets[1]))
	response := startServe(t, dir, "--config", "later.toml").pushRequest("/to/hooks", `{"type":"a"}`, "Webhook-Id", "the client's")

	actual := testutil.Receive(t, "a request", received)
	if !strings.Contains(response, `"`+actual.header.Get("Webhook-Id")+`"`) {
		t.Errorf("pushed as %s, and got %v", response, actual.header)
	}
	for _, secret := range secrets {
		verifier, err := standardwebhooks.NewWebhook(secret)
		if err != nil {
			t.Fatal(err)
		}
		if err := verifier.Verify([]byte(actual.body), actual.header); err != nil {
			t.Error(err)
		}
	}
}

func TestOAuthTokenFileIsReadForEachConnection(t *testing.T) {
	t.Parallel()
	mails := make(chan smtptest.Mail, 10)
	provider := smtptest.Server{
		Extensions: []string{"AUTH XOAUTH2"},
		OnMail:     func(m smtptest.Mail) { mails <- m },
		Reply: func(step, credentials string) string {
			if step == "AUTH" && !strings.Contains(credentials, "renewed") {
				return "535 5.7.8 expired"
			}
			return ""
		},
	}
	address, err := provider.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer provider.Close()

	dir := t.TempDir()
	writeFile(t, dir, "token", "stale")
	writeConfig(t, dir, "[queues.mail]\nurl = 'smtp://shop@"+address+"'\noauth_token_file = 'token'")
	later := startServe(t, dir, "--config", "later.toml")
	later.pushRequest("/to/mail", welcomeMail)
	later.waitForLog("535 5.7.8")
	writeFile(t, dir, "token", "renewed\n")
	testutil.Receive(t, "a mail", mails)
}
