package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// countOwnedPartitions returns how many partitions of the queue box owns.
func (s *fixture) countOwnedPartitions(box *later.Box) (n int) {
	q, err := bridge.GetStore(box).(*kafkaStore).openOrCreateQueue(s.Context(), "q")
	s.must(err)
	for _, p := range q.partitions {
		if p.claimed.Load() && p.mirror.hasLocalOwner() {
			n++
		}
	}
	return n
}

func (m *mirror) hasLocalOwner() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.onFenced != nil
}

func TestRebalanceUnderLoadRepeatsNoJob(t *testing.T) {
	s := newFixture(t, 4)
	checker := s.newOrderChecker()
	handleSlowly := func(ctx context.Context, n int) error {
		time.Sleep(5 * time.Millisecond) // so that jobs are in flight during a rebalance
		return checker.handleJob(ctx, n)
	}
	producer := later.Producer[int](s.openBox(), "q")
	waitForEvenAssignment := func(boxes ...*later.Box) {
		s.waitUntil("an even assignment", func() bool {
			checker.pushNextJobs(producer, 24)
			return !slices.ContainsFunc(boxes, func(b *later.Box) bool { return s.countOwnedPartitions(b) != 4/len(boxes) })
		})
	}
	old := s.openBox()
	later.Handle(old, "q", handleSlowly)
	for range testutil.SelectByTier(1, 3) {
		waitForEvenAssignment(old)
		replacement := s.openBox()
		later.Handle(replacement, "q", handleSlowly)
		waitForEvenAssignment(old, replacement)
		s.must(old.Close())
		old = replacement
	}
	if duplicates := checker.waitUntilHandled(producer); duplicates > 0 || strings.Contains(s.log.String(), "level=ERROR") || strings.Contains(s.log.String(), "level=WARN") {
		t.Fatalf("%d jobs ran again, and the log has:\n%s", duplicates, s.log)
	}
}

func TestLeaseOfIsolatedOwnerExpiresBeforeTakeover(t *testing.T) {
	testutil.RequireFullTier(t) // waits for sessionTimeout
	s := newFixture(t, 1)
	var network pausableNetwork
	var running, started atomic.Int32
	checker := s.newOrderChecker()
	handle := func(ctx context.Context, n int) error {
		if running.Add(1) > 1 {
			t.Error("two processes ran the key at once")
		}
		defer running.Add(-1)
		if started.Add(1) == 1 {
			<-ctx.Done()
			return ctx.Err()
		}
		return checker.handleJob(ctx, n)
	}
	isolated := later.Handle(s.openBox(network.dialerOption()), "q", handle, later.Timeout(time.Hour))
	checker.pushNextJobs(isolated, 1)
	checker.pushNextJobs(isolated, 1)
	s.waitUntil("the first job", func() bool { return started.Load() == 1 })
	resume := network.pause(t)

	other := s.openBox()
	checker.waitUntilHandled(later.Handle(other, "q", handle))
	resume()
	s.must(other.Close())
	checker.pushNextJobs(later.Producer[int](s.openBox(), "q"), 1)
	if duplicates := checker.waitUntilHandled(isolated); duplicates > 0 {
		t.Fatalf("%d jobs ran again", duplicates)
	}
}

func TestClaimDetectsCrashAcrossCommandsOnlyOwner(t *testing.T) {
	s := newFixture(t, 1)
	first := s.acquireShard(s.openStore(), store.JoinOptions{})
	first.leave()
	second := s.acquireShard(s.openStore(), store.JoinOptions{})
	second.subscription.leaveGroup() // simulates a session timeout
	testutil.Receive(t, "the loss of the lease", second.LeaseLost())
	s.acquireShard(s.openStore(), store.JoinOptions{CommandsOnly: true}).leave()
	if third := s.acquireShard(s.openStore(), store.JoinOptions{}); first.previousOwnerCrashed || second.previousOwnerCrashed || !third.previousOwnerCrashed {
		t.Fatalf("PreviousOwnerCrashed was %t, %t and %t", first.previousOwnerCrashed, second.previousOwnerCrashed, third.previousOwnerCrashed)
	}
}

func TestHandlerResumesAfterBrokerRestart(t *testing.T) {
	testutil.RequireFullTier(t) // waits for leaseDuration
	dir := kfake.DataDir(t.TempDir())
	s := newFakeFixture(t, 2, dir, kfake.NumBrokers(1))
	checker := s.newOrderChecker()
	box := s.openBox()
	q := later.Handle(box, "q", checker.handleJob)
	s.waitUntil("the handler", func() bool { return s.countOwnedPartitions(box) == 2 })
	checker.pushNextJobs(q, 10)
	s.Fake.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := q.Push(ctx, -1, later.Once("outage")); err == nil || errors.Is(err, later.ErrMaybeStored) {
		t.Fatalf("got %v, expected a definite error", err)
	}
	s.waitForLog("lost the lease")

	port, _ := strconv.Atoi(s.Brokers[strings.LastIndex(s.Brokers, ":")+1:])
	testserver.StartFakeKafka(t, dir, kfake.Ports(port))
	checker.waitUntilHandled(q)
	checker.pushNextJobs(q, 10)
	checker.waitUntilHandled(q)
}

func TestHandlerSurvivesLeaderAndCoordinatorChanges(t *testing.T) {
	s := newFakeFixture(t, 4)
	checker := s.newOrderChecker()
	q := later.Handle(s.openBox(), "q", checker.handleJob)
	for range 8 {
		checker.pushNextJobs(q, 16)
		s.Fake.ShufflePartitionLeaders()
		s.Fake.RehashCoordinators()
	}
	checker.waitUntilHandled(q)
}

func TestRateLimitedQueueHasOneOwner(t *testing.T) {
	s := newFixture(t, 4)
	checker := s.newOrderChecker()
	boxes := []*later.Box{s.openBox(), s.openBox()}
	later.Handle(boxes[0], "q", checker.handleJob, later.RateLimit(1000, time.Second))
	s.waitUntil("the first to have all", func() bool { return s.countOwnedPartitions(boxes[0]) == 4 })
	q := later.Handle(boxes[1], "q", checker.handleJob, later.RateLimit(1000, time.Second))
	s.waitForLog("waits for its turn")
	checker.pushNextJobs(q, 16)
	if checker.waitUntilHandled(q); s.countOwnedPartitions(boxes[0]) != 4 {
		t.Fatalf("the first has %d partitions", s.countOwnedPartitions(boxes[0]))
	}
	s.must(boxes[0].Close())
	checker.pushNextJobs(q, 16)
	checker.waitUntilHandled(q)
}

func TestSelectPartitionSpreadsKeylessJobsUnlessOrdered(t *testing.T) {
	s := newFixture(t, 4)
	box := s.openBox()
	countPartitionsUsed := func(q *later.Queue[int]) int {
		partitions := map[store.Origin]bool{}
		for range 8 {
			id, _ := store.ParseID(string(s.pushJob(q, 0)))
			partitions[id.Origin&partitionMask] = true
		}
		return len(partitions)
	}
	noopHandler := func(context.Context, int) error { return nil }
	ordered, unordered := later.Handle(box, "ordered", noopHandler, later.Ordered()), later.Handle(box, "q", noopHandler)
	s.waitUntil("the handler", func() bool { return s.countOwnedPartitions(box) == 4 })
	if a, b, c := countPartitionsUsed(later.Producer[int](box, "unhandled")), countPartitionsUsed(ordered), countPartitionsUsed(unordered); a != 1 || b != 1 || c != 4 {
		t.Fatalf("the jobs went to %d, %d and %d partitions, expected 1, 1 and 4", a, b, c)
	}
}

func TestBlockedKeyBlocksNeitherOtherKeysNorGroupOffset(t *testing.T) {
	s := newFixture(t, 1)
	behind := testutil.SelectByTier(2000, 100_000)
	if raceDetector { // SQLite is about 30 times slower under the race detector
		behind = min(behind, 5000)
	}
	checker, box := s.newOrderChecker(), s.openBox()
	q := later.Handle(box, "q", func(ctx context.Context, n int) error {
		if later.JobFrom(ctx).Key != "blocked" {
			return checker.handleJob(ctx, n)
		}
		if n != 1 {
			t.Errorf("job %d overtook the one that fails", n)
		}
		return errors.New("no")
	}, later.RetryEvery(time.Hour))
	s.pushJob(q, 1, later.Key("blocked"))
	for range behind / 1000 {
		_, err := q.PushMany(t.Context(), slices.Repeat([]int{2}, 1000), later.Key("blocked"))
		s.must(err)
	}
	for range 10 {
		checker.pushNextJobs(q, 10)
	}
	s.waitForStats(q, behind+1, 0)

	admin := s.newAdminClient()
	s.waitUntil("the group to have no lag", func() bool {
		lags, err := admin.Lag(t.Context(), s.group())
		at := lags[s.group()].Lag[s.logTopic()][0]
		return err == nil && at.Commit.At > int64(behind) && at.Lag == 0
	})
	s.must(box.Close())
	s.assertUsage(s.openStore(), behind+1, 0)
}

func TestAdminCommandsWorkWithAndWithoutHandler(t *testing.T) {
	s := newFixture(t, 4)
	var recovered atomic.Bool
	handle := func(context.Context, int) error {
		if recovered.Load() {
			return nil
		}
		return errors.New("rejected by the receiver")
	}
	ctx, box := t.Context(), s.openBox()
	operator := admin.New(s.openBox())
	producer := later.Producer[int](box, "q")
	var ids []string
	for i := range 12 {
		ids = append(ids, string(s.pushJob(producer, i, later.Key(fmt.Sprint("key-", 11-i)), later.Target(strconv.Itoa(i)))))
	}

	var listed []string
	for filter := (admin.Filter{Limit: 5}); len(listed) == 0 || filter.After != ""; {
		page, err := operator.Jobs(ctx, "q", filter)
		s.must(err)
		for _, job := range page.Jobs {
			listed = append(listed, job.ID)
		}
		filter.After = page.Next
	}
	if listed[0] != ids[0] || !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(ids))) {
		t.Fatalf("listed %q, expected %q, with the oldest first", listed, ids)
	}
	skip := func(id string) {
		_, err := operator.Skip(ctx, id)
		s.must(err)
	}
	skip(ids[0])
	s.waitForStats(producer, 11, 1)

	later.Handle(box, "q", handle, later.RetryEvery(time.Hour))
	s.waitUntil("the reason", func() bool {
		why, err := operator.Why(ctx, "q", "key-3")
		text, _ := json.Marshal(why.Causes)
		return err == nil && why.Queue.Handled && strings.Contains(string(text), "rejected by the receiver")
	})
	for _, id := range ids[1:] {
		skip(id)
	}
	s.waitForStats(producer, 0, 12)

	recovered.Store(true)
	_, err := operator.Pause(ctx, "q")
	s.must(err)
	s.waitForLog("queue is paused")
	if replayed, err := operator.Replay(ctx, "q", ids); err != nil || replayed.Jobs != len(ids) {
		t.Fatalf("replayed %+v, %v", replayed, err)
	}
	s.waitForStats(producer, 12, 0)
	_, err = operator.Resume(ctx, "q")
	s.must(err)
	s.waitForStats(producer, 0, 0)
}
