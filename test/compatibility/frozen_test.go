package compatibility

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io/fs"
	netmail "net/mail"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/verify"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/relay"
	"github.com/later-queue/later/send/webhook"
)

var freezeVersion = flag.String("freeze", "", "add this build's stores to testdata, under this name")

// A backend is the storage of one store, which can be dumped and restored.
type backend interface {
	openBox() *later.Box
	// compactQueue brings a queue into the stored form that it has after heavy use.
	compactQueue(*later.Queue[testJob])
	dumpStore() []byte
	restoreStore([]byte)
}

var backendFactories = map[string]func(*testing.T) backend{"sqlite": newSQLiteBackend, "postgres": newPostgresBackend, "kafka": newKafkaBackend}

// TestFreeze writes to testdata only with -freeze, which scripts/freeze passes.
func TestFreeze(t *testing.T) {
	dir := t.TempDir()
	if *freezeVersion != "" {
		dir = filepath.Join("testdata", *freezeVersion)
	}
	for kind, newBackend := range backendFactories {
		t.Run(kind, func(t *testing.T) {
			path := filepath.Join(dir, kind)
			if _, err := os.Stat(path + ".gz"); !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("%s.gz is frozen already: choose a new name", path)
			}
			fixture := newBackend(t)
			box := fixture.openBox()
			populateJobStates(t, box, stateQueues[0], func(*later.Queue[testJob]) {})
			populateJobStates(t, box, stateQueues[1], fixture.compactQueue)
			populatePayloads(t, box)
			listed := strings.Join(listContents(t, box), "\n") + "\n"
			mustSucceed(box.Close())

			dump := fixture.dumpStore()
			mustSucceed(os.MkdirAll(filepath.Dir(path), 0o755))
			mustSucceed(os.WriteFile(path+".txt", []byte(listed), 0o644))
			mustSucceed(os.WriteFile(path+".gz", compress(dump), 0o644))
			assertFixtureIntact(t, path, newBackend(t))
		})
	}
}

func TestFrozenStoresOpenIntact(t *testing.T) {
	for _, version := range must(os.ReadDir("testdata")) {
		for kind, newBackend := range backendFactories {
			t.Run(version.Name()+"/"+kind, func(t *testing.T) {
				t.Parallel()
				assertFixtureIntact(t, filepath.Join("testdata", version.Name(), kind), newBackend(t))
			})
		}
	}
}

func assertFixtureIntact(t *testing.T, path string, fixture backend) {
	t.Helper()
	fixture.restoreStore(decompress(must(os.ReadFile(path + ".gz"))))
	box := fixture.openBox()
	defer func() { mustSucceed(box.Close()) }()

	actual, expected := listContents(t, box), strings.Split(strings.TrimSpace(string(must(os.ReadFile(path+".txt")))), "\n")
	if !slices.Equal(actual, expected) {
		t.Fatalf("the contents of the store differ from %s.txt:\n%s", path, strings.Join(actual, "\n"))
	}
	if report := must(verify.CheckStore(t.Context(), bridge.GetStore(box), func(int, int) {})); len(report.Problems) > 0 {
		t.Errorf("%+v", report.Problems)
	}
	for _, name := range stateQueues {
		assertTokensDeduplicate(t, box, name)
		assertJobsResume(t, box, name)
	}
	assertPayloadsDelivered(t, box)
}

func assertTokensDeduplicate(t *testing.T, box *later.Box, name string) {
	q := later.Producer[testJob](box, name)
	for _, token := range []string{"done", "dead", "behind"} {
		first := must(bridge.GetStore(box).FindJob(t.Context(), name, store.JobRef{Token: token}))
		if id := must(q.Push(t.Context(), testJob{token}, later.Key(first.Key), later.Once(token), later.Fingerprint(rawBytes))); string(id) != first.ID.String() {
			t.Errorf("a push with the stored token %q created a second job", token)
		}
	}
}

func assertJobsResume(t *testing.T, box *later.Box, name string) {
	ctx, operator, handled := t.Context(), admin.New(box), make(chan string, 100)
	q := later.Handle(box, name, func(_ context.Context, job testJob) error {
		handled <- job.Name
		return nil
	})
	must(q.Push(ctx, testJob{"new"}, later.Key("line")))
	testutil.WaitUntil(t, "the stored skip", func() bool { return must(q.Stats(ctx)).Dead == 4 })
	for _, token := range []string{"failing", "delayed", "skipped", "to be skipped"} {
		must(operator.Retry(ctx, must(operator.FindToken(ctx, name, token)).ID))
	}
	must(q.ReplayAll(ctx))
	must(operator.Resume(ctx, name))
	testutil.WaitUntil(t, "an empty queue", func() bool { return must(q.Stats(ctx)).Pending == 0 })
	mustSucceed(q.Stop(ctx))

	var actual []string
	for len(handled) > 0 {
		actual = append(actual, <-handled)
	}
	keyedJobs := []string{"failing", "behind", "in the inbox", "new"}
	all := append([]string{"held", "delayed", "dead", "expired", "skipped", "to be skipped"}, keyedJobs...)
	if !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(all))) ||
		!slices.Equal(slices.DeleteFunc(slices.Clone(actual), func(job string) bool { return !slices.Contains(keyedJobs, job) }), keyedJobs) {
		t.Errorf("queue %q ran %.40q", name, actual)
	}
}

func assertPayloadsDelivered(t *testing.T, box *later.Box) {
	raw := make(chan []byte, 1)
	later.Handle(box, "bytes", func(_ context.Context, payload []byte) error {
		raw <- payload
		return nil
	})
	if actual := testutil.Receive(t, "the bytes job", raw); !bytes.Equal(actual, rawBytes) {
		t.Errorf("the bytes are %q", actual)
	}

	url, requests := startReceiver(t)
	later.Handle(box, "http", must(relay.New(relay.Config{URL: url})).Send)
	if actual := testutil.Receive(t, "a request", requests); actual != "PUT /a%2Fb?c=d [b a] "+string(rawBytes) {
		t.Errorf("the request is %q", actual)
	}
	webhook.Handle(box, "webhooks", newWebhookSender(url))
	if actual := testutil.Receive(t, "a request", requests); actual != "POST /customer [] "+string(webhookEvent) {
		t.Errorf("the webhook is %q", actual)
	}

	provider := make(fakeMailProvider, 1)
	mail.Handle(box, "mail", provider)
	envelope := testutil.Receive(t, "the mail", provider)
	if from := must(netmail.ReadMessage(bytes.NewReader(envelope.Data))).Header.Get("From"); envelope.From != "shop@example.com" || envelope.To != mailMessage.To[0] || !strings.Contains(from, envelope.From) {
		t.Errorf("the mail is %q", envelope)
	}
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}
