package compatibility

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/relay"
	"github.com/later-queue/later/send/webhook"
)

// The stores in testdata contain these values: add to them, but do not change them.
var (
	// In Kafka the first queue is stored as a log, and the second as a snapshot.
	stateQueues = []string{"states", "states/compacted é"}

	rawBytes     = []byte("\x00\xff\r\n")
	webhookEvent = []byte(`{"type": "order.paid"}`)
	relayRequest = relay.Request{Method: "PUT", Path: "/a%2Fb", Query: "?c=d", Header: http.Header{"X-A": {"b", "a"}}, Body: rawBytes}
	mailMessage  = mail.Message{
		From: "Shop <shop@example.com>", To: mail.Addresses{"ada@example.org"}, Subject: "Grüße", Text: "Hello",
		Attachments: []mail.Attachment{{Name: "a.bin", Content: rawBytes}},
	}
)

// A testJob is named for the state that it has when the store is frozen. The names, keys
// and error texts in this file are stored in testdata.
type testJob struct {
	Name string `json:"Name"`
}

const longDelay = 9 * 365 * 24 * time.Hour

func handleByName(_ context.Context, job testJob) error {
	switch job.Name {
	case "failing":
		return errors.New("it failed")
	case "held":
		return later.Unavailable(errors.New("it is down"))
	case "dead", "purged":
		return later.Permanent(errors.New("it is refused"))
	}
	return nil
}

// populateJobStates leaves a job in each final state, and a pending job in each of the
// inbox, a key queue, the due index and a target index.
func populateJobStates(t *testing.T, box *later.Box, name string, whileOwned func(*later.Queue[testJob])) {
	ctx, operator, s := t.Context(), admin.New(box), bridge.GetStore(box)
	q := later.Handle(box, name, handleByName, later.RetryEvery(time.Hour))
	push := func(job string, opts ...later.PushOption) later.ID {
		return must(q.Push(ctx, testJob{job}, append(opts, later.Once(job), later.Fingerprint(rawBytes))...))
	}
	pushAndWait := func(job string, opts ...later.PushOption) later.ID {
		id := push(job, opts...)
		testutil.WaitUntil(t, job, func() bool {
			r := must(s.FindJob(ctx, name, store.JobRef{Token: job}))
			return r.State != store.Pending || r.Parked
		})
		return id
	}
	pushAndWait("done", later.Key("clé"))
	pushAndWait("dead", later.Key("clé"))
	must(q.Purge(ctx, pushAndWait("purged")))
	pushAndWait("failing", later.Key("line"))
	pushAndWait("behind", later.Key("line"))
	pushAndWait("held", later.Target("down"))
	pushAndWait("expired", later.TTL(time.Nanosecond))
	pushAndWait("delayed", later.After(longDelay))
	must(operator.Skip(ctx, string(pushAndWait("skipped", later.After(longDelay)))))
	testutil.WaitUntil(t, "the skip", func() bool { return must(q.Stats(ctx)).Dead == 3 })
	toSkip, _ := store.ParseID(string(pushAndWait("to be skipped", later.After(longDelay))))
	whileOwned(q)
	mustSucceed(q.Stop(ctx))

	push("in the inbox", later.Key("line"))
	mustSucceed(s.SubmitCommand(ctx, name, store.Command{Kind: store.Skip, ID: toSkip}))
	mustSucceed(s.SubmitCommand(ctx, name, store.Command{Kind: store.Pause}))
}

func populatePayloads(t *testing.T, box *later.Box) {
	ctx := t.Context()
	must(later.Producer[[]byte](box, "bytes").Push(ctx, rawBytes))
	must(relay.Push(ctx, later.Producer[[]byte](box, "http"), relayRequest))
	must(mail.Producer(box, "mail", fakeMailProvider(nil)).Push(ctx, mailMessage))
	url, _ := startReceiver(t)
	must(webhook.Producer(box, "webhooks", newWebhookSender(url)).Push(ctx, "customer", webhookEvent))
}
