package kafka

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

func TestInvalidURLErrorOmitsPassword(t *testing.T) {
	t.Parallel()
	for url, expected := range map[string]string{
		"":                                   "needs a URL",
		"127.0.0.1:9092":                     "must be kafka://",
		"kafka://":                           "must be kafka://",
		"kafka://u:hunter2@127.0.0.1:port":   "must be kafka://",
		"kafka://u:hunter2/x@127.0.0.1":      "percent-encoded",
		"kafka://u:hunter2%zz@127.0.0.1":     "percent-encoded",
		"kafka://u:1?hunter2@127.0.0.1":      "none of tls",
		"kafka://hunter2@127.0.0.1":          "both a user and a password",
		"kafka://u:hunter2@127.0.0.1?sasl=x": "sasl must be",
		"kafka://127.0.0.1/a.b":              "prefix must be",
		"kafka://127.0.0.1?partitions=0":     "partitions must be a number",
		"kafka://127.0.0.1?partitions=257":   "from 1 to 256",
		"kafka://127.0.0.1?tls=maybe":        "true or false",
		"kafka://127.0.0.1?tls=0&tls_ca=x":   "tls=false",
		"kafka://127.0.0.1?tls_ca=missing":   "tls_ca: open missing",
		"kafka://127.0.0.1?tls_cert=x":       "go together",
	} {
		config := Config{URL: url}
		if err := config.validateAndSetDefaults(); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, expected %q", url, err, expected)
		}
	}
}

func TestOpenErrorNamesUnreachableBroker(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
	_, err = openURL("kafka://" + listener.Addr().String())
	if err == nil || !strings.Contains(err.Error(), "cannot talk to a broker") || !strings.Contains(err.Error(), listener.Addr().String()) {
		t.Fatalf("got %v", err)
	}
}

// newTestCertificate returns a server configuration for 127.0.0.1, and the path of its CA file.
func newTestCertificate(t *testing.T) (*tls.Config, string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: server.TLS.Certificates}, path
}

// assertJobsRun pushes and handles jobs in the store at url.
func (s *fixture) assertJobsRun(url string) {
	s.Helper()
	box, err := Config{URL: url, Partitions: 2, Dir: s.TempDir()}.openBox(s.Context())
	s.must(err)
	q := later.Handle(box, "q", func(context.Context, int) error { return nil })
	s.pushJob(q, 1)
	_, err = q.PushMany(s.Context(), []int{2, 3})
	s.must(err)
	s.waitForStats(q, 0, 0)
	s.must(box.Close())
}

func TestURLConfiguresTLSAndSASL(t *testing.T) {
	config, ca := newTestCertificate(t)
	s := newFakeFixture(t, 1, kfake.TLS(config), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "app", "p@ss/word"),
		kfake.Superuser("SCRAM-SHA-256", "app", "hunter256"),
		kfake.Superuser("SCRAM-SHA-512", "app", "hunter512"))
	at := "@" + s.Brokers + "?tls_ca=" + ca
	s.assertJobsRun("kafka://app:p@ss%2Fword" + at)
	s.assertJobsRun("kafka://app:hunter256" + at + "&sasl=scram-sha-256")
	s.assertJobsRun("kafka://app:hunter512" + at + "&sasl=SCRAM-SHA-512")

	for url, expected := range map[string]string{
		"kafka://app:hunter2" + at:                         "the user or the password",
		"kafka://app:hunter2" + at + "&sasl=scram-sha-512": "the user or the password",
		"kafka://app:hunter2@" + s.Brokers:                 "certificate",
		"kafka://" + s.Brokers + "?tls_ca=" + ca:           "SASL",
		"kafka://" + s.Brokers:                             "TLS",
	} {
		_, err := openURL(url)
		if s.assertErrorContains(err, expected); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %v", err)
		}
	}
}

func TestPasswordRequiresTLSUnlessDisabled(t *testing.T) {
	testutil.RequireFullTier(t) // waits for callTimeout
	s := newFakeFixture(t, 1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", "hunter2"))
	_, err := openURL("kafka://app:hunter2@" + s.Brokers)
	s.assertErrorContains(err, "tls=false")
	s.assertJobsRun("kafka://app:hunter2@" + s.Brokers + "?tls=false")

	// Kafka responds to a wrong password with an error code, whereas kfake closes the connection.
	s.Fake.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
	_, err = openURL("kafka://app:wrong@" + s.Brokers + "?tls=false")
	s.assertErrorContains(err, "the user or the password is wrong")
}

func TestDocumentedACLsAreSufficient(t *testing.T) {
	var acls []kfake.ACL
	for resource, operations := range map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		kmsg.ACLResourceTypeTopic: {
			kmsg.ACLOperationCreate, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribeConfigs,
		},
		kmsg.ACLResourceTypeGroup:           {kmsg.ACLOperationRead},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite},
	} {
		for _, operation := range operations {
			acls = append(acls, kfake.ACL{Resource: resource, Name: "later.", Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true})
		}
	}
	s := newFakeFixture(t, 1, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "app", "hunter2", acls...))
	s.assertJobsRun("kafka://app:hunter2@" + s.Brokers + "?tls=false")
	_, err := openURL("kafka://app:hunter2@" + s.Brokers + "/other?tls=false")
	s.assertErrorContains(err, "other.queues", "AUTHORIZATION_FAILED")
}

func TestOpenAcceptsOnlySafeClientOptions(t *testing.T) {
	s := newFixture(t, 1)
	open := func(options ...kgo.Opt) error {
		options = append(options, kgo.SeedBrokers(strings.Split(s.Brokers, ",")...))
		box, err := Config{Options: options, Prefix: s.Prefix, Dir: t.TempDir()}.openBox(t.Context())
		if err != nil {
			return err
		}
		return box.Close()
	}
	s.must(open(kgo.ClientID("app")))
	s.assertErrorContains(open(kgo.DisableIdempotentWrite()), "kgo.DisableIdempotentWrite")
	s.assertErrorContains(open(kgo.TransactionalID("x")), "kgo.TransactionalID")
	s.assertErrorContains(open(kgo.ConsumerGroup("x")), "kgo.ConsumerGroup")
	s.assertErrorContains(open(kgo.ConsumeTopics("x")), "kgo.ConsumeTopics")
}

func TestReadsCreateNoTopics(t *testing.T) {
	s := newFakeFixture(t, 1, kfake.AllowAutoTopicCreation())
	config := s.newConfig()
	config.Existing = true
	if _, err := config.openBox(t.Context()); !errors.Is(err, store.ErrNoStore) {
		t.Fatalf("got %v, expected ErrNoStore", err)
	}
	if s.Fake.TopicInfo("later.queues") != nil {
		t.Fatal("the store was created")
	}
	s.assertUsage(s.openStore(), 0, 0)
	if s.Fake.TopicInfo(s.logTopic()) != nil {
		t.Fatal("the queue was created")
	}
}

func TestTopicConfigIsSetAtCreationAndValidatedAtOpen(t *testing.T) {
	s := newFakeFixture(t, 2)
	s.appendJobs(s.openStore(), newPush("k", ""))
	admin := s.newAdminClient()
	for _, c := range []struct{ topic, setting, safe, unsafe string }{
		{s.logTopic(), "retention.ms", "-1", "604800000"},
		{s.logTopic(), "retention.bytes", "-1", "1000000000"},
		{s.logTopic(), "cleanup.policy", "delete", "compact"},
		{s.logTopic(), "min.insync.replicas", "2", "1"},
		{s.snapshotsTopic(), "retention.ms", "-1", "604800000"},
		{s.snapshotsTopic(), "max.message.bytes", "1000000", "1000"},
		{"later.queues", "cleanup.policy", "compact", "delete"},
	} {
		set := func(value string) {
			_, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: c.setting, Value: &value}}, c.topic)
			s.must(err)
		}
		if actual := s.Fake.TopicInfo(c.topic).Configs[c.setting]; *actual != c.safe {
			t.Errorf("%s was created with %s=%s", c.topic, c.setting, *actual)
		}
		set(c.unsafe)
		_, err := s.newConfig().openBox(t.Context())
		s.assertErrorContains(err, c.topic, c.setting+" is "+c.unsafe, c.safe)
		set(c.safe)
	}
}

func TestPreexistingTopicIsValidatedBeforeFirstAppend(t *testing.T) {
	s := newFakeFixture(t, 1)
	_, err := s.newAdminClient().CreateTopic(t.Context(), 1, 1, map[string]*string{"unclean.leader.election.enable": new("true")}, s.logTopic())
	s.must(err)
	err = s.openStore().AppendJobs(t.Context(), "q", noLimits, []store.Push{newPush("k", "")})
	s.assertErrorContains(err, "retention.ms is 604800000", "unclean.leader.election.enable is true", "replication factor is 1")
}

func TestQueueNamesMapToDistinctTopics(t *testing.T) {
	s := newFixture(t, 1)
	st, names := s.openStore(), []string{"a b", "a.20b", "a_b", "письма/é"}
	for _, name := range names {
		s.must(st.AppendJobs(t.Context(), name, noLimits, []store.Push{newPush("k", "")}))
	}
	all, err := s.openStore().ListQueues(t.Context())
	s.must(err)
	for i, name := range names {
		if all[i].Name != name || all[i].Pending != 1 {
			t.Errorf("%q is %+v", name, all[i])
		}
	}
	if err := st.AppendJobs(t.Context(), strings.Repeat("é", 60), noLimits, []store.Push{newPush("k", "")}); !errors.Is(err, store.ErrInvalid) {
		t.Fatalf("a name too long for a topic: %v", err)
	}
}

func TestAbandonedTempDirectoriesAreRemoved(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	directories := make([]tempDirectory, 3)
	for i := range directories {
		var err error
		if directories[i], err = createTempDirectory(parent); err != nil {
			t.Fatal(err)
		}
		if i == 1 {
			_ = directories[i].lock.Unlock() // simulates a crash
		}
	}
	if err := directories[2].remove(); err != nil {
		t.Fatal(err)
	}
	if remaining, _ := filepath.Glob(filepath.Join(parent, "*")); len(remaining) != 1 || remaining[0] != directories[0].path {
		t.Fatalf("the remaining directories are %q, expected only the one in use", remaining)
	}
	_ = directories[0].remove()
}
