package mail

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/testutil/smtptest"
)

func TestBacklogSurvivesRefusalsUnlessTheyIdentifyRecipientOrMessage(t *testing.T) {
	const jobCount, finalRefusalCount = 20, 5
	for _, test := range []struct {
		step, reply  string
		expectedDead int
	}{
		{"RCPT", "550 5.1.1 rejected", jobCount},
		{"RCPT", "550 5.2.1 this account is suspended", jobCount},
		{"RCPT", "550 No such user here", jobCount},
		{"RCPT", "501 syntax error", jobCount},
		{smtptest.EndOfData, "552 limit exceeded", jobCount},
		{smtptest.EndOfData, "554 5.6.0 rejected", jobCount},
		{smtptest.EndOfData, "554 5.7.1 the message contains a virus", jobCount},
		{"RCPT", "550 Administrative prohibition", finalRefusalCount},
		{"RCPT", "550 5.4.1 Access denied", finalRefusalCount},
		{"DATA", "554 Transaction failed", finalRefusalCount},
		{smtptest.EndOfData, "554 5.7.1 your address is listed at spamhaus", finalRefusalCount},
		{smtptest.EndOfData, "554 5.2.0 SendAsDenied", finalRefusalCount},
		{smtptest.EndOfData, "554 Message rejected: Sending paused for this account.", 0},
		{smtptest.EndOfData, "554 Message rejected: Email address is not verified.", 0},
	} {
		t.Run(test.step+" "+test.reply, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newFakeProvider(t)
				p.setReply(test.step, test.reply)
				q := p.newQueue(t, "smtp://localhost")
				for range jobCount {
					mustPush(t, q, welcomeMessage)
				}
				time.Sleep(5 * time.Minute)
				p.setReply(test.step, "")
				time.Sleep(time.Minute)
				if stats, err := q.Jobs().Stats(t.Context()); err != nil || stats.Dead != test.expectedDead || stats.Pending != 0 {
					t.Errorf("got %+v, %v, expected %d dead and none pending", stats, err, test.expectedDead)
				}
			})
		})
	}
}
