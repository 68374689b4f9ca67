// Package storetest is the conformance suite for the contract of package store.
package storetest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

// A Backend is the empty storage of one test, such as a directory or a schema.
type Backend struct {
	// Open returns a store on the backend, as another process would open it. A store that is
	// not durable returns the same instance each time.
	Open func() store.Store

	// Durable says that the data outlives [store.Store.Close].
	Durable bool
}

// Run checks the whole contract, calling newBackend for each test. The stores must have
// one shard for each queue. Run closes them.
func Run(t *testing.T, newBackend func(t *testing.T) Backend) {
	t.Helper()
	for _, test := range slices.Concat(appendTests, shardTests, parkTests, completionTests, listTests, controlTests, metadataTests, expiryTests, stateTests, capacityTests) {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{T: t, backend: newBackend(t), now: time.Now().Round(time.Microsecond)}
			f.store = f.openStore()
			test.run(f)
		})
	}
}

type testCase struct {
	name string
	run  func(*fixture)
}

const queueName = "q"

var (
	noLimits    = store.Limits{Pending: math.MaxInt, Bytes: math.MaxInt64}
	profile     = store.Profile{Format: "bytes", Workers: 3}
	largeBudget = store.Budget{Jobs: 10_000, Bytes: 1 << 30}
)

// A fixture is a test with a store. Tests identify jobs by their payloads.
type fixture struct {
	*testing.T
	backend Backend
	store   store.Store
	now     time.Time
}

func (f *fixture) openStore() store.Store {
	s := f.backend.Open()
	f.Cleanup(func() { _ = s.Close() })
	return s
}

// restartOwner releases o and acquires the shard again, after reopening the store if it is durable.
func (f *fixture) restartOwner(o *owner) *owner {
	f.Helper()
	o.release()
	if f.backend.Durable {
		f.must(f.store.Close())
		f.store = f.openStore()
	}
	return f.acquireShard()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) newPush(key, payload string) store.Push {
	return store.Push{Job: store.Job{Key: key, Payload: []byte(payload), Pushed: f.now}}
}

func (f *fixture) newTokenPush(token, payload string) store.Push {
	p := f.newPush("", payload)
	p.Token = token
	return p
}

func (f *fixture) appendJobs(pushes ...store.Push) []store.Push {
	f.Helper()
	f.must(f.store.AppendJobs(f.Context(), queueName, noLimits, pushes))
	return pushes
}

// pushPayloads appends a job for each payload.
func (f *fixture) pushPayloads(key string, payloads ...string) {
	f.Helper()
	var pushes []store.Push
	for _, payload := range payloads {
		pushes = append(pushes, f.newPush(key, payload))
	}
	f.appendJobs(pushes...)
}

func (f *fixture) findJob(ref store.JobRef) store.Record {
	f.Helper()
	r, err := f.store.FindJob(f.Context(), queueName, ref)
	f.must(err)
	return r
}

func (f *fixture) assertUsage(pending, dead int) store.Usage {
	f.Helper()
	u, err := f.store.ReadUsage(f.Context(), queueName)
	f.must(err)
	if u.Pending != pending || u.Dead != dead || (u.Bytes == 0) != (pending+dead == 0) {
		f.Fatalf("usage is %+v, expected %d pending and %d dead", u, pending, dead)
	}
	return u
}

func (f *fixture) assertPayloads(actual []store.Entry, payloads ...string) []store.Entry {
	f.Helper()
	var texts []string
	for _, e := range actual {
		texts = append(texts, string(e.Payload))
	}
	if !slices.Equal(texts, payloads) {
		f.Fatalf("got jobs %q, expected %q", texts, payloads)
	}
	return actual
}

// An owner holds the queue's shard.
type owner struct {
	store.ShardAssignment
	*fixture
	notified       store.Notification // received, and not yet waited for
	commitSequence int64
	release        func()
}

// joinQueue returns the assignments of s, and a function that ends the membership.
func (f *fixture) joinQueue(s store.Store) (assignments <-chan store.ShardAssignment, leave func()) {
	f.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	assignments, err := s.JoinQueue(ctx, queueName, store.JoinOptions{Profile: profile, OnError: func(err error) { f.Error(err) }})
	leave = func() {
		cancel()
		for assignment := range assignments {
			assignment.Shard.Release()
		}
	}
	f.must(err)
	f.Cleanup(leave)
	return assignments, leave
}

func (f *fixture) acquireShard() *owner {
	f.Helper()
	assignments, leave := f.joinQueue(f.store)
	if len(assignments) != 1 {
		f.Fatalf("JoinQueue returned with %d assignments, expected 1", len(assignments))
	}
	return f.newOwner(<-assignments, leave)
}

func (f *fixture) newOwner(assignment store.ShardAssignment, leave func()) *owner {
	o := &owner{ShardAssignment: assignment, fixture: f}
	released := false
	o.release = func() {
		if !released {
			released = true
			leave()
			assignment.Shard.Release()
		}
	}
	f.Cleanup(o.release)
	return o
}

func (o *owner) pollShard(request store.PollRequest) store.PollResult {
	o.Helper()
	result, err := o.Shard.Poll(o.Context(), request)
	o.must(err)
	if len(result.Pages) != len(request.Scans) {
		o.Fatalf("got %d pages for %d scans", len(result.Pages), len(request.Scans))
	}
	return result
}

// readInbox polls until the inbox is empty.
func (o *owner) readInbox() (entries []store.Entry) {
	o.Helper()
	for more := true; more; {
		result := o.pollShard(store.PollRequest{Inbox: largeBudget})
		entries, more = append(entries, result.Inbox...), result.InboxHasMore
	}
	return entries
}

func (o *owner) scanIndex(scan store.IndexScan) store.Page {
	o.Helper()
	return o.pollShard(store.PollRequest{Scans: []store.IndexScan{scan}, ScanBytes: largeBudget.Bytes}).Pages[0]
}

// readIndex returns all jobs of the named index.
func (o *owner) readIndex(name string) []store.Entry {
	o.Helper()
	return o.scanIndex(store.IndexScan{Index: name, Until: store.Never - 1, MaxJobs: largeBudget.Jobs}).Entries
}

func (o *owner) commitBatch(c store.CommitBatch) store.CommitBatch {
	o.Helper()
	o.commitSequence++
	c.CommitSequence, c.Now = o.commitSequence, o.now
	o.must(o.Shard.Commit(o.Context(), c))
	return c
}

func (o *owner) completeJobs(state store.State, entries ...store.Entry) {
	o.Helper()
	var c store.CommitBatch
	for _, e := range entries {
		c.Completions = append(c.Completions, newCompletion(e, state))
	}
	o.commitBatch(c)
}

func (o *owner) parkJobs(parks ...store.Park) {
	o.Helper()
	o.commitBatch(store.CommitBatch{Parks: parks})
}

func newCompletion(e store.Entry, state store.State) store.Completion {
	return store.Completion{History: e.History, Seq: e.Seq, State: state, Key: e.Key, Size: e.Size(), InKeyQueue: e.InKeyQueue}
}

// parkInIndex returns a Park for index, and for no key queue.
func parkInIndex(e store.Entry, index string, due store.Instant) store.Park {
	return store.Park{History: e.History, Seq: e.Seq, Key: e.Key, Index: index, Due: due}
}

// parkInKeyQueue returns a Park for the job's key queue, and for index unless that is empty.
func parkInKeyQueue(e store.Entry, index string) store.Park {
	p := parkInIndex(e, index, 0)
	p.InKeyQueue = true
	return p
}

// waitForNotification consumes flag, and keeps the other flags for later calls.
func (o *owner) waitForNotification(flag store.Notification) {
	o.Helper()
	for o.notified&flag == 0 {
		o.notified |= testutil.Receive(o, fmt.Sprintf("notification %#b", flag), o.Shard.Notifications())
	}
	o.notified &^= flag
}
