package kafka

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

func TestAppendEnforcesMaxMessageBytes(t *testing.T) {
	s := newFixture(t, 1)
	q := later.Producer[[]byte](s.openBox(), "q")
	_, err := q.Push(t.Context(), make([]byte, later.DefaultMaxJobSize))
	s.must(err)

	config := s.newConfig()
	config.MaxMessageBytes = minMessageBytes
	small, err := config.open(t.Context())
	s.must(err)
	defer func() { s.must(small.Close()) }()
	push := newPush("k", "")
	push.Payload = make([]byte, minMessageBytes)
	err = small.AppendJobs(t.Context(), "small", noLimits, []store.Push{newPush("k", ""), push})
	if s.assertErrorContains(err, "max.message.bytes", "room for "); !errors.Is(err, later.ErrTooLarge) || errors.Is(err, later.ErrMaybeStored) {
		t.Fatalf("got %v, expected ErrTooLarge", err)
	}
	maxPayloadBytes, _ := strconv.Atoi(err.Error()[strings.LastIndex(err.Error(), " ")+1:])
	push.Payload = push.Payload[:maxPayloadBytes]
	s.must(small.AppendJobs(t.Context(), "small", noLimits, []store.Push{push}))
	if usage, err := small.ReadUsage(t.Context(), "small"); err != nil || usage.Pending != 1 {
		t.Fatalf("usage is %+v, %v", usage, err)
	}
}

func TestAppendOfSeveralJobsIsAtomic(t *testing.T) {
	s := newFakeFixture(t, 4)
	st := s.openStore()
	var pushes []store.Push
	for i := range 40 {
		pushes = append(pushes, newPush(strconv.Itoa(i), ""))
	}
	fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.logTopic(), Partitions: []int32{2}, Err: kerr.InvalidRecord, Count: -1})
	if err := st.AppendJobs(t.Context(), "q", noLimits, pushes); err == nil || errors.Is(err, store.ErrMaybeStored) {
		t.Fatalf("got %v, expected a definite error", err)
	}
	s.assertUsage(st, 0, 0)
	fault.Remove()
	for _, p := range s.appendJobs(st, pushes...) {
		if r, err := st.FindJob(t.Context(), "q", store.JobRef{ID: p.ID}); err != nil || r.Key != p.Key {
			t.Fatalf("the ID of job %s leads to %+v, %v", p.Key, r, err)
		}
	}
	s.assertUsage(st, len(pushes), 0)
}

func TestAppendIsIdempotentWhenAcknowledgementIsLost(t *testing.T) {
	s := newFakeFixture(t, 1)
	st := s.openStore()
	s.appendJobs(st, newPush("first", ""))
	fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicasAfterAppend, Count: 2})
	id := s.appendJobs(st, newPush("second", ""))[0].ID
	if r, err := st.FindJob(t.Context(), "q", store.JobRef{ID: id}); err != nil || r.Key != "second" || fault.Hits() != 2 {
		t.Fatalf("found %+v, %v, after %d faults", r, err, fault.Hits())
	}
	s.assertUsage(st, 2, 0)
}

func TestAppendTimeoutIsMaybeStoredOnlyIfSent(t *testing.T) {
	testutil.RequireFullTier(t) // waits for callTimeout
	s := newFixture(t, 1)
	var network pausableNetwork
	st := s.openStore(network.dialerOption())
	s.appendJobs(st, newPush("before", ""))
	resume := network.pause(t)

	appendWithTimeout := func(timeout time.Duration, pushes ...store.Push) (maybeStored bool) {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		err := st.AppendJobs(ctx, "q", noLimits, pushes)
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, expected the deadline", err)
		}
		return errors.Is(err, store.ErrMaybeStored)
	}
	if !appendWithTimeout(time.Second, newPush("sent", "")) {
		t.Fatal("a push that was sent did not return ErrMaybeStored")
	}
	if appendWithTimeout(time.Second, newPush("next", "")) || appendWithTimeout(time.Second, newPush("", "token")) || appendWithTimeout(time.Second, newPush("a", ""), newPush("b", "")) ||
		appendWithTimeout(time.Hour, newPush("long timeout", "")) {
		t.Fatal("a push that was not sent returned ErrMaybeStored")
	}

	resume()
	s.waitUntil("the brokers", func() bool {
		return st.AppendJobs(t.Context(), "q", noLimits, []store.Push{newPush("after", "")}) == nil
	})
	var keys []string
	for _, e := range s.acquireShard(st, store.JoinOptions{}).pollInbox() {
		keys = append(keys, e.Key)
	}
	if actual := strings.Join(keys, " "); actual != "before sent after" {
		t.Fatalf("the queue has %q", actual)
	}
}

func TestTokenDeduplicatesAcrossPartitionsAndProcesses(t *testing.T) {
	s := newFixture(t, 4)
	stores := []*kafkaStore{s.openStore(), s.openStore()}
	first := s.appendJobs(stores[0], newPush("", "t"))[0].ID
	s.must(stores[0].catalog.setProfile(t.Context(), "q", store.Profile{})) // jobs without a key are spread from here on
	for i, key := range []string{"", "a", "b", "c", "d", "e", ""} {
		if duplicate := s.appendJobs(stores[i%2], newPush(key, "t"))[0]; duplicate.ID != first || duplicate.Result != store.Duplicate {
			t.Fatalf("with key %q it is %+v", key, duplicate)
		}
	}
	s.assertUsage(stores[1], 1, 0)
}

func TestConcurrentPushesWithDifferentFingerprintsConflict(t *testing.T) {
	s := newFixture(t, 2)
	stores := []*kafkaStore{s.openStore(), s.openStore()}
	const rounds = 30
	for round := range rounds {
		var errs [2]error
		var wg sync.WaitGroup
		for i, st := range stores {
			p := newPush("k", strconv.Itoa(round))
			p.Fingerprint = strconv.Itoa(i)
			wg.Go(func() { errs[i] = st.AppendJobs(t.Context(), "q", noLimits, []store.Push{p}) })
		}
		if wg.Wait(); (errs[0] == nil) == (errs[1] == nil) || !errors.Is(errors.Join(errs[:]...), store.ErrConflict) {
			t.Fatalf("got %v", errs)
		}
	}
	s.assertUsage(stores[0], rounds, 0)
}

func TestAppendStartsMirrorOnlyNearCapacity(t *testing.T) {
	s := newFixture(t, 1)
	first := s.openStore()
	s.appendJobs(first, newPush("a", ""), newPush("b", ""), newPush("c", ""))
	o := s.acquireShard(first, store.JoinOptions{})
	s.must(o.commitNext(newCompletionBatch(store.Done, o.pollInbox()[0])))
	s.must(o.snapshotAndTruncate(t.Context()))
	o.leave()
	s.appendJobs(first, newPush("d", ""))

	producer := s.openStore()
	push := func(capacity int) (mirrored bool, err error) {
		err = producer.AppendJobs(t.Context(), "q", store.Limits{Pending: capacity, Bytes: noLimits.Bytes}, []store.Push{newPush("e", "")})
		mirrors, _ := filepath.Glob(filepath.Join(producer.tempDirectory.path, "*", "later.db"))
		return len(mirrors) > 0, err
	}
	if mirrored, err := push(store.HeadroomJobs + 10); mirrored || err != nil {
		t.Fatalf("far from full: mirrored %t, %v", mirrored, err)
	}
	if mirrored, err := push(store.HeadroomJobs + 4); !mirrored || err != nil {
		t.Fatalf("nearly full: mirrored %t, %v", mirrored, err)
	}
	if _, err := push(5); !errors.Is(err, store.ErrFull) {
		t.Fatalf("got %v, expected ErrFull", err)
	}
}

func TestPushManyOfKeylessJobsIsSharedByThreeProcesses(t *testing.T) {
	s := newFixture(t, DefaultPartitions)
	var boxes [3]*later.Box
	var jobCounts [3]atomic.Int32
	for i := range boxes {
		boxes[i] = s.openBox()
		later.Handle(boxes[i], "q", func(context.Context, int) error {
			jobCounts[i].Add(1)
			return nil
		})
	}
	s.waitUntil("an even assignment", func() bool {
		return slices.Equal(slices.Sorted(slices.Values(convertSlice(boxes[:], s.countOwnedPartitions))), []int{2, 3, 3})
	})
	producer := later.Producer[int](s.openBox(), "q")
	_, err := producer.PushMany(t.Context(), make([]int, 60))
	s.must(err)
	s.waitForStats(producer, 0, 0)
	for i := range jobCounts {
		if actual, expected := jobCounts[i].Load(), int32(60/DefaultPartitions*2); actual < expected {
			t.Errorf("process %d ran %d of 60 jobs, expected at least %d", i, actual, expected)
		}
	}
}

func TestLastTenthOfCapacityCountsTargetAcrossPartitions(t *testing.T) {
	s := newFixture(t, 16) // no partition holds a tenth of the capacity
	first, second := s.openStore(), s.openStore()
	s.must(first.catalog.setProfile(t.Context(), "q", store.Profile{})) // jobs without a key are spread from here on
	appendForTarget := func(st *kafkaStore, target string, count int) error {
		push := newPush("", "")
		push.Target = target
		return st.AppendJobs(t.Context(), "q", store.Limits{Pending: 100, Bytes: noLimits.Bytes}, slices.Repeat([]store.Push{push}, count))
	}
	s.must(appendForTarget(first, "down", 90))
	err := appendForTarget(second, "down", 1)
	if s.assertErrorContains(err, "has 90 pending jobs"); !errors.Is(err, store.ErrFull) {
		t.Fatalf("got %v, expected ErrFull", err)
	}
	s.must(appendForTarget(second, "healthy", 10))
	s.assertUsage(first, 100, 0)
}
