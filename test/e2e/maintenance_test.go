//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/store/verify"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func listOperatorCommands(id string) [][]string {
	return [][]string{
		{"status"}, {"why", "q"}, {"jobs"}, {"show", id}, {"retry", id}, {"skip", id}, {"replay", "q"}, {"purge", "q"},
		{"pause", "q"}, {"resume", "q"}, {"push", "q", "--data", "1"}, {"check"}, {"backup", "copy"}, {"rescue", "copy"},
	}
}

func TestOperatorCommandsDoNotCreateMissingStore(t *testing.T) {
	t.Parallel()
	runner := cliRunner{t: t, dir: t.TempDir()}
	for _, args := range listOperatorCommands("1") {
		for _, flags := range [][]string{nil, {"--store", "later/dtaa"}, {"--store", "."}} {
			assertContains(t, runner.runExpectingCode(1, append(args, flags...)...), "there is no store")
		}
	}
	assertContains(t, runner.runExpectingCode(2, "status", "--store", ""), "it is empty")
	if entries, err := os.ReadDir(runner.dir); len(entries) > 0 || err != nil {
		t.Fatalf("the commands created %v (%v), expected an empty directory", entries, err)
	}
}

func TestPostgresStoreSupportsCheckButNotCreationOrBackup(t *testing.T) {
	t.Parallel()
	url := addRandomSchema(testserver.PostgresURL(t))
	runner := cliRunner{t, t.TempDir(), []string{"--store", url}}
	for _, args := range [][]string{{"push", "q", "--data", "1"}, {"pause", "q"}, {"check"}, {"status"}} {
		assertContains(t, runner.runExpectingCode(1, args...), "there is no store")
	}
	app := newApplication(t, url)
	app.pushOrder("refused")
	app.pushOrder("stuck", later.Key("ann"))
	app.pushOrder("behind", later.Key("ann"))
	app.prepareForCommands(admin.Failing, 2, 1)
	assertContains(t, runner.runExpectingCode(0, "check"), "sound: 3 jobs")
	assertContains(t, runner.runExpectingCode(5, "backup", "copy"), "pg_dump")
}

func TestLiveBackupIsConsistentAndRestoreReusesNoID(t *testing.T) {
	t.Parallel()
	app := newSQLiteApplication(t)
	ids := []string{app.pushOrder("stuck", later.Key("ann"))}
	var accepted atomic.Int64
	var stopPushing atomic.Bool
	var pushers sync.WaitGroup
	pushers.Go(func() {
		for i := 0; i < queueCapacity-1 && !stopPushing.Load(); i++ {
			id, err := app.orders.Push(t.Context(), strconv.Itoa(i), later.Key("ann"))
			if err != nil {
				t.Error(err)
				return
			}
			ids = append(ids, string(id))
			accepted.Add(1)
		}
	})
	app.waitUntil("pushes", func() bool { return accepted.Load() > 50 })
	before := int(accepted.Load())
	backupOutput := app.runExpectingCode(0, "backup", "copy")
	assertContains(t, app.runExpectingCode(0, "check"), "sound")
	stopPushing.Store(true)
	pushers.Wait()
	ids = append(ids, app.pushOrder("after the backup"))
	assertContains(t, app.runSuggestedCommand(backupOutput, "check"), "sound")
	assertContains(t, app.runExpectingCode(5, "backup", "copy"), "replaces nothing")

	restored := newApplication(t, filepath.Join(app.dir, "copy"))
	restoredJobs := restored.listJobs()
	if len(restoredJobs) <= before {
		t.Fatalf("the copy has %d jobs, and %d were accepted before it", len(restoredJobs), before+1)
	}
	orders := []string{"stuck"}
	for i, job := range restoredJobs {
		if job.ID != ids[i] {
			t.Fatalf("job %d has the ID %s, and had %s", i, job.ID, ids[i])
		}
		orders = append(orders, strconv.Itoa(i))
	}
	used := map[string]bool{}
	for _, id := range ids {
		used[id] = true
	}
	restored.disableFailures()
	restored.runExpectingCode(0, "retry", ids[0])
	restored.assertSent(orders[:len(restoredJobs)]...)
	for range 10 {
		if id := restored.pushOrder("after the restore"); used[id] {
			t.Fatalf("the ID %s was used before the restore", id)
		}
	}
}

func TestCheckDetectsCorruptionAndRescueCopiesIntactJobs(t *testing.T) {
	t.Parallel()
	app := newSQLiteApplication(t)
	app.runExpectingCode(0, "pause", "orders")
	assertContains(t, app.runExpectingCode(5, "rescue", "copy"), "stop it first")
	app.assertNoError(app.box.Close())
	file, _ := generateOrders(400)
	app.runWithInput(file+`{"payload": "the last one"}`, 0, "push", "orders")
	database, err := os.ReadFile(filepath.Join(app.store, "later.db"))
	app.assertNoError(err)
	newDamagedStore := func(content []byte) cliRunner {
		runner := cliRunner{t, t.TempDir(), []string{"--store", "."}}
		app.assertNoError(os.WriteFile(filepath.Join(runner.dir, "later.db"), content, 0o600))
		return runner
	}

	flipped := newDamagedStore(bytes.ReplaceAll(database, []byte("the last one"), []byte("the lost one")))
	assertContains(t, flipped.runExpectingCode(6, "check"), app.listJobs()[400].ID, "fails its checksum", "later rescue")
	assertContains(t, flipped.runExpectingCode(6, "rescue", "copy"), "1 job could not be saved")
	flipped.flags = []string{"--store", "copy"}
	if q := runJSONCommand[admin.Status](flipped, "status").Queues[0]; q.Pending != 400 || q.Dead != 1 || !q.Paused {
		t.Fatalf("rescued %+v", q)
	}
	flipped.runExpectingCode(0, "purge", "orders", "--yes")
	if report := runJSONCommand[verify.Report](flipped, "check"); report.Jobs != 400 {
		t.Fatalf("got %+v", report)
	}

	zeroed := bytes.Clone(database)
	clear(zeroed[bytes.Index(database, []byte(`order-200"200"`))/4096*4096:][:4096])
	for _, content := range [][]byte{zeroed, database[:len(database)-8192]} {
		runner := newDamagedStore(content)
		assertContains(t, runner.runExpectingCode(6, "check"), "The store is damaged", "later rescue")
		if actual := runner.runCommand(runner.newCommand("rescue", "copy")); actual.exitCode != 0 && actual.exitCode != 6 {
			t.Fatalf("got %+v", actual)
		}
		runner.flags = []string{"--store", "copy"}
		if report := runJSONCommand[verify.Report](runner, "check"); report.Jobs < 200 {
			t.Fatalf("rescued only %+v", report)
		}
	}
}

func TestFilesCreatedByRootBelongToStoreOwner(t *testing.T) {
	t.Parallel()
	testserver.RequireRoot(t)
	app := newSQLiteApplication(t)
	app.runExpectingCode(0, "backup", "copy")
	runner, store := cliRunner{t, app.dir, []string{"--store", "copy"}}, filepath.Join(app.dir, "copy")
	const owner = 4321
	app.assertNoError(os.Chown(store, owner, owner))
	app.assertNoError(os.Chown(filepath.Join(store, "later.db"), owner, owner))
	runner.runExpectingCode(0, "skip", runJSONCommand[admin.Pushed](runner, "push", "orders", "--data", "1").IDs[0])
	app.assertNoError(filepath.Walk(store, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Sys().(*syscall.Stat_t).Uid != owner {
			return fmt.Errorf("%s has the wrong owner", path)
		}
		return err
	}))
}
