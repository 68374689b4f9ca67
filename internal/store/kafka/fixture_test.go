package kafka

import (
	"context"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

var noLimits = store.Limits{Pending: math.MaxInt, Bytes: math.MaxInt64}

// A fixture is a test with a cluster. Each store that it opens acts as a separate process.
type fixture struct {
	*testing.T
	testserver.Kafka
	partitions int
	log        *testutil.Buffer
}

func newFixture(t *testing.T, partitions int) *fixture {
	t.Parallel()
	return &fixture{t, testserver.StartKafka(t), partitions, new(testutil.Buffer)}
}

// newFakeFixture always uses kfake, for tests that inject broker faults.
func newFakeFixture(t *testing.T, partitions int, options ...kfake.Opt) *fixture {
	t.Parallel()
	return &fixture{t, testserver.StartFakeKafka(t, options...), partitions, new(testutil.Buffer)}
}

func (s *fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *fixture) assertErrorContains(err error, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			s.Fatalf("got %v, expected an error with %q", err, text)
		}
	}
}

func (s *fixture) newConfig() Config {
	return Config{URL: s.URL(), Partitions: s.partitions, Dir: s.TempDir()}
}

func (s *fixture) openStore(options ...kgo.Opt) *kafkaStore {
	s.Helper()
	config := s.newConfig()
	config.Options = options
	opened, err := config.open(s.Context())
	s.must(err)
	s.Cleanup(func() { _ = opened.Close() })
	return opened
}

func (s *fixture) openBox(options ...kgo.Opt) *later.Box {
	box := bridge.NewBox(s.openStore(options...), later.Logger(slog.New(slog.NewTextHandler(s.log, nil))))
	s.Cleanup(func() { _ = box.Close() })
	return box
}

// newClient returns a plain franz-go client.
func (s *fixture) newClient(options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(s.Brokers, ",")...), kgo.MetadataMinAge(10*time.Millisecond))...)
	s.must(err)
	s.Cleanup(c.Close)
	return c
}

func (s *fixture) newAdminClient() *kadm.Client { return kadm.NewClient(s.newClient()) }

// The tests' queue is "q".
func (s *fixture) logTopic() string       { return s.Prefix + ".jobs.q" }
func (s *fixture) snapshotsTopic() string { return s.Prefix + ".snapshots.q" }
func (s *fixture) group() string          { return s.Prefix + ".q" }

func (s *fixture) waitUntil(description string, condition func() bool) {
	s.Helper()
	if !testutil.PollUntil(testutil.WaitTimeout, condition) {
		s.Fatalf("timed out waiting for %s; the log is:\n%s", description, s.log)
	}
}

func (s *fixture) waitForLog(text string) {
	s.Helper()
	s.waitUntil(text, func() bool { return strings.Contains(s.log.String(), text) })
}

func (s *fixture) waitForStats(q *later.Queue[int], pending, dead int) {
	s.Helper()
	s.waitUntil("the queue to have "+strconv.Itoa(pending)+" pending jobs", func() bool {
		stats, err := q.Stats(s.Context())
		return err == nil && stats.Pending == pending && stats.Dead == dead
	})
}

func (s *fixture) pushJob(q *later.Queue[int], value int, options ...later.PushOption) later.ID {
	s.Helper()
	id, err := q.Push(s.Context(), value, options...)
	s.must(err)
	return id
}

func newPush(key, token string) store.Push {
	return store.Push{Job: store.Job{Key: key, Token: token, Payload: []byte(key + token), Pushed: time.Now()}}
}

func (s *fixture) appendJobs(st *kafkaStore, pushes ...store.Push) []store.Push {
	s.Helper()
	s.must(st.AppendJobs(s.Context(), "q", noLimits, pushes))
	return pushes
}

func (s *fixture) assertUsage(st *kafkaStore, pending, dead int) {
	s.Helper()
	usage, err := st.ReadUsage(s.Context(), "q")
	if s.must(err); usage.Pending != pending || usage.Dead != dead {
		s.Fatalf("usage is %+v, expected %d pending and %d dead", usage, pending, dead)
	}
}

// A testOwner calls the only shard of a queue directly, without an engine.
type testOwner struct {
	*shard
	fixture              *fixture
	previousOwnerCrashed bool
	commitSequence       int64
	leave                func()
}

func (s *fixture) acquireShard(st *kafkaStore, options store.JoinOptions) *testOwner {
	s.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	options.OnError = func(err error) { s.Log(err) }
	assignments, err := st.JoinQueue(ctx, "q", options)
	if err != nil {
		cancel()
		s.Fatal(err)
	}
	s.waitUntil("a shard assignment", func() bool { return len(assignments) > 0 })
	assignment := <-assignments
	o := &testOwner{shard: assignment.Shard.(*shard), fixture: s, previousOwnerCrashed: assignment.PreviousOwnerCrashed}
	o.leave = func() {
		cancel()
		for assignment := range assignments {
			assignment.Shard.Release()
		}
		o.Release()
	}
	s.Cleanup(o.leave)
	return o
}

func (o *testOwner) pollInbox() []store.Entry {
	o.fixture.Helper()
	batch, err := o.Poll(o.fixture.Context(), store.PollRequest{Inbox: store.Budget{Jobs: math.MaxInt, Bytes: math.MaxInt}})
	o.fixture.must(err)
	return batch.Inbox
}

func (o *testOwner) commitNext(c store.CommitBatch) error {
	o.commitSequence++
	c.CommitSequence, c.Now = o.commitSequence, time.Now()
	return o.Commit(o.fixture.Context(), c)
}

func newCompletionBatch(state store.State, entries ...store.Entry) (c store.CommitBatch) {
	for _, e := range entries {
		c.Completions = append(c.Completions, store.Completion{Seq: e.Seq, State: state, Key: e.Key, Size: e.Size()})
	}
	return c
}

// An orderChecker numbers each key's jobs from 1, and checks that they are handled in order.
type orderChecker struct {
	fixture *fixture

	mu             sync.Mutex
	pushed         map[string]int
	handled        map[string]int
	duplicateCount int
}

func (s *fixture) newOrderChecker() *orderChecker {
	return &orderChecker{fixture: s, pushed: map[string]int{}, handled: map[string]int{}}
}

// pushNextJobs pushes the next job of each of keyCount keys.
func (c *orderChecker) pushNextJobs(q *later.Queue[int], keyCount int) {
	c.fixture.Helper()
	for i := range keyCount {
		key := "key-" + strconv.Itoa(i)
		c.pushed[key]++
		c.fixture.pushJob(q, c.pushed[key], later.Key(key))
	}
}

func (c *orderChecker) handleJob(ctx context.Context, n int) error {
	key := later.JobFrom(ctx).Key
	c.mu.Lock()
	defer c.mu.Unlock()
	switch last := c.handled[key]; n {
	case last:
		c.duplicateCount++
	case last + 1:
		c.handled[key] = n
	default:
		c.fixture.Errorf("%s: job %d came after job %d", key, n, last)
	}
	return nil
}

// waitUntilHandled waits until all pushed jobs are handled, and returns the number of duplicate runs.
func (c *orderChecker) waitUntilHandled(q *later.Queue[int]) (duplicates int) {
	c.fixture.Helper()
	c.fixture.waitForStats(q, 0, 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, n := range c.pushed {
		if c.handled[key] != n {
			c.fixture.Errorf("%s: %d of %d jobs were handled", key, c.handled[key], n)
		}
	}
	return c.duplicateCount
}
