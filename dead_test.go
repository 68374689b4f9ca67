package later_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
)

func listDeadJobs[T any](t *testing.T, q *later.Queue[T]) (jobs []later.DeadJob[T]) {
	t.Helper()
	for job, err := range q.Dead(t.Context()) {
		assertEqual(t, "Dead", err, nil)
		jobs = append(jobs, job)
	}
	return jobs
}

func TestPermanentAndMaxAttemptsMakeJobDeadAndUnblockKey(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var attempts recorder[string]
		q := later.Handle(open(t), "q", func(ctx context.Context, s string) error {
			attempts.add(s)
			switch s {
			case "refused":
				return fmt.Errorf("sending: %w", later.Permanent(errFailed))
			case "failing":
				return fmt.Errorf("try %d", later.JobFrom(ctx).Attempt)
			}
			return later.Permanent(nil)
		}, later.MaxAttempts(2))
		ids := mustPushMany(t, q, []string{"refused", "failing", "ok"}, later.Key("k"))
		advanceTime(time.Second)

		assertSlice(t, attempts.snapshot(), "refused", "failing", "failing", "ok")
		var got []string
		for i, job := range listDeadJobs(t, q) {
			assertEqual(t, "ID", job.ID, ids[i])
			got = append(got, fmt.Sprintf("%s %s %s %d: %s", job.State, job.Key, job.Value, job.Attempts, job.Failures[len(job.Failures)-1].Error))
		}
		assertSlice(t, got, "dead k refused 1: sending: it failed", "dead k failing 2: try 2")
	})
}

func TestDeadJobsAreReplayedInOrderOrPurged(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		var fixed atomic.Bool
		var handled recorder[int]
		q := later.Handle(open(t, later.NoSync()), "q", func(ctx context.Context, n int) error {
			if !fixed.Load() || later.JobFrom(ctx).Attempt != 1 {
				return later.Permanent(errFailed)
			}
			return handled.handle(ctx, n)
		}, later.Ordered())
		ids := mustPushMany(t, q, makeSequence(600))
		synctest.Wait()
		assertEqual(t, "listed", len(listDeadJobs(t, q)), 600)

		count := func(n int, err error) int {
			assertEqual(t, "error", err, nil)
			synctest.Wait()
			return n
		}
		assertEqual(t, "replayed to fail again", count(q.ReplayAll(t.Context())), 600)
		assertEqual(t, "replayed of none", count(q.Replay(t.Context())), 0)
		assertEqual(t, "purged", count(q.Purge(t.Context(), ids[599])), 1)
		fixed.Store(true)
		assertEqual(t, "replayed", count(q.ReplayAll(t.Context())), 599)
		assertSlice(t, handled.snapshot(), makeSequence(599)...)
		assertEqual(t, "replayed although done", count(q.Replay(t.Context(), ids...)), 0)
		assertEqual(t, "a replayed job", mustFind(t, q, ids[0]).State, later.Done)
		assertEqual(t, "the purged job", mustFind(t, q, ids[599]).State, later.Dead)

		fixed.Store(false)
		mustPushMany(t, q, makeSequence(3))
		synctest.Wait()
		assertEqual(t, "purged", count(q.PurgeAll(t.Context())), 3)
		assertStats(t, q, 0, 0)
	})
}
