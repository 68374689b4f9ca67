//go:build unix

package postgres

import (
	"fmt"
	"math"
	"strconv"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

// pushAndReceiveJobs pushes five jobs from another store, each after the previous one was received.
func (s fixture) pushAndReceiveJobs(received <-chan string) {
	s.Helper()
	q := later.Producer[string](s.openBox(), "q")
	for n := range 5 {
		s.push(q, strconv.Itoa(n), later.Key("k"))
		s.assertReceived(received, strconv.Itoa(n))
	}
}

func testNotifierRequiresDirectConnection(s fixture) {
	st := s.openStore()
	if s.url != s.directURL {
		_, received := handleQueue(s.newBoxOn(st))
		if s.pushAndReceiveJobs(received); st.notifier.isReceiving() {
			s.Fatal("isReceiving is true behind a pooler")
		}
		return
	}

	q := later.Producer[string](s.openBox(), "q")
	assignments, err := st.JoinQueue(s.Context(), "q", store.JoinOptions{OnError: func(error) {}})
	s.must(err)
	first := (<-assignments).Shard
	testutil.WaitUntil(s, "the echo of a notification", st.notifier.isReceiving)
	st.leases.refreshLock <- struct{}{} // so that no refresh can find the job
	defer func() { <-st.leases.refreshLock }()
	s.push(q, "job", later.Key(findKeyForShard("k", 0)))
	if flags := testutil.Receive(s, "the owner's notification", first.Notifications()); flags&store.JobsAppended == 0 {
		s.Fatalf("got notification %#b, expected JobsAppended", flags)
	}
}

func testPollingReplacesDroppedNotifications(s fixture) {
	proxied, proxy := s.withFaultProxy()
	st := proxied.openStore()
	_, received := handleQueue(s.newBoxOn(st))
	direct := s.url == s.directURL
	testutil.WaitUntil(s, "the echo of a notification", func() bool { return st.notifier.isReceiving() == direct })

	proxy.dropNotifications.Store(true)
	s.pushAndReceiveJobs(received)
	testutil.WaitUntil(s, "the notifier to detect the loss", func() bool { return !st.notifier.isReceiving() })
	proxy.dropNotifications.Store(false)
	testutil.WaitUntil(s, "the notifier to reconnect", func() bool { return st.notifier.isReceiving() == direct })
}

func testFalseNotificationSkipsNoJob(s fixture) {
	st := s.openStore()
	q, received := handleQueue(s.newBoxOn(st))
	s.push(q, "warm", later.Key("k"))
	s.assertReceived(received, "warm")
	st.notifier.dispatchPayload(fmt.Sprintf(payloadFormat, math.MaxInt32, allShards, false, "q"))
	s.pushAndReceiveJobs(received)
}
