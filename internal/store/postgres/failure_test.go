//go:build unix

package postgres

import (
	"context"
	"errors"
	"math"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func testDisconnectDuringCommitReleasesShard(s fixture) {
	proxied, proxy := s.withFaultProxy()
	q, first := handleQueue(proxied.openBox())
	s.push(q, "warm")
	s.assertReceived(first, "warm")
	s.waitForStats(q, 0, 0)

	proxy.disconnectIn.Store(new("commit_batch"))
	s.push(q, "job", later.Key("k"))
	testutil.WaitUntil(s, "the proxy to disconnect", proxy.disconnected.Load)
	q, second := handleQueue(s.openBox())
	s.assertReceived(second, "job")
	s.waitForStats(q, 0, 0)
}

func testDisconnectDuringPushReleasesLock(s fixture) {
	proxied, proxy := s.withFaultProxy()
	q := later.Producer[string](proxied.openBox(), "q")
	s.push(q, "warm")
	proxy.disconnectIn.Store(new("append_jobs"))
	if _, err := q.Push(s.Context(), "cut off"); !errors.Is(err, later.ErrMaybeStored) {
		s.Fatalf("got %v, expected ErrMaybeStored", err)
	}

	q = later.Producer[string](s.openBox(), "q")
	testutil.WaitUntil(s, "another process to push", func() bool {
		_, err := q.Push(s.Context(), "next", later.Once("next"))
		return err == nil
	})
	s.waitForStats(q, 2, 0)
}

func testLostPushResponseIsMaybeStored(s fixture) {
	proxied, proxy := s.withFaultProxy()
	q, received := handleQueue(proxied.openBox(), later.Ordered())
	s.push(q, "warm")
	proxy.dropResponseOf.Store(new("append_jobs"))
	if _, err := q.Push(s.Context(), "job", later.Once("token")); !errors.Is(err, later.ErrMaybeStored) {
		s.Fatalf("got %v, expected ErrMaybeStored", err)
	}
	s.push(q, "job", later.Once("token"))
	s.push(q, "next")
	s.assertReceived(received, "warm", "job", "next")
}

func testPushTimesOutOnUnresponsiveServer(s fixture) {
	proxied, proxy := s.withFaultProxy()
	q, received := handleQueue(proxied.openBox(), later.Ordered())
	s.push(q, "warm")
	s.assertReceived(received, "warm")
	s.waitForStats(q, 0, 0)

	proxy.dropResponses.Store(true)
	_, err := q.Push(s.Context(), "job", later.Once("token"))
	if !errors.Is(err, errUnresponsive) {
		s.Fatalf("got %v, expected %v", err, errUnresponsive)
	}
	proxy.dropResponses.Store(false)
	testutil.WaitUntil(s, "the push to succeed", func() bool {
		_, err := q.Push(s.Context(), "job", later.Once("token"))
		return err == nil
	})
	s.assertReceived(received, "job")
}

func testEvictIgnoresIdleUserTx(s fixture) {
	q, received := handleQueue(s.openBox())
	tx := s.beginPgx()
	s.push(q, "idle", tx.option)
	time.Sleep(3*time.Second + renewalInterval) // longer than evict allows one of Later's own
	s.execScript("SELECT @.evict()")
	s.must(tx.commit())
	s.assertReceived(received, "idle")
}

func testQueuesRejoinUnderHighLatency(s fixture) {
	const queues = 40
	proxied, proxy := s.withFaultProxy()
	st := proxied.openStore()
	for n := range queues {
		_, err := st.JoinQueue(s.Context(), strconv.Itoa(n), store.JoinOptions{OnError: func(error) {}})
		s.must(err)
	}
	proxy.delay.Store(int64(leaseDuration / queues))
	defer proxy.delay.Store(0)
	st.leases.refreshLock <- struct{}{}
	former := st.leases.lease
	former.Revoke()
	<-st.leases.refreshLock

	pool := s.openAppPool()
	testutil.WaitUntil(s, "a new member to handle every queue", func() bool {
		var handled int
		s.must(pool.QueryRow(s.Context(), "SELECT count(*) FROM "+s.schema+".handlers WHERE member <> $1 AND "+
			"member IN (SELECT member FROM "+s.schema+".members WHERE expires > now())", former.memberID).Scan(&handled))
		return handled == queues
	})
}

func testLeaseSurvivesExhaustedPool(s fixture) {
	config, err := pgxpool.ParseConfig(s.url)
	s.must(err)
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 1, pgx.QueryExecModeExec
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	s.must(err)
	s.Cleanup(pool.Close)
	st, err := Config{Pool: pool, Schema: s.schema}.open(s.Context(), loadMigrations())
	s.must(err)
	s.Cleanup(func() { _ = st.Close() })
	assignments, err := st.JoinQueue(s.Context(), "q", store.JoinOptions{OnError: func(error) {}})
	s.must(err)
	first := (<-assignments).Shard
	onlyConn, err := pool.Acquire(s.Context())
	s.must(err)
	defer onlyConn.Release()

	producer, tx := s.openBox(), s.beginPgx()
	s.push(later.Producer[string](producer, "q"), "orphan", tx.option, later.Key(findKeyForShard("k", 0)))
	s.must(producer.Close())
	s.must(tx.commit())
	select {
	case flags := <-first.Notifications():
		if flags&store.JobsAppended == 0 {
			s.Fatalf("got notification %#b, expected JobsAppended", flags)
		}
	case <-first.LeaseLost():
		s.Fatal("the lease was lost to a wait for the app's pool")
	case <-time.After(testutil.WaitTimeout):
		s.Fatal("timed out waiting for the owner's notification")
	}
}

func testSweepKeepsOrderOfLargeTx(s fixture) {
	const jobs = 20_001 // more than one sweep moves
	producer, tx := s.openBox(), s.beginPgx()
	expected := make([]string, jobs)
	for n := range expected {
		expected[n] = strconv.Itoa(n)
	}
	_, err := later.Producer[string](producer, "q").PushMany(s.Context(), expected, tx.option)
	s.must(err)
	s.must(producer.Close())
	s.must(tx.commit())

	q := later.Producer[string](s.openBox(), "q")
	s.push(q, "after", later.Once("token"))
	s.waitForStats(q, jobs+1, 0)
	var payloads []string
	s.must(s.openAppPool().QueryRow(s.Context(), "SELECT array_agg(encode(payload, 'escape') ORDER BY place) FROM "+s.schema+".jobs").Scan(&payloads))
	for n, value := range append(expected, "after") {
		if payloads[n] != strconv.Quote(value) && payloads[n] != value {
			s.Fatalf("sequence number %d has %s, expected %s", n+1, payloads[n], value)
		}
	}
}

func TestPollRejectsDifferentServer(t *testing.T) {
	s, _ := startDedicatedServer(t)
	other := s // which is empty, like a replica that lags
	other.url = testserver.StartPostgres(t).URL
	other.openStore()
	q := later.Producer[string](s.openBox(), "q")
	s.push(q, "job")
	proxied, proxy := s.withFaultProxy()
	st := proxied.openStore()
	assignments, err := st.JoinQueue(s.Context(), "q", store.JoinOptions{OnError: func(error) {}})
	s.must(err)
	sh := (<-assignments).Shard
	request := store.PollRequest{Inbox: store.Budget{Jobs: 10, Bytes: math.MaxInt32}}

	testutil.WaitUntil(s, "the listener to have its connection", st.notifier.isReceiving)
	s.must(st.db.reserved.Ping(s.Context())) // the leases keep this one, to the first server
	proxy.routeTo(s, other.url)
	st.db.pool.Reset()
	_, err = sh.Poll(s.Context(), request)
	s.assertErrorContains(err, "leads to another")

	proxy.routeTo(s, s.url)
	if batch, err := sh.Poll(s.Context(), request); err != nil || len(batch.Inbox) != 1 {
		s.Fatalf("back on its own server it read %d jobs, %v", len(batch.Inbox), err)
	}
}

func TestFailoverWithLostCommitsDeliversNewJobs(t *testing.T) {
	s, primary := startDedicatedServer(t)
	s.push(later.Producer[string](s.openBox(), "q"), "replicated")
	standby := primary.StartStandby()
	both, err := url.Parse(primary.URL)
	s.must(err)
	both.Host += "," + standby.Address
	both.RawQuery += "&target_session_attrs=read-write"
	s.url = both.String()

	q, received := handleQueue(s.openBox(), later.Ordered())
	s.assertReceived(received, "replicated")
	for range 5 { // the standby will reuse their sequence numbers
		s.push(q, "not replicated")
		s.assertReceived(received, "not replicated")
	}
	s.waitForStats(q, 0, 0)

	primary.Crash()
	s.directURL = standby.URL
	s.execScript("SELECT pg_promote()")
	testutil.WaitUntil(s, "a push to the new primary", func() bool {
		_, err := q.Push(s.Context(), "first", later.Once("first"))
		return err == nil
	})
	s.push(q, "second")
	s.assertReceived(received, "replicated", "first", "second")
	s.waitForStats(q, 0, 0)
}

// A primary that is demoted may keep its connections, or take new ones for a while.
func TestReadOnlyConnectionIsReplaced(t *testing.T) {
	s, _ := startDedicatedServer(t)
	st := s.openStore()
	q := later.Producer[string](s.newBoxOn(st), "q")
	s.execScript("ALTER DATABASE postgres SET default_transaction_read_only = on")
	st.db.pool.Reset()
	_, err := q.Push(s.Context(), "refused")
	if s.assertErrorContains(err, "read-only"); errors.Is(err, later.ErrMaybeStored) {
		s.Fatalf("got %v, expected an error other than ErrMaybeStored", err)
	}
	s.execScript("BEGIN READ WRITE; ALTER DATABASE postgres RESET default_transaction_read_only; COMMIT")
	s.push(q, "stored")
}
