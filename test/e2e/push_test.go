//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/pushinput"
	"github.com/later-queue/later/internal/testutil"
)

func generateOrders(orderCount int) (file string, orders []string) {
	var lines strings.Builder
	for i := range orderCount {
		orders = append(orders, strconv.Itoa(i))
		fmt.Fprintf(&lines, `{"payload": "%d", "key": "ann", "token": "order-%[1]d"}`+"\n", i)
	}
	return lines.String(), orders
}

func testPushFileKeepsOrderAndDeduplicates(t *testing.T, app *application) {
	app.prepareForCommands(admin.Idle, 0, 0)
	half, _ := generateOrders(30)
	whole, orders := generateOrders(60)
	app.assertNoError(os.WriteFile(filepath.Join(app.dir, "orders.jsonl"), []byte(whole), 0o600))
	assertContains(t, app.runWithInput(half, 0, "push", "orders").stdout, "Pushed 30 jobs")
	if actual := runJSONCommand[pushinput.Outcome](app.cliRunner, "push", "orders", "orders.jsonl"); actual != (pushinput.Outcome{Lines: 60, Jobs: 30, Repeats: 30}) {
		t.Errorf("got %+v", actual)
	}
	app.assertSent(orders...)
}

func testInvalidLinePushesNothing(t *testing.T, app *application) {
	app.prepareForCommands(admin.Idle, 0, 0)
	good, _ := generateOrders(3000)
	actual := app.runWithInput(good+"\n"+`{"payload": "x", "dealy": "1h"}`+"\n"+`{"payload": `, 2, "push", "orders")
	assertContains(t, actual.stderr, `line 3002: unknown field "dealy"`, "line 3003: its JSON is unfinished", "Nothing was pushed")
	assertContains(t, app.runExpectingCode(2, "push", "orders", "--data", "no quotes"), "takes JSON")
	assertContains(t, app.runExpectingCode(2, "push", "orders", "."), `"." is a directory`)
	app.assertSent()
}

func testFullQueueReportsResumeLine(t *testing.T, app *application) {
	app.prepareForCommands(admin.Idle, 0, 0)
	file, _ := generateOrders(queueCapacity + 7)
	actual := app.runWithInput(file, 5, "push", "orders", "--delay", "1h", "--json")
	assertContains(t, actual.stderr, "is full", "--from-line 5001")
	var outcome pushinput.Outcome
	app.assertNoError(json.Unmarshal([]byte(actual.stdout), &outcome))
	if pending := runJSONCommand[admin.Status](app.cliRunner, "status").Queues[0].Pending; pending != queueCapacity || outcome.Jobs != pending || outcome.NextLine != pending+1 {
		t.Fatalf("%d are pending after %+v", pending, outcome)
	}
}

func TestPushCommandStoresSameRequestAsServe(t *testing.T) {
	t.Parallel()
	receiver, received := newRecordingReceiver(t, 3)
	runner := cliRunner{t: t, dir: t.TempDir()}
	serve := startServe(t, runner.dir, "--to", "laps="+receiver.url+"/api")

	id := runner.runExpectingCode(0, "push", "laps", "--path", "/laps?team=7", "-H", "X-Track: a, b", "--once", "lap-41", "--data", `{"lap": 41}`)
	actual := testutil.Receive(t, "a request", received)
	if actual.uri != "/api/laps?team=7" || actual.body != `{"lap": 41}` || actual.id != "lap-41" ||
		actual.header.Get("X-Track") != "a, b" || actual.header.Get("Content-Type") != "application/json" {
		t.Fatalf("got %+v", actual)
	}
	assertContains(t, serve.pushRequest("/to/laps/laps?team=7", `{"lap": 41}`, "Idempotency-Key", "lap-41"), strings.TrimSpace(id))
	assertContains(t, runner.runExpectingCode(5, "push", "laps", "--once", "lap-41", "--data", "another"), "different job")

	runner.runWithInput("\x00\xff\r\n", 0, "push", "laps", "--data-file", "-", "--url", serve.url)
	if actual := testutil.Receive(t, "a request", received); actual.body != "\x00\xff\r\n" {
		t.Fatalf("got %q", actual.body)
	}
}
