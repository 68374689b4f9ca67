//go:build linux

package main

import (
	"database/sql"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/test/history"
)

// newControlTrial returns a positive control: run violates promise on purpose, and the
// trial passes only if the checker reports that.
func newControlTrial(promise history.Promise, run func(testing.TB, options) *history.Result) func(testing.TB, options) {
	return func(tb testing.TB, opts options) {
		result := run(tb, opts)
		for _, violation := range result.Violations {
			if violation.Promise == promise {
				tb.Logf("caught, with %d violations in all: %s", len(result.Violations), violation)
				return
			}
		}
		tb.Errorf("the checker did not report a violation of %q: %v", promise, result.Err())
	}
}

// selectInboxJobs selects keyed jobs that no other row of the store refers to.
const selectInboxJobs = `SELECT * FROM pending_jobs WHERE key <> '' AND delay = 0 AND first_seq IS NULL AND seq NOT IN (SELECT seq FROM parked)`

func deleteOneJob(tb testing.TB, opts options) *history.Result {
	return runWithModifiedStore(tb, opts, `
		DELETE FROM pending_jobs WHERE seq = (SELECT max(seq) FROM (`+selectInboxJobs+`) WHERE seq <= (SELECT last_seq FROM queues));
		UPDATE queues SET pending = pending - 1`)
}

// swapTwoJobs swaps the two jobs of one key that are furthest apart. They keep their IDs.
func swapTwoJobs(tb testing.TB, opts options) *history.Result {
	return runWithModifiedStore(tb, opts, `
		CREATE TEMP TABLE pair AS SELECT min(seq) AS a, max(seq) AS b FROM (`+selectInboxJobs+`) GROUP BY key ORDER BY b - a DESC LIMIT 1;
		UPDATE pending_jobs SET first_seq = seq, seq = -seq WHERE seq IN (SELECT a FROM pair UNION SELECT b FROM pair);
		UPDATE pending_jobs SET seq = (SELECT a - first_seq + b FROM pair) WHERE seq < 0`)
}

// runWithModifiedStore builds a backlog, runs the SQL script on the stopped store, and
// then drains it.
func runWithModifiedStore(tb testing.TB, opts options, script string) *history.Result {
	h := startHarness(tb, opts, newDirectoryBackend(tb))
	h.waitForProgress()
	h.withOperator(func(operator admin.Operator) {
		_, err := operator.Pause(tb.Context(), queueName)
		assertNoError(tb, err)
	})
	h.stopAfterAccepted(200)

	db, err := sql.Open("sqlite", filepath.Join(h.storeURL, databaseName))
	assertNoError(tb, err)
	_, err = db.Exec(script)
	assertNoError(tb, err)
	assertNoError(tb, db.Close())

	h.withOperator(func(operator admin.Operator) {
		_, err := operator.Resume(tb.Context(), queueName)
		assertNoError(tb, err)
	})
	h.nodes[0].start()
	return h.drainAndCheck()
}

// cutPowerWithoutSync cuts the power of a process that runs with no_sync.
func cutPowerWithoutSync(tb testing.TB, opts options) *history.Result {
	opts.noSync = true
	h := startHarness(tb, opts, newDiskImageBackend(tb))
	h.receiver.isDown.Store(true)
	h.waitForAccepted(50)
	h.cutPower()
	h.receiver.isDown.Store(false)
	return h.drainAndCheck()
}
