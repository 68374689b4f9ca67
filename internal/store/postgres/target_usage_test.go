//go:build unix

package postgres

import (
	"errors"
	"sync"

	"github.com/later-queue/later"
)

func (s fixture) assertPushRefused(q *later.Queue[string], opts ...later.PushOption) {
	s.Helper()
	if _, err := q.Push(s.Context(), "refused", opts...); !errors.Is(err, later.ErrFull) {
		s.Errorf("got %v, expected ErrFull", err)
	}
}

func testTxPushObeysTargetShare(s fixture) {
	q := later.Producer[string](s.openBox(), "q", later.Capacity(100))
	// These jobs stay staged, because their process exits before the commit.
	producer, tx := s.openBox(), s.beginPgx()
	_, err := later.Producer[string](producer, "q").PushMany(s.Context(), make([]string, 90), tx.option, later.Target("down"))
	s.must(err)
	s.must(producer.Close())
	s.must(tx.commit())

	for _, begin := range []func() testTx{s.beginPgx, s.beginSQL} {
		tx := begin()
		s.assertPushRefused(q, tx.option, later.Target("down"))
		s.push(q, "admitted", tx.option, later.Target("healthy"))
		s.must(tx.commit())
	}
	s.waitForStats(q, 92, 0)
}

func testLargeTargetUsageIsCached(s fixture) {
	const capacity = 20 * largeTargetJobs
	st := s.openStore()
	q := later.Producer[string](s.newBoxOn(st), "q", later.Capacity(capacity))
	for target, jobCount := range map[string]int{"down": capacity * 8 / 10, "growing": capacity / 10} {
		_, err := q.PushMany(s.Context(), make([]string, jobCount), later.Target(target))
		s.must(err)
	}
	s.push(q, "the last that is admitted", later.Target("growing"))
	s.assertPushRefused(q, later.Target("growing"))
	s.assertPushRefused(q, later.Target("down"))

	cache := &st.getQueue("q").largeTargets
	usage, _ := cache.getUsage("down")
	if usage.Pending != capacity*8/10 {
		s.Fatalf("got the cached usage %+v, expected %d jobs", usage, capacity*8/10)
	}
	cache.setUsage("down", usage, 1<<62)
	s.execScript("UPDATE @.jobs SET target = '' WHERE target = 'down'") // a new count would admit its pushes
	var pushers sync.WaitGroup
	for range 50 {
		pushers.Go(func() { s.assertPushRefused(q, later.Target("down")) })
	}
	s.push(q, "admitted", later.Target("healthy"))
	pushers.Wait()

	cache.setUsage("down", usage, 0)
	s.push(q, "admitted", later.Target("down"))
}
