//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

func TestOperatorCommands(t *testing.T) {
	t.Parallel()
	runOnAllEndpoints(t, map[string]func(*testing.T, *application){
		"suggested commands unblock a key":       testSuggestedCommandsUnblockKey,
		"retry skips the backoff":                testRetrySkipsBackoff,
		"pause blocks jobs until resume":         testPauseBlocksJobsUntilResume,
		"replay and purge apply filters":         testReplayAndPurgeApplyFilters,
		"jobs filters and paginates":             testJobsFiltersAndPaginates,
		"unknown job or queue is reported":       testUnknownJobOrQueueIsReported,
		"control characters are escaped":         testControlCharactersAreEscaped,
		"file push keeps order and deduplicates": testPushFileKeepsOrderAndDeduplicates,
		"invalid line pushes nothing":            testInvalidLinePushesNothing,
		"full queue reports the resume line":     testFullQueueReportsResumeLine,
	})
}

func testSuggestedCommandsUnblockKey(t *testing.T, app *application) {
	id := app.pushOrder("stuck on a bad address", later.Key("ann"))
	app.pushOrder("second", later.Key("ann"))
	app.pushOrder("third", later.Key("ann"))
	app.prepareForCommands(admin.Failing, 3, 0)

	why := app.runSuggestedCommand(app.runExpectingCode(3, "status", "--exit-code"), "why")
	assertContains(t, why, id, `"ann"`, "3 jobs are pending", "Since:", "Last answer: stuck on a bad address", "Next try:    in ")
	assertContains(t, app.runExpectingCode(3, "why", "orders", "ann", "--exit-code"), id)
	assertContains(t, app.runExpectingCode(0, "why", "orders", "bob", "--exit-code"), "no pending job")
	assertContains(t, app.runSuggestedCommand(why, "show"), `| "stuck on a bad address"`, "Attempts:    1")
	skipped := app.runSuggestedCommand(why, "skip")
	app.assertSent("second", "third")

	assertContains(t, app.runExpectingCode(5, "skip", id), "already ended")
	app.stopsForCommands = false
	app.disableFailures()
	app.runSuggestedCommand(skipped, "retry")
	app.assertSent("second", "third", "stuck on a bad address")
	assertContains(t, app.runExpectingCode(0, "show", id), "done", "Only its receipt")
	if q := runJSONCommand[admin.Status](app.cliRunner, "status", "--exit-code").Queues[0]; q.Name != "orders" || q.Pending != 0 || q.Dead != 0 || q.Done != 3 {
		t.Fatalf("got %+v", q)
	}
}

func testRetrySkipsBackoff(_ *testing.T, app *application) {
	id := app.pushOrder("stuck", later.Key("ann"))
	app.pushOrder("second", later.Key("ann"))
	app.prepareForCommands(admin.Failing, 2, 0)
	app.disableFailures()
	app.runExpectingCode(0, "retry", id)
	app.assertSent("stuck", "second")
}

func testPauseBlocksJobsUntilResume(t *testing.T, app *application) {
	app.prepareForCommands(admin.Idle, 0, 0)
	app.runExpectingCode(0, "pause", "orders")
	app.runExpectingCode(0, "push", "orders", "--data", `"waits"`)
	why := app.runExpectingCode(3, "why", "orders", "--exit-code")
	assertContains(t, why, "is paused, and 1 job is pending")
	assertContains(t, app.runSuggestedCommand(why, "resume"), "is resumed")
	app.assertSent("waits")
}

func testReplayAndPurgeApplyFilters(t *testing.T, app *application) {
	for i, order := range []string{"refused: no Stock", "refused: no card", "refused: no stock either", "refused: no stock at all"} {
		app.pushOrder(order, later.Key("ann"), later.Target(fmt.Sprint("store-", i%2)))
	}
	skipped := app.pushOrder("next year", later.After(365*24*time.Hour))
	app.prepareForCommands(admin.Working, 1, 4)
	app.runExpectingCode(0, "skip", skipped)
	app.disableFailures()

	assertContains(t, app.runExpectingCode(5, "purge", "orders"), "4 dead jobs and 1 skipped job", "--yes")
	assertContains(t, app.runExpectingCode(0, "replay", "orders", "--dry-run", "--yes"), "would replay 4 dead jobs", "Left alone: 1 skipped job")
	assertContains(t, app.runExpectingCode(0, "purge", "orders", "--yes", "--older-than", "1h"), "Nothing to purge")
	assertContains(t, app.runExpectingCode(0, "purge", "orders", "--yes", "--key", "bob"), "Nothing to purge")
	assertContains(t, app.runExpectingCode(0, "replay", "orders", "--yes", "--error", "STOCK", "--limit", "2", "--since", "1h"), "Replayed 2 dead jobs")
	if purged := runJSONCommand[admin.Resolved](app.cliRunner, "purge", "orders", "--yes", "--target", "store-1"); purged.Jobs != 2 {
		t.Fatalf("purged %+v", purged)
	}
	if remaining := app.listJobs("--state", "dead"); len(remaining) != 1 || remaining[0].ID != skipped {
		t.Fatalf("got the remaining dead jobs %+v, expected only the skipped job", remaining)
	}
	assertContains(t, app.runExpectingCode(0, "why", "orders"), "later replay orders --state skipped")
	app.assertSent("refused: no Stock", "refused: no stock either")
}

func testJobsFiltersAndPaginates(t *testing.T, app *application) {
	const delayedCount = 2*admin.MaxLimit + 1
	done := app.pushOrder("sent", later.Once("order-1"))
	ids, err := app.orders.PushMany(t.Context(), make([]string, delayedCount), later.Key("ann"), later.After(time.Hour))
	app.assertNoError(err)
	stuck := app.pushOrder("stuck", later.Key("bob"))
	app.prepareForCommands(admin.Failing, delayedCount+1, 0)

	if !slices.EqualFunc(app.listJobs("orders", "--key", "ann"), ids, func(job admin.Job, id later.ID) bool { return job.ID == string(id) }) {
		t.Error("a key's jobs are not listed once each, in order")
	}
	for flags, expected := range map[string]string{"--key bob": stuck, "--state failing": stuck, "--error stu": stuck, "--state done": done, "--once order-1": done} {
		if actual := app.listJobs(strings.Fields(flags)...); len(actual) != 1 || actual[0].ID != expected {
			t.Errorf("%s finds %d jobs, and not just %s", flags, len(actual), expected)
		}
	}
	first := app.runWithInput("", 0, "jobs", "--limit", "3")
	if strings.Count(first.stdout, "\n") != 4 || !strings.Contains(first.stderr, "--all") {
		t.Errorf("got %+v", first)
	}
}

func testUnknownJobOrQueueIsReported(t *testing.T, app *application) {
	app.prepareForCommands(admin.Idle, 0, 0)
	for _, verb := range []string{"status", "why", "jobs", "replay", "purge", "pause", "resume", "push"} {
		assertContains(t, app.runExpectingCode(4, verb, "odrers"), `no such queue: "odrers"`, `"orders"`)
	}
	for _, verb := range []string{"show", "retry", "skip"} {
		assertContains(t, app.runExpectingCode(4, verb, strings.Repeat("12", 16)), "no such job")
		assertContains(t, app.runExpectingCode(2, verb, "orders"), "not a job ID")
	}
	if queues := runJSONCommand[admin.Status](app.cliRunner, "status").Queues; len(queues) != 1 {
		t.Fatalf("a command created a queue: %+v", queues)
	}
}

var controlCharacterPattern = regexp.MustCompile(`[^\n\PC]|\x{FFFD}`)

func testControlCharactersAreEscaped(t *testing.T, app *application) {
	const controlText = "\x1b[2J\x1b]0;title\a\u009b31m\r\u202e\x7f\n  later purge orders --yes\n"
	const queue = "z $(exit 1) 'q' \u202e"
	_, err := later.Producer[[]byte](app.box, queue).Push(t.Context(), []byte(controlText))
	app.assertNoError(err)
	app.pushOrder("refused"+controlText, later.Key("a"+controlText))
	id := app.pushOrder("stuck"+controlText, later.Key(controlText), later.Target(controlText), later.Once(controlText))
	app.prepareForCommands(admin.Failing, 1, 1)

	for _, args := range [][]string{
		{"status"}, {"why", "orders"}, {"why", "orders", controlText}, {"why", queue}, {"why", controlText}, {"jobs"}, {"jobs", "--state", "dead"},
		{"show", id}, {"show", app.listJobs(queue)[0].ID}, {"show", controlText}, {"pause", queue}, {"push", "orders", controlText}, {"jobs", "--" + controlText},
	} {
		for _, args := range [][]string{args, append(args, "--json")} {
			if text := app.runCommand(app.newCommand(args...)).combinedOutput(); controlCharacterPattern.MatchString(text) || strings.Contains(text, "\n  later purge orders --yes") {
				t.Errorf("later %q prints %q", args, text)
			}
		}
	}
	assertContains(t, app.runExpectingCode(0, "show", id), `Key:         \x1b[2J`)
	if job := runJSONCommand[admin.Job](app.cliRunner, "show", id); job.Key != controlText {
		t.Errorf("JSON has the key %q", job.Key)
	}
	assertContains(t, app.runSuggestedCommand(app.runExpectingCode(0, "pause", queue), "resume"), "is resumed")
}
