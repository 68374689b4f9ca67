package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/storetest"
)

func mustOpen(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func appendJob(ctx context.Context, s *Store, payload string) (store.ID, error) {
	pushes := []store.Push{{Job: store.Job{Key: "k", Payload: []byte(payload), Pushed: time.Now()}}}
	if err := s.AppendJobs(ctx, "q", store.Limits{Pending: 1000, Bytes: 1 << 30}, pushes); err != nil {
		return store.ID{}, err
	}
	return pushes[0].ID, nil
}

// openSQLClient opens the database with database/sql, as an external tool would.
func openSQLClient(t *testing.T, dir string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, databaseFileName))
	must(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func mustExec(t *testing.T, db *sql.DB, script string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), script)
	must(t, err)
}

func readAllFiles(t *testing.T, dir string) map[string]string {
	t.Helper()
	content := map[string]string{}
	root := os.DirFS(dir)
	must(t, fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, path)
		content[path] = string(data)
		return err
	}))
	return content
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		dir := filepath.Join(t.TempDir(), "odd ?#%41 name", "store")
		return storetest.Backend{Open: func() store.Store { return mustOpen(t, dir) }, Durable: true}
	})
}

func TestOpenSyncsEachCommitByDefault(t *testing.T) {
	var synchronous int
	var journal string
	_, err := queryRow(mustOpen(t, t.TempDir()).writer.db, `SELECT * FROM pragma_synchronous, pragma_journal_mode`, nil, &synchronous, &journal)
	if err != nil || synchronous != 2 || journal != "wal" {
		t.Fatalf("synchronous=%d journal_mode=%s, %v; expected 2 (FULL) and wal", synchronous, journal, err)
	}
}

var setNewerVersionSQL = fmt.Sprint("PRAGMA user_version = ", embeddedMigrations().latestVersion()+1)

func TestOpenRejectsUnsupportedFileWithoutModifyingIt(t *testing.T) {
	change := func(script string) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			db := openSQLClient(t, dir)
			mustExec(t, db, script)
			must(t, db.Close())
		}
	}
	for cause, corrupt := range map[string]func(*testing.T, string){
		"use a newer Later": change(setNewerVersionSQL),
		"not a Later store": change("PRAGMA application_id = 0"),
		"not a database": func(t *testing.T, dir string) {
			must(t, os.WriteFile(filepath.Join(dir, databaseFileName), []byte(strings.Repeat("notes\n", 100)), 0o600))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			dir := t.TempDir()
			s := mustOpen(t, dir)
			_, err := appendJob(t.Context(), s, "a")
			must(t, errors.Join(err, s.Close()))
			corrupt(t, dir)

			before := readAllFiles(t, dir)
			if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), cause) {
				t.Fatalf("got %v, expected an error that says %q", err, cause)
			}
			if !maps.Equal(readAllFiles(t, dir), before) {
				t.Fatal("the directory was changed")
			}
		})
	}
}

func TestOpenDetectsNewerFormatInWAL(t *testing.T) {
	live, crashed := t.TempDir(), t.TempDir()
	must(t, mustOpen(t, live).Close())
	mustExec(t, openSQLClient(t, live), setNewerVersionSQL)
	must(t, os.CopyFS(crashed, os.DirFS(live)))

	before := readAllFiles(t, crashed)
	if _, err := Open(crashed, Options{}); err == nil || !strings.Contains(err.Error(), "use a newer Later") {
		t.Fatalf("got %v, expected the version refused", err)
	}
	after := readAllFiles(t, crashed)
	if after[databaseFileName] != before[databaseFileName] || after[databaseFileName+"-wal"] != before[databaseFileName+"-wal"] {
		t.Fatal("the database or its log was changed")
	}
}

func TestOpenCheckpointsWALOfCrashedProcess(t *testing.T) {
	live, crashed, withoutWAL := t.TempDir(), t.TempDir(), t.TempDir()
	_, err := appendJob(t.Context(), mustOpen(t, live), "only in the log")
	must(t, err)
	must(t, os.CopyFS(crashed, os.DirFS(live)))

	mustOpen(t, crashed)
	must(t, os.WriteFile(filepath.Join(withoutWAL, databaseFileName), []byte(readAllFiles(t, crashed)[databaseFileName]), 0o600))
	if usage, err := mustOpen(t, withoutWAL).ReadUsage(t.Context(), "q"); usage.Pending != 1 {
		t.Fatalf("the database alone has %d jobs: %v", usage.Pending, err)
	}
}

func TestOpenCreatesOwnerOnlyFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	_, err := appendJob(t.Context(), mustOpen(t, dir), "secret")
	must(t, err)
	for _, name := range []string{".", databaseFileName, databaseFileName + "-wal", databaseFileName + "-shm"} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestRestoredBackupAssignsDistinctIDs(t *testing.T) {
	dir, backup := t.TempDir(), t.TempDir()
	must(t, mustOpen(t, dir).Close())
	must(t, os.CopyFS(backup, os.DirFS(dir)))

	first, err := appendJob(t.Context(), mustOpen(t, dir), "a")
	must(t, err)
	second, err := appendJob(t.Context(), mustOpen(t, backup), "a")
	if err != nil || first == second {
		t.Fatalf("got %s and %s, %v", first, second, err)
	}
}

func TestPollReportsChecksumMismatchAsDamaged(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	for _, payload := range []string{"pay 10", "pay 20", "pay 30"} {
		_, err := appendJob(t.Context(), s, payload)
		must(t, err)
	}
	mustExec(t, openSQLClient(t, dir), `UPDATE pending_jobs SET payload = CAST('pay 90' AS BLOB) WHERE payload = CAST('pay 10' AS BLOB);
		UPDATE pending_jobs SET key = 'j' WHERE payload = CAST('pay 20' AS BLOB)`)

	assignments, err := s.JoinQueue(t.Context(), "q", store.JoinOptions{OnError: func(err error) { t.Error(err) }})
	must(t, err)
	shard := (<-assignments).Shard
	defer shard.Release()
	batch, err := shard.Poll(t.Context(), store.PollRequest{Inbox: store.Budget{Jobs: 9, Bytes: 1 << 20}})
	must(t, err)
	if e := batch.Inbox; len(e) != 3 || !e[0].Damaged || !e[1].Damaged || e[2].Damaged {
		t.Fatalf("got %+v, expected the first two damaged", e)
	}
}

func TestAllJobsViewListsJobs(t *testing.T) {
	dir := t.TempDir()
	id, err := appendJob(t.Context(), mustOpen(t, dir), "hello")
	must(t, err)
	var actual string
	must(t, openSQLClient(t, dir).QueryRowContext(t.Context(), `SELECT concat_ws(' ', queue, id, state, key, payload) FROM all_jobs`).Scan(&actual))
	if expected := "q " + id.String() + " pending k hello"; actual != expected {
		t.Fatalf("got %q, expected %q", actual, expected)
	}
}

func TestAppendTimeoutOnLockedStoreStoresNothing(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	other := openSQLClient(t, dir)
	mustExec(t, other, "BEGIN IMMEDIATE")

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := appendJob(ctx, s, "a"); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, store.ErrMaybeStored) {
		t.Fatalf("got %v, expected a definite timeout", err)
	}
	mustExec(t, other, "ROLLBACK")
	_, err := appendJob(t.Context(), s, "b")
	must(t, err)
	if usage, err := s.ReadUsage(t.Context(), "q"); usage.Pending != 1 {
		t.Fatalf("got %+v, %v; expected only the second job", usage, err)
	}
}

func TestUsageIsConsistentAcrossAlternatingWriters(t *testing.T) {
	dir := t.TempDir()
	stores := []*Store{mustOpen(t, dir), mustOpen(t, dir)}
	rng := rand.New(rand.NewPCG(1, 1))
	var expected store.Usage
	for range 5 * maxUncountedJobs {
		payload := strings.Repeat("é", rng.IntN(3))
		_, err := appendJob(t.Context(), stores[rng.IntN(2)], payload)
		must(t, err)
		expected.Pending++
		expected.Bytes += int64((&store.Job{Key: "k", Payload: []byte(payload)}).Size())
		if actual, err := stores[rng.IntN(2)].ReadUsage(t.Context(), "q"); actual != expected {
			t.Fatalf("got %+v, %v; expected %+v", actual, err, expected)
		}
	}
}

func TestAppendReportsDiskFullAndRecovers(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	_, err := appendJob(t.Context(), s, "a")
	must(t, err)

	must(t, s.writer.db.exec("PRAGMA max_page_count = 1")) // stays at the present size
	_, err = appendJob(t.Context(), s, strings.Repeat("b", 1<<20))
	if err == nil || errors.Is(err, store.ErrMaybeStored) || !strings.Contains(err.Error(), "full") {
		t.Fatalf("got %v, expected a definite rejection that names the full disk", err)
	}

	must(t, s.writer.db.exec("PRAGMA max_page_count = 1000000"))
	_, err = appendJob(t.Context(), s, "c")
	must(t, err)
	if usage, err := s.ReadUsage(t.Context(), "q"); usage.Pending != 2 {
		t.Fatalf("got %+v, %v; expected the two small jobs", usage, err)
	}
}
