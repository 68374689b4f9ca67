package mail

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil/smtptest"
)

const urlWithCredentials = "smtp://shop:hunter2@localhost"

// runWithAndWithoutPipelining runs test in a synctest bubble, twice.
func runWithAndWithoutPipelining(t *testing.T, name string, test func(*testing.T, *fakeProvider)) {
	for _, extension := range []string{"HELP", "PIPELINING"} {
		t.Run(name+" "+extension, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newFakeProvider(t, "AUTH PLAIN", extension)) })
		})
	}
}

func TestSMTPClassifiesReplies(t *testing.T) {
	const dead, retried, outage = "dead", "retried", "retried without counting an attempt"
	for _, test := range []struct{ step, reply, expected string }{
		{smtptest.Greeting, "554 no service", outage},
		{smtptest.Greeting, "HTTP/1.1 400 Bad Request", outage},
		{"AUTH", "535 5.7.8 bad credentials", outage},
		{"MAIL", "530 5.7.0 authentication required", outage},
		{"MAIL", "451 4.7.0 slow down", outage},
		{"MAIL", smtptest.Disconnect, outage},
		{"MAIL", "550 5.7.1 account suspended", outage},
		{"MAIL", "450 4.1.8 sender domain not found", retried},
		{"MAIL", "553 5.7.1 not your address", retried},
		{"RCPT", "550 5.1.1 no such user", dead},
		{"RCPT", "550 unknown", dead},
		{"RCPT", "550 5.2.1 this account is suspended", dead},
		{"RCPT", "450 4.2.0 greylisted", retried},
		{"RCPT", "552 too many recipients", retried},
		{"RCPT", "554 5.7.1 Client host rejected", retried},
		{"RCPT", "550 relay not permitted", retried},
		{"RCPT", "421 closing", outage},
		{"DATA", "550 5.4.5 daily limit exceeded", outage},
		{smtptest.EndOfData, "454 Throttling failure: Maximum sending rate exceeded.", outage},
		{smtptest.EndOfData, "554 Message rejected: Sending paused for this account.", outage},
		{smtptest.EndOfData, "554 Message rejected: Email address is not verified.", retried},
		{smtptest.EndOfData, "451 4.3.0 try again", retried},
		{smtptest.EndOfData, smtptest.Disconnect, retried},
		{smtptest.EndOfData, "554 5.7.1 spam", dead},
		{smtptest.EndOfData, "552 5.3.4 too big", dead},
	} {
		runWithAndWithoutPipelining(t, test.step+" "+test.reply, func(t *testing.T, p *fakeProvider) {
			p.setReply(test.step, test.reply)
			q := p.newQueue(t, urlWithCredentials)
			job := mustPush(t, q, welcomeMessage)[0]
			time.Sleep(time.Minute)
			found, actual := findReceipt(t, q, job), retried
			if found.State == later.Dead {
				actual = dead
			} else if found.Attempts == 0 {
				actual = outage
			}
			if actual != test.expected || found.State == later.Done {
				t.Errorf("%s, expected %s: %+v", actual, test.expected, found)
			}
		})
	}
}

func TestAcceptTimeoutIsOutcomeUnknownAndRetryKeepsMessageID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFakeProvider(t)
		p.setReply(smtptest.EndOfData, smtptest.Stall)
		q := p.newQueue(t, "smtp://localhost", later.RetryEvery(time.Minute))
		job := mustPush(t, q, welcomeMessage)[0]

		time.Sleep(9 * time.Minute)
		if actual := findReceipt(t, q, job); len(actual.Failures) != 0 {
			t.Fatalf("the attempt failed before AcceptTimeout: %+v", actual)
		}
		p.setReply(smtptest.EndOfData, "")
		time.Sleep(90 * time.Second)
		if actual := findReceipt(t, q, job); len(actual.Failures) != 1 || !strings.HasPrefix(actual.Failures[0].Error, "outcome unknown") {
			t.Fatalf("got %+v", actual)
		}
		time.Sleep(time.Minute)
		mails := p.receivedMails()
		if len(mails) != 2 || !bytes.Equal(mails[0].Data, mails[1].Data) || !bytes.Contains(mails[0].Data, []byte("Message-Id: <")) {
			t.Errorf("got %q", mails)
		}
	})
}

func TestEachPhaseTimesOutWithoutBlockingPush(t *testing.T) {
	for step, expected := range map[string]phase{
		smtptest.Greeting: phaseGreeting, "EHLO": phaseHello, "STARTTLS": phaseTLS, "handshake": phaseTLS, "AUTH": phaseAuth,
		"MAIL": phaseMail, "RCPT": phaseRcpt, "DATA": phaseData, smtptest.Body: phaseBody, smtptest.EndOfData: phaseAccept,
	} {
		runWithAndWithoutPipelining(t, step, func(t *testing.T, p *fakeProvider) {
			url := urlWithCredentials
			switch step {
			case "STARTTLS":
				p.Extensions = []string{step}
			case "handshake":
				url = "smtps://localhost"
				p.setReply(smtptest.Greeting, smtptest.Stall)
			}
			p.setReply(step, smtptest.Stall)
			if step == smtptest.Body {
				p.Reply = func(step, _ string) string {
					if step == smtptest.Body {
						<-t.Context().Done()
					}
					return ""
				}
			}
			q := p.newQueue(t, url)
			m := welcomeMessage
			m.Text = strings.Repeat("more than a buffer holds\n", 1000)
			job := mustPush(t, q, m)[0]
			synctest.Wait()

			stalledAt := time.Now()
			mustPush(t, q, m)
			if elapsed := time.Since(stalledAt); elapsed != 0 {
				t.Errorf("a push waited %v", elapsed)
			}
			timeout := 30 * time.Second
			if expected == phaseAccept {
				timeout = 10 * time.Minute
			}
			time.Sleep(timeout + 2*cleanupTimeout + time.Millisecond)
			actual := findReceipt(t, q, job)
			if actual.State != later.Pending || len(actual.Failures) != 1 ||
				!strings.Contains(actual.Failures[0].Error, "at "+expected.String()+":") || !strings.Contains(actual.Failures[0].Error, "timeout") {
				t.Errorf("got %+v", actual)
			}
		})
	}
}

func TestContextCancellationAbortsStalledSend(t *testing.T) {
	for _, step := range []string{smtptest.Greeting, smtptest.EndOfData} {
		synctest.Test(t, func(t *testing.T) {
			p := newFakeProvider(t)
			p.setReply(step, smtptest.Stall)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			start := time.Now()
			err := p.newTransport(t, SMTPConfig{URL: "smtp://localhost"}).Send(ctx, mustBuildEnvelopes(t, welcomeMessage)[0])
			if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
				t.Errorf("%s: got %v after %v", step, err, time.Since(start))
			}
		})
	}
}

func TestJobsStayPendingUntilAuthenticationSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFakeProvider(t, "AUTH LOGIN")
		p.setReply("AUTH", "535 5.7.8 bad credentials")
		q := p.newQueue(t, urlWithCredentials, later.MaxAttempts(1))
		for range 20 {
			mustPush(t, q, welcomeMessage)
		}
		time.Sleep(12 * time.Hour)
		if stats, err := q.Jobs().Stats(t.Context()); err != nil || stats.Pending != 20 {
			t.Fatalf("got %+v, %v", stats, err)
		}
		p.setReply("AUTH LOGIN shop hunter2", "")
		time.Sleep(time.Minute)
		if actual := len(p.receivedMails()); actual != 20 {
			t.Errorf("%d mails arrived", actual)
		}
	})
}

func TestSMTPSelectsAuthMechanism(t *testing.T) {
	token := func(context.Context) (string, error) { return "abc", nil }
	for _, test := range []struct {
		offered, expected string
		config            SMTPConfig
	}{
		{"CRAM-MD5 LOGIN PLAIN", "PLAIN shop a/b@c", SMTPConfig{URL: "smtp://shop:a%2Fb%40c@127.0.0.2"}},
		{"login", "LOGIN shop hunter2", SMTPConfig{URL: urlWithCredentials}},
		{"CRAM-MD5", "CRAM-MD5 shop ", SMTPConfig{URL: urlWithCredentials}},
		{"PLAIN XOAUTH2", "XOAUTH2 user=shop\x01auth=Bearer abc", SMTPConfig{URL: "smtp://shop@localhost", Token: token}},
	} {
		p := newFakeProvider(t, "AUTH "+test.offered)
		if err := p.newTransport(t, test.config).Send(t.Context(), mustBuildEnvelopes(t, welcomeMessage)[0]); err != nil || p.countSteps("AUTH "+test.expected) != 1 {
			t.Errorf("%s: %v after %q", test.offered, err, p.steps)
		}
	}
}

func TestRemoteServerRequiresTLSUnlessDisabled(t *testing.T) {
	p := newFakeProvider(t, "AUTH PLAIN")
	err := p.newTransport(t, SMTPConfig{URL: "smtp://shop:hunter2@mail.example"}).Send(t.Context(), mustBuildEnvelopes(t, welcomeMessage)[0])
	if err == nil || !strings.Contains(err.Error(), "STARTTLS") || p.countSteps("AUTH")+p.countSteps("MAIL") != 0 {
		t.Errorf("got %v after %q", err, p.steps)
	}
	err = p.newTransport(t, SMTPConfig{URL: "smtp://mail.example?starttls=off&helo=shop.example"}).Send(t.Context(), mustBuildEnvelopes(t, welcomeMessage)[0])
	if err != nil || p.countSteps("EHLO shop.example") != 1 {
		t.Errorf("got %v after %q", err, p.steps)
	}
}

func TestSMTPUTF8IsRequestedOnlyWhenNeeded(t *testing.T) {
	p := newFakeProvider(t, "SMTPUTF8")
	transport := p.newTransport(t, SMTPConfig{URL: "smtp://localhost"})
	for _, address := range []string{"Zoë <zoe@bücher.example>", "zoë@example.org"} {
		if err := transport.Send(t.Context(), mustBuildEnvelopes(t, newMessageTo(address))[0]); err != nil {
			t.Fatal(err)
		}
	}
	if p.countSteps("MAIL FROM:<shop@example.com> BODY=8BITMIME SMTPUTF8") != 1 {
		t.Errorf("got %q", p.steps)
	}
}

func TestPoolReusesReplacesAndExpiresConnections(t *testing.T) {
	runWithAndWithoutPipelining(t, "", func(t *testing.T, p *fakeProvider) {
		p.setReply("RCPT TO:<gone@example.org>", "550 no")
		transport := p.newTransport(t, SMTPConfig{URL: "smtp://localhost"})
		send := func(address string) error {
			return transport.Send(t.Context(), mustBuildEnvelopes(t, newMessageTo(address))[0])
		}

		if send("a@example.org") != nil || send("gone@example.org") == nil || send("b@example.org") != nil || p.countSteps("EHLO") != 1 {
			t.Fatalf("got %q", p.steps)
		}
		p.DropConnections()
		if err := send("c@example.org"); err != nil {
			t.Errorf("after the server dropped the connection: %v", err)
		}
		time.Sleep(idleTimeout + time.Second)
		if p.ConnectionCount() != 0 || p.countSteps("QUIT") != 1 {
			t.Errorf("got %q", p.steps)
		}
	})
}

func TestSendAbortsWhenDataIsAcceptedAfterRejectedRecipient(t *testing.T) {
	p := newFakeProvider(t, "PIPELINING")
	p.setReply("RCPT TO:<gone@example.org>", "550 no")
	p.setReply("DATA", "354 go on")
	err := p.newTransport(t, SMTPConfig{URL: "smtp://localhost"}).Send(t.Context(), mustBuildEnvelopes(t, newMessageTo("gone@example.org"))[0])
	if err == nil || !strings.Contains(err.Error(), "550 no at RCPT") || p.countSteps("RSET") != 0 {
		t.Errorf("got %v after %q", err, p.steps)
	}
}

func TestSendRejectsCommandInjectionInEnvelope(t *testing.T) {
	p := newFakeProvider(t)
	e := Envelope{From: "a@example.org", To: "b@example.org>\r\nRCPT TO:<c@example.org"}
	if err := p.newTransport(t, SMTPConfig{URL: "smtp://localhost"}).Send(t.Context(), e); !errors.Is(err, later.ErrInvalid) || p.countSteps("RCPT") != 0 {
		t.Errorf("got %v after %q", err, p.steps)
	}
}

func TestSendErrorNamesCauseWithoutSecrets(t *testing.T) {
	const plain = "AHNob3AAaHVudGVyMg==" // what AUTH PLAIN sends
	m := welcomeMessage
	m.Headers = map[string]string{"X-Key": "hunter2"}
	for _, test := range []struct{ step, reply, expected string }{
		{"AUTH", "535 5.7.8 hunter2 is wrong", "535 5.7.8 at AUTH"},
		{"AUTH", plain, "not SMTP"},
		{"MAIL", "550 not for shop:hunter2", "550 at MAIL"},
		{"RCPT", "550 not for " + plain, "550 at RCPT"},
		{"RCPT", "550-5.1.1 no such\r\n550 5.1.1 user", "550 5.1.1 no such 5.1.1 user at RCPT"},
		{smtptest.EndOfData, "554 5.6.0 bad header X-Key: hunter2", "554 5.6.0 at the end"},
		{smtptest.EndOfData, "554 hunter2 is not verified", "554 (not verified)"},
		{smtptest.EndOfData, "X-Key: hunter2", "outcome unknown"},
	} {
		p := newFakeProvider(t, "AUTH PLAIN")
		p.setReply(test.step, test.reply)
		actual := fmt.Sprint(p.newTransport(t, SMTPConfig{URL: urlWithCredentials}).Send(t.Context(), mustBuildEnvelopes(t, m)[0]))
		if !strings.Contains(actual, "localhost:587") || !strings.Contains(actual, test.expected) || strings.Contains(actual, "hunter2") || strings.Contains(actual, plain) {
			t.Errorf("got %q, expected the host, %q and no secret", actual, test.expected)
		}
	}
}

func TestNewSMTPRejectsInvalidURLWithoutLeakingSecrets(t *testing.T) {
	for url, expected := range map[string]string{
		"u:hunter2@h":                     "smtp:// or smtps://",
		"http://u:hunter2@h":              "not supported",
		"smtp://u:hunter2/x@h":            "malformed",
		"smtp://u:1/hunter2@h":            "%2F",
		"smtp://hunter2@h":                "both a user and a password",
		"smtp://:hunter2@h":               "both a user and a password",
		"smtp://h?password=hunter2":       "helo=NAME",
		"smtp://h?helo=a%0Ab":             "helo=NAME",
		"smtps://h?starttls=off":          "helo=NAME",
		"smtp://u:hunter2@h?starttls=off": "unencrypted",
	} {
		if _, err := NewSMTP(SMTPConfig{URL: url}); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, expected %q and no secret", url, err, expected)
		}
	}
}
