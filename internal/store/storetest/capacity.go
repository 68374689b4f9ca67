package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/later-queue/later/internal/store"
)

// targetJobBytes is the [store.Job.Size] of each push from newTargetPushes.
const targetJobBytes = 1000

var capacityTests = []testCase{
	{"LastTenthOfCapacityIsKeptForOtherTargets", func(f *fixture) {
		f.checkTargetShares(store.Limits{Pending: 100, Bytes: noLimits.Bytes})
	}},

	{"LastTenthOfCapacityBytesIsKeptForOtherTargets", func(f *fixture) {
		f.checkTargetShares(store.Limits{Pending: noLimits.Pending, Bytes: 100 * targetJobBytes})
	}},

	{"TargetUsageFollowsPendingJobs", func(f *fixture) {
		f.must(f.store.AppendJobs(f.Context(), "other", noLimits, f.newTargetPushes("é", 50)))
		f.appendJobs(f.newTargetPushes("", 40)...)
		f.appendJobs(f.newTargetPushes("é", 20)...)
		f.appendJobs(f.newTargetPushes("b", 12)...)
		f.assertTargetUsage("é", 20)

		o := f.acquireShard()
		e := o.readInbox()[40:]
		o.parkJobs(parkInIndex(e[0], "x", 1), parkInIndex(e[1], "x", 1), parkInIndex(e[2], "x", 1))
		o.commitBatch(store.CommitBatch{Requeues: []store.Seq{e[0].Seq}})
		f.assertTargetUsage("é", 20)

		c := o.commitBatch(store.CommitBatch{Completions: []store.Completion{
			newCompletion(e[1], store.Done), newCompletion(e[2], store.Dead), newCompletion(e[3], store.Expired),
			newCompletion(e[4], store.Skipped), newCompletion(e[19], store.Done), newCompletion(e[20], store.Done),
		}})
		f.must(o.Shard.Commit(f.Context(), c))
		f.assertTargetUsage("é", 15)
		f.assertTargetUsage("b", 11)

		f.assertResolved(store.Resolution{Replay: true}, 2, e[2].ID, e[3].ID)
		f.assertResolved(store.Resolution{Now: f.now}, 1, e[4].ID)
		f.assertTargetUsage("é", 17)
		o = f.restartOwner(o)
		f.assertTargetUsage("é", 17)

		o.completeJobs(store.Done, slices.DeleteFunc(o.readInbox(), func(e store.Entry) bool { return e.Target == "" })...)
		f.appendJobs(f.newTargetPushes("é", 11)...)
		f.assertTargetUsage("é", 11)
	}},
}

func (f *fixture) newTargetPushes(target string, count int) []store.Push {
	p := f.newPush("", "")
	p.Target = target
	p.Payload = make([]byte, targetJobBytes-p.Size())
	return slices.Repeat([]store.Push{p}, count)
}

// checkTargetShares fills a queue whose limits admit 100 jobs.
func (f *fixture) checkTargetShares(limits store.Limits) {
	for i, step := range []struct {
		target   string
		count    int
		expected error
	}{
		{"down", 91, store.ErrFull},
		{"down", 75, nil},
		{"", 15, nil},
		{"down", 1, store.ErrFull},
		{"healthy", 5, nil},
		{"", 5, nil},
		{"healthy", 1, store.ErrFull},
	} {
		if err := f.store.AppendJobs(f.Context(), queueName, limits, f.newTargetPushes(step.target, step.count)); !errors.Is(err, step.expected) {
			f.Fatalf("step %d, %d pushes for target %q: got %v, expected %v", i, step.count, step.target, err, step.expected)
		}
	}
	f.assertUsage(100, 0)
}

// assertTargetUsage checks the usage of target that the store passes to [store.AdmitPushes]. It makes a
// push that is refused in the last tenth of the capacity, whose error states that usage.
func (f *fixture) assertTargetUsage(target string, jobCount int) {
	f.Helper()
	usage, err := f.store.ReadUsage(f.Context(), queueName)
	f.must(err)
	err = f.store.AppendJobs(f.Context(), queueName, store.Limits{Pending: usage.Pending + 1, Bytes: noLimits.Bytes}, f.newTargetPushes(target, 1))
	if expected := fmt.Sprintf("has %d pending jobs of %d bytes", jobCount, jobCount*targetJobBytes); !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), expected) {
		f.Fatalf("push for target %q: got %v, expected ErrFull with %q", target, err, expected)
	}
}
