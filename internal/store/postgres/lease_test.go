//go:build unix

package postgres

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

func (s fixture) waitForShardCounts(stores []*pgStore, expected ...int) {
	s.Helper()
	testutil.WaitUntil(s, "the shards to be rebalanced", func() bool {
		var shardCounts []int
		for _, st := range stores {
			shardCounts = append(shardCounts, len(st.getQueue("q").ownedShards()))
		}
		return slices.Equal(shardCounts, expected)
	})
}

func testRebalanceDeliversNoDuplicates(s fixture) {
	const keys = 32
	var mu sync.Mutex
	next, ranOn := map[string]int{}, map[int]bool{}
	var stores []*pgStore
	var boxes []*later.Box
	start := func() {
		process := len(stores)
		stores = append(stores, s.openStore())
		boxes = append(boxes, s.newBoxOn(stores[process]))
		later.Handle(boxes[process], "q", func(ctx context.Context, value string) error {
			mu.Lock()
			defer mu.Unlock()
			key := later.JobFrom(ctx).Key
			if value != strconv.Itoa(next[key]) {
				s.Errorf("key %s: got job %s, expected %d", key, value, next[key])
			}
			next[key]++
			ranOn[process] = true
			return nil
		})
	}

	q := later.Producer[string](s.openBox(), "q")
	round := 0
	load := func() {
		var items []later.Item[string]
		for range 10 {
			for key := range keys {
				items = append(items, later.Item[string]{Value: strconv.Itoa(round), Options: []later.PushOption{later.Key(strconv.Itoa(key))}})
			}
			round++
		}
		_, err := q.PushEach(s.Context(), items)
		s.must(err)
	}

	start()
	s.waitForShardCounts(stores, 8)
	load()
	start()
	s.waitForShardCounts(stores, 4, 4)
	load()
	start()
	s.waitForShardCounts(stores, 3, 3, 2)
	load()
	s.waitForStats(q, 0, 0)
	load()
	s.must(boxes[0].Shutdown(s.Context()))
	s.waitForShardCounts(stores, 0, 4, 4)
	s.waitForStats(q, 0, 0)

	mu.Lock()
	defer mu.Unlock()
	if len(ranOn) != 3 || len(next) != keys || next["0"] != round {
		s.Fatalf("ran on %v, and got to %v", ranOn, next)
	}
}

func testRateLimitAppliesAcrossFleet(s fixture) {
	stores := []*pgStore{s.openStore(), s.openStore()}
	limit := later.RateLimit(1, time.Hour)
	leader := s.newBoxOn(stores[0])
	_, first := handleQueue(leader, limit)
	s.waitForShardCounts(stores, 8, 0)
	q, second := handleQueue(s.newBoxOn(stores[1]), limit)
	testutil.WaitUntil(s, "the second process to join", func() bool { return stores[1].leases.findSubscribedQueue("q") != nil })

	for key := range 40 {
		s.push(q, "limited", later.Key(strconv.Itoa(key)))
	}
	s.push(q, "other", later.Target("other"))
	s.waitForStats(q, 39, 0)
	s.waitForShardCounts(stores, 8, 0)
	if len(first) != 2 || len(second) != 0 {
		s.Fatalf("the processes ran %d and %d jobs, expected one for each target in all", len(first), len(second))
	}

	s.must(leader.Close())
	s.waitForShardCounts(stores, 0, 8)
	s.push(q, "third", later.Target("third"))
	s.assertReceived(second, "third") // the takeover does not reset the limit of the first target
	s.waitForStats(q, 39, 0)
}

func testOrderedQueueKeepsOrderAcrossFleet(s fixture) {
	received := make(chan string, 1000)
	stores := []*pgStore{s.openStore(), s.openStore()}
	for _, st := range stores {
		later.Handle(s.newBoxOn(st), "q", func(_ context.Context, value string) error {
			received <- value
			return nil
		}, later.Ordered())
	}
	testutil.WaitUntil(s, "the shards to be rebalanced", func() bool { return len(stores[0].getQueue("q").ownedShards()) == 4 })

	q := later.Producer[string](s.openBox(), "q") // has no Ordered option
	for n := range 50 {
		s.push(q, strconv.Itoa(n))
	}
	for n := range 50 {
		s.assertReceived(received, strconv.Itoa(n))
	}
}

// claimFirstShard joins the queue, and returns shard 0 and a batch that completes its first job.
func (s fixture) claimFirstShard(st *pgStore) (*shard, store.CommitBatch) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	assignments, err := st.JoinQueue(ctx, "q", store.JoinOptions{OnError: func(error) {}})
	s.must(err)
	sh := (<-assignments).Shard.(*shard)
	batch, err := sh.Poll(s.Context(), store.PollRequest{Inbox: store.Budget{Jobs: 1, Bytes: math.MaxInt32}})
	s.must(err)
	e := batch.Inbox[0]
	return sh, store.CommitBatch{CommitSequence: 1, Now: time.Now(), Completions: []store.Completion{{Seq: e.Seq, State: store.Done, Size: e.Size()}}}
}

func testFencingRejectsFormerOwnerCommit(s fixture) {
	q := later.Producer[string](s.openBox(), "q")
	id := s.push(q, "job")
	frozen := s.openStore()
	formerOwner, batch := s.claimFirstShard(frozen)
	frozen.leases.refreshLock <- struct{}{} // blocks its refreshes
	defer func() { <-frozen.leases.refreshLock }()

	s.execScript("UPDATE @.members SET expires = now() - interval '1 s'")
	_, received := handleQueue(s.openBox())
	s.assertReceived(received, "job")
	s.waitForStats(q, 0, 0)

	batch.CommitSequence, batch.Parks, batch.Completions = 2, []store.Park{{Seq: batch.Completions[0].Seq, Index: store.DueIndex}}, nil
	if err := formerOwner.Commit(s.Context(), batch); !errors.Is(err, store.ErrLost) {
		s.Fatalf("got %v, expected ErrLost", err)
	}
	<-formerOwner.LeaseLost()
	if receipt, err := q.Find(s.Context(), id); err != nil || receipt.State != later.Done {
		s.Fatalf("the job is now %+v, %v", receipt, err)
	}
	s.waitForStats(q, 0, 0)
}

func testRetriedCommitIsAppliedOnce(s fixture) {
	q := later.Producer[string](s.openBox(), "q")
	s.push(q, "first")
	s.push(q, "second")
	sh, batch := s.claimFirstShard(s.openStore())
	s.must(sh.Commit(s.Context(), batch))
	sh.commitSequence = 0
	s.must(sh.Commit(s.Context(), batch))
	s.waitForStats(q, 1, 0)
}

func testJobLifecycleAcrossShards(s fixture) {
	const keys, jobsEach = 6, 120
	var mu sync.Mutex
	attempts, done := map[later.ID]int{}, map[string][]string{}
	q := later.Handle(s.openBox(), "q", func(ctx context.Context, value string) error {
		mu.Lock()
		defer mu.Unlock()
		job := later.JobFrom(ctx)
		attempts[job.ID]++
		switch first := attempts[job.ID] == 1; {
		case first && value == "dead":
			return later.Permanent(errors.New("refused \x00\xff"))
		case first && value == "0":
			return errors.New("failed")
		case first && value == "50":
			return later.Unavailable(errors.New("down"))
		}
		done[job.Key] = append(done[job.Key], value)
		return nil
	}, later.RetryEvery(10*time.Millisecond))

	var expected []string
	for n := range jobsEach {
		expected = append(expected, strconv.Itoa(n))
	}
	for key := range keys {
		items := []later.Item[string]{{Value: "delayed", Options: []later.PushOption{later.Key(strconv.Itoa(key)), later.After(time.Millisecond)}}}
		for _, value := range append([]string{"dead"}, expected...) {
			items = append(items, later.Item[string]{Value: value, Options: items[0].Options[:1]})
		}
		_, err := q.PushEach(s.Context(), items)
		s.must(err)
	}
	s.waitForStats(q, 0, keys)
	_, err := q.ReplayAll(s.Context())
	s.must(err)
	s.waitForStats(q, 0, 0)

	mu.Lock()
	defer mu.Unlock()
	for key := range keys {
		if actual := done[strconv.Itoa(key)]; !slices.Equal(actual, slices.Concat(expected, []string{"delayed", "dead"})) {
			s.Errorf("key %d: got %q", key, actual)
		}
	}
}

// This checks the index rows read per scan instead of the elapsed time, which depends on the machine.
func testOldSnapshotDoesNotIncreaseRowsRead(s fixture) {
	snapshot, err := s.openAppPool().BeginTx(s.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	s.must(err)
	defer func() { _ = snapshot.Rollback(context.Background()) }()
	_, err = snapshot.Exec(s.Context(), "SELECT pg_current_xact_id()")
	s.must(err)

	const jobs = 300
	box := s.openBox()
	q, received := handleQueue(box)
	pool := s.openAppPool()
	for n := range jobs / 2 {
		s.must(pgx.BeginFunc(s.Context(), pool, func(tx pgx.Tx) error {
			_, err := q.Push(s.Context(), "staged", inTransaction(tx), later.Key("k"))
			return err
		}))
		s.push(q, strconv.Itoa(n), later.Key("k"))
		s.assertReceived(received, "staged", strconv.Itoa(n))
	}
	s.must(box.Close())

	for _, table := range []string{"queues", "shards", "jobs", "staged"} {
		var scans, rows int64
		testutil.WaitUntil(s, "statistics", func() bool {
			s.must(pool.QueryRow(s.Context(), `SELECT sum(idx_scan), sum(idx_tup_read) FROM pg_stat_user_indexes
				WHERE schemaname = $1 AND relname = $2`, s.schema, table).Scan(&scans, &rows))
			return scans >= jobs/2
		})
		if rows > 5*scans {
			s.Errorf("%d scans of %s read %d rows", scans, table, rows)
		}
	}
}
