package metrics_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
	"github.com/later-queue/later/metrics"
)

func TestBacklogReportsQueuesHandledByAnotherProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		worker, workerErr := later.Open(dir, discardLogs)
		monitor, monitorErr := later.Open(dir, discardLogs)
		if err := errors.Join(workerErr, monitorErr); err != nil {
			t.Fatal(err)
		}
		defer func() { _, _ = worker.Close(), monitor.Close() }()

		q := later.Handle(worker, "q", handleWithOutcome, later.Ordered(), later.Capacity(10))
		_, stuckErr := q.PushMany(t.Context(), []string{"rejected", "down", "ok"})
		_, delayedErr := later.Producer[string](worker, "waiting").Push(t.Context(), "fine")
		_, pauseErr := admin.New(worker).Pause(t.Context(), "waiting")
		later.Handle(worker, "idle", handleWithOutcome)
		if err := errors.Join(stuckErr, delayedErr, pauseErr); err != nil {
			t.Fatal(err)
		}
		advanceTime(20 * time.Second)

		assertLines(t, scrapeMetrics(t, metrics.Backlog(admin.New(monitor))),
			`later_store_up 1`,
			`later_pending_jobs{queue="q"} 2`,
			`later_dead_jobs{queue="q"} 1`,
			`later_capacity_jobs{queue="q"} 10`,
			`later_oldest_job_age_seconds{queue="q"} 20`,
			`later_targets_down{queue="q"} 1`,
			`later_handled{queue="q"} 1`,
			`later_paused{queue="q"} 0`,
			`later_stored_bytes{queue="waiting"} 262`,
			`later_handled{queue="waiting"} 0`,
			`later_paused{queue="waiting"} 1`,
			`later_oldest_job_age_seconds{queue="idle"} 0`)
	})
}

func TestBacklogSeparatesDownFailingAndHanging(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := later.InMemory(discardLogs, later.Grace(0))
		defer func() { _ = box.Close() }() // the error only reports unfinished jobs
		admintest.StartProblemQueues(t, box)
		advanceTime(10 * time.Second)

		assertLines(t, scrapeMetrics(t, metrics.Backlog(admin.New(box))),
			`later_targets_down{queue="down"} 1`, `later_failing_jobs{queue="down"} 0`, `later_targets_hanging{queue="down"} 0`,
			`later_targets_down{queue="failing"} 0`, `later_failing_jobs{queue="failing"} 40`, `later_targets_hanging{queue="failing"} 0`,
			`later_targets_down{queue="hanging"} 0`, `later_failing_jobs{queue="hanging"} 0`, `later_targets_hanging{queue="hanging"} 1`)
	})
}
