package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
)

var appendTests = []testCase{
	{"AppendPreservesAllJobFields", func(f *fixture) {
		big := bytes.Repeat([]byte{0, 0xff, '\n', 'x'}, 1<<18)
		pushes := f.appendJobs(
			store.Push{Job: store.Job{Key: "ключ'\"", Target: "007", Token: "1e3", Payload: big, Pushed: f.now, Delay: time.Hour, TTL: 2 * time.Hour}},
			store.Push{Job: store.Job{Pushed: f.now}})
		o := f.acquireShard()
		for range 2 {
			entries := o.readInbox()
			if len(entries) != len(pushes) {
				f.Fatalf("got %d jobs, expected %d", len(entries), len(pushes))
			}
			for i, actual := range entries {
				expected := pushes[i].Job
				if actual.ID != expected.ID || actual.Key != expected.Key || actual.Target != expected.Target || actual.Token != expected.Token || actual.Damaged ||
					!bytes.Equal(actual.Payload, expected.Payload) || !actual.Pushed.Equal(expected.Pushed) || actual.Delay != expected.Delay || actual.TTL != expected.TTL {
					f.Fatalf("job %d differs from its push", i)
				}
			}
			o = f.restartOwner(o)
		}
	}},

	{"ConcurrentAppendsPreserveCallerOrder", func(f *fixture) {
		const callers, jobsPerCaller = 16, 25
		o := f.acquireShard()
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				for i := range jobsPerCaller {
					if err := f.store.AppendJobs(f.Context(), queueName, noLimits, []store.Push{f.newPush(fmt.Sprint(caller), fmt.Sprint(i))}); err != nil {
						f.Error(err)
					}
				}
			})
		}
		next, ids := map[string]int{}, map[store.ID]bool{}
		for len(ids) < callers*jobsPerCaller {
			o.waitForNotification(store.JobsAppended)
			for _, e := range o.readInbox() {
				if string(e.Payload) != fmt.Sprint(next[e.Key]) || ids[e.ID] {
					f.Fatalf("caller %s: got job %s with ID %s, expected job %d with a new ID", e.Key, e.Payload, e.ID, next[e.Key])
				}
				next[e.Key]++
				ids[e.ID] = true
			}
		}
		wg.Wait()
		f.assertUsage(callers*jobsPerCaller, 0)
	}},

	{"IDsAreNotReusedAfterTheQueueEmpties", func(f *fixture) {
		o := f.acquireShard()
		first := f.appendJobs(f.newPush("", "a"))[0].ID
		o.completeJobs(store.Done, o.readInbox()...)
		f.restartOwner(o)
		if second := f.appendJobs(f.newPush("", "b"))[0].ID; second == first {
			f.Fatalf("%s was assigned twice", first)
		}
	}},

	{"QueuesAreIsolated", func(f *fixture) {
		other := []store.Push{f.newTokenPush("t", "other")}
		f.must(f.store.AppendJobs(f.Context(), "other", noLimits, other))
		f.assertUsage(0, 0)
		f.appendJobs(f.newTokenPush("t", "mine"))
		f.assertPayloads(f.acquireShard().readInbox(), "mine")
		if r, err := f.store.FindJob(f.Context(), queueName, store.JobRef{ID: other[0].ID}); !errors.Is(err, store.ErrNotFound) {
			f.Fatalf("found another queue's job: %+v, %v", r, err)
		}
	}},

	{"AppendOverLimitsStoresNothing", func(f *fixture) {
		size := int64(f.appendJobs(f.newPush("", "a"))[0].Size())
		for _, limits := range []store.Limits{{Pending: 2, Bytes: noLimits.Bytes}, {Pending: 10, Bytes: 3*size - 1}} {
			err := f.store.AppendJobs(f.Context(), queueName, limits, []store.Push{f.newTokenPush("t", "b"), f.newPush("", "c")})
			if !errors.Is(err, store.ErrFull) {
				f.Fatalf("got %v with %+v, expected ErrFull", err, limits)
			}
		}
		f.must(f.store.AppendJobs(f.Context(), queueName, store.Limits{Pending: 3, Bytes: 3*size + 1}, []store.Push{f.newTokenPush("t", "d"), f.newPush("", "e")}))
		f.assertPayloads(f.acquireShard().readInbox(), "a", "d", "e")
	}},

	{"CanceledAppendStoresNothing", func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		cancel()
		if err := f.store.AppendJobs(ctx, queueName, noLimits, []store.Push{f.newPush("", "a")}); !errors.Is(err, context.Canceled) {
			f.Fatalf("got %v, expected context.Canceled", err)
		}
		f.assertUsage(0, 0)
	}},

	{"ClosedStoreReturnsErrClosed", func(f *fixture) {
		f.must(f.store.Close())
		_, readErr := f.store.ReadUsage(f.Context(), queueName)
		writeErr := f.store.AppendJobs(f.Context(), queueName, noLimits, []store.Push{f.newPush("", "a")})
		if !errors.Is(readErr, store.ErrClosed) || !errors.Is(writeErr, store.ErrClosed) {
			f.Fatalf("got %v and %v, expected ErrClosed", readErr, writeErr)
		}
	}},

	{"AppendDeduplicatesByToken", func(f *fixture) {
		stores := []store.Store{f.store, f.openStore()}
		pushes := make([][]store.Push, 16)
		var wg sync.WaitGroup
		for i := range pushes {
			pushes[i] = []store.Push{f.newTokenPush("t", "a"), f.newTokenPush("t", "b")}
			wg.Go(func() {
				if err := stores[i%2].AppendJobs(f.Context(), queueName, store.Limits{Pending: 1, Bytes: noLimits.Bytes}, pushes[i]); err != nil {
					f.Error(err)
				}
			})
		}
		wg.Wait()
		job := f.assertPayloads(f.acquireShard().readInbox(), "a")[0]
		stored := 0
		for _, pair := range pushes {
			if pair[0].ID != job.ID || pair[1].ID != job.ID || pair[1].Result != store.Duplicate {
				f.Fatalf("got %s and %s, expected the first job's %s", pair[0].ID, pair[1].ID, job.ID)
			}
			if pair[0].Result == store.Stored {
				stored++
			}
		}
		if stored != 1 {
			f.Fatalf("%d pushes have the result Stored, expected 1", stored)
		}
	}},

	{"AppendRejectsFingerprintMismatch", func(f *fixture) {
		first, second := f.newTokenPush("t", "a"), f.newTokenPush("t", "b")
		first.Fingerprint, second.Fingerprint = "\x00\xff", "\x00\xfe"
		f.appendJobs(first)
		f.appendJobs(first)
		if err := f.store.AppendJobs(f.Context(), queueName, noLimits, []store.Push{f.newPush("", "c"), second}); !errors.Is(err, store.ErrConflict) {
			f.Fatalf("got %v, expected ErrConflict", err)
		}
		f.assertUsage(1, 0)
	}},
}
