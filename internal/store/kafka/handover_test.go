package kafka

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

// A slowJobTest has a slow key in each of two partitions. The first job of such a key runs until finishSlowJobs is called.
type slowJobTest struct {
	*fixture
	checker        *orderChecker
	producer       *later.Queue[int]
	startCount     atomic.Int32 // of the slow keys' jobs
	finished       chan struct{}
	finishSlowJobs func()
}

const slowKeyPrefix = "slow-"

// startSlowJobs returns once first owns both partitions and runs both slow jobs.
func startSlowJobs(t *testing.T) (s *slowJobTest, first *later.Box, q *later.Queue[int]) {
	testutil.RequireFullTier(t) // waits for several attempt reports
	s = &slowJobTest{fixture: newFixture(t, 2), finished: make(chan struct{})}
	s.finishSlowJobs = sync.OnceFunc(func() { close(s.finished) })
	s.checker, s.producer = s.newOrderChecker(), later.Producer[int](s.openBox(), "q")
	first, q = s.startHandler()
	t.Cleanup(s.finishSlowJobs)
	for i, partition := 0, uint32(0); partition < 2; i++ {
		if key := fmt.Sprint(slowKeyPrefix, i); crc32.ChecksumIEEE([]byte(key))%2 == partition {
			s.pushJob(s.producer, 1, later.Key(key))
			s.pushJob(s.producer, 2, later.Key(key))
			s.checker.pushed[key] = 2
			partition++
		}
	}
	s.waitUntil("the slow jobs to start", func() bool { return s.startCount.Load() == 2 })
	return s, first, q
}

func (s *slowJobTest) startHandler() (*later.Box, *later.Queue[int]) {
	box := s.openBox()
	return box, later.Handle(box, "q", func(ctx context.Context, n int) error {
		if strings.HasPrefix(later.JobFrom(ctx).Key, slowKeyPrefix) {
			s.startCount.Add(1)
			select {
			case <-s.finished:
			case <-ctx.Done():
				s.Errorf("a slow job was cancelled: %v", context.Cause(ctx))
				return ctx.Err()
			}
		}
		return s.checker.handleJob(ctx, n)
	}, later.Timeout(time.Hour))
}

// assertOnlySlowKeysWait runs jobs of other keys in both partitions, and then finishes the slow jobs.
func (s *slowJobTest) assertOnlySlowKeysWait() {
	const duration = 12 * time.Second // longer than sessionTimeout, and than several attempt reports
	for start := time.Now(); time.Since(start) < duration; {
		s.checker.pushNextJobs(s.producer, 8)
		s.waitForStats(s.producer, 4, 0)
	}
	if actual := s.startCount.Load(); actual != 2 {
		s.Fatalf("%d jobs of the slow keys have started, expected 2", actual)
	}
	s.finishSlowJobs()
	if duplicates := s.checker.waitUntilHandled(s.producer); duplicates > 0 || s.startCount.Load() != 4 {
		s.Fatalf("%d jobs ran again, and the 4 jobs of the slow keys started %d times", duplicates, s.startCount.Load())
	}
}

func TestJoinDuringSlowJobBlocksOnlyItsKey(t *testing.T) {
	s, first, _ := startSlowJobs(t)
	second, _ := s.startHandler()
	s.waitUntil("the handover of one partition", func() bool { return s.countOwnedPartitions(first) == 1 && s.countOwnedPartitions(second) == 1 })
	s.assertOnlySlowKeysWait()
}

func TestStopDuringSlowJobBlocksOnlyItsKey(t *testing.T) {
	s, _, q := startSlowJobs(t)
	s.assertHandoverOnStop(q.Stop)
}

func TestShutdownDuringSlowJobBlocksOnlyItsKey(t *testing.T) {
	s, first, _ := startSlowJobs(t)
	s.assertHandoverOnStop(first.Shutdown)
}

func (s *slowJobTest) assertHandoverOnStop(stopFirst func(context.Context) error) {
	second, _ := s.startHandler()
	s.waitUntil("the second process to own a partition", func() bool { return s.countOwnedPartitions(second) == 1 })
	stopped := make(chan error, 1)
	go func() { stopped <- stopFirst(s.Context()) }()
	s.waitUntil("the handover of both partitions", func() bool { return s.countOwnedPartitions(second) == 2 })
	s.assertOnlySlowKeysWait()
	s.must(testutil.Receive(s, "the first process to stop", stopped))
}
