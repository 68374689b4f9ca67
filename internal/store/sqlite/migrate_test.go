package sqlite

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

// addAuditTable fails if it runs twice, and records how many jobs it saw.
const addAuditTable = `ALTER TABLE controls ADD COLUMN note TEXT;
	CREATE TABLE audit (job_count INTEGER);
	INSERT INTO audit SELECT count(*) FROM pending_jobs; -- a trailing comment`

func extendMigrations(scripts ...string) migrationList {
	return append(embeddedMigrations(), scripts...)
}

// createStoreWithJob returns a closed store in this build's format, with one pending job.
func createStoreWithJob(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	s, err := Open(dir, Options{NoSync: true})
	must(t, err)
	_, err = appendJob(t.Context(), s, "payload")
	must(t, errors.Join(err, s.Close()))
	return dir
}

func openAndClose(dir string, migrations migrationList) error {
	s, err := openStore(dir, Options{NoSync: true}, migrations)
	if err != nil {
		return err
	}
	return s.Close()
}

func assertQueryResult[T comparable](t *testing.T, dir, query string, expected T) {
	t.Helper()
	db := openSQLClient(t, dir)
	var actual T
	must(t, errors.Join(db.QueryRowContext(t.Context(), query).Scan(&actual), db.Close()))
	if actual != expected {
		t.Fatalf("%s: got %v, expected %v", query, actual, expected)
	}
}

// assertMigrated asserts that the one job is kept, and that extraCount test migrations are applied.
func assertMigrated(t *testing.T, dir string, extraCount int) {
	t.Helper()
	assertQueryResult(t, dir, `PRAGMA user_version`, embeddedMigrations().latestVersion()+extraCount)
	assertQueryResult(t, dir, `SELECT group_concat(payload) FROM all_jobs`, "payload")
	assertQueryResult(t, dir, `SELECT count(*) FROM sqlite_schema WHERE name = 'audit'`, min(extraCount, 1))
	if extraCount > 0 {
		assertQueryResult(t, dir, `SELECT group_concat(job_count) FROM audit`, "1")
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("got %v, expected an error that contains %q", err, expected)
	}
}

func TestLoadMigrationsRejectsGapsAndDuplicates(t *testing.T) {
	for _, path := range []string{"migrations/0003_gap.sql", "migrations/0001_duplicate.sql"} {
		_, err := loadMigrations(fstest.MapFS{"migrations/0001_a.sql": {}, path: {}})
		assertErrorContains(t, err, path)
	}
}

func TestOpenAppliesAllMigrationsToNewStore(t *testing.T) {
	dir, migrations := t.TempDir(), extendMigrations(addAuditTable)
	must(t, openAndClose(dir, migrations))
	assertQueryResult(t, dir, `PRAGMA user_version`, migrations.latestVersion())
	assertQueryResult(t, dir, `SELECT group_concat(job_count) FROM audit`, "0")
}

func TestOpenAppliesMissingMigrationOnce(t *testing.T) {
	dir := createStoreWithJob(t)
	for range 2 {
		must(t, openAndClose(dir, extendMigrations(addAuditTable)))
		assertMigrated(t, dir, 1)
	}
	assertErrorContains(t, openAndClose(dir, embeddedMigrations()), "use a newer Later")
}

func TestFailedMigrationRollsBackAndKeepsEarlierOnes(t *testing.T) {
	const clearAudit = `DELETE FROM audit; CREATE TABLE extra (id);`
	dir := createStoreWithJob(t)
	err := openAndClose(dir, extendMigrations(addAuditTable, clearAudit+`DELETE FROM pending_jobs; DELETE FROM missing`))
	assertErrorContains(t, err, "cannot migrate to format version")
	assertMigrated(t, dir, 1)

	must(t, openAndClose(dir, extendMigrations(addAuditTable, clearAudit)))
	assertQueryResult(t, dir, `SELECT count(*) FROM audit`, 0)
}

// Each opener has its own lock file descriptor and connections, as a process does.
func TestConcurrentOpenersMigrateOnce(t *testing.T) {
	existingDir, newDir := createStoreWithJob(t), t.TempDir()
	var wg sync.WaitGroup
	for range 4 {
		for _, dir := range []string{existingDir, newDir} {
			wg.Go(func() {
				if err := openAndClose(dir, extendMigrations(addAuditTable)); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	assertMigrated(t, existingDir, 1)
	assertQueryResult(t, newDir, `SELECT count(*) FROM audit`, 1)
}

func TestKilledMigrationRollsBackAndRunsAgain(t *testing.T) {
	const directoryVariable = "LATER_TEST_MIGRATION_DIRECTORY"
	if dir := os.Getenv(directoryVariable); dir != "" {
		// The subprocess spills uncommitted pages to the WAL, then loops until it is killed.
		t.Fatal(openAndClose(dir, extendMigrations(addAuditTable+`
			PRAGMA cache_size = 10; DELETE FROM pending_jobs; INSERT INTO audit VALUES (zeroblob(2 << 20));
			WITH RECURSIVE endless(n) AS (SELECT 1 UNION ALL SELECT n FROM endless) SELECT count(*) FROM endless`)))
	}
	dir := createStoreWithJob(t)
	subprocess := testutil.NewCommand(t, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	subprocess.Env = append(os.Environ(), directoryVariable+"="+dir)
	must(t, subprocess.Start())
	testutil.WaitUntil(t, "uncommitted pages in the WAL", func() bool { return getFileSize(filepath.Join(dir, walFileName)) > 1<<20 })
	must(t, subprocess.Process.Kill())
	_ = subprocess.Wait() // reports the kill

	must(t, openAndClose(dir, extendMigrations(addAuditTable)))
	assertMigrated(t, dir, 1)
}

func TestOpenReplicaMigratesRestoredSnapshot(t *testing.T) {
	source, _, err := OpenReplica(t.TempDir())
	must(t, err)
	job := store.Job{ID: store.ID{Origin: 1, Seq: SeqAtPosition(0)}, Key: "k", Payload: []byte("payload")}
	must(t, source.Apply([]Mutation{{Operation: &AppendOp{Push: store.Push{Job: job}}}}, []byte("checkpoint")))
	dir := t.TempDir()
	must(t, errors.Join(source.WriteSnapshot(t.Context(), ReplicaPath(dir)), source.Close()))

	restored, checkpoint, err := openReplica(dir, extendMigrations(addAuditTable))
	must(t, err)
	must(t, restored.Close())
	if string(checkpoint) != "checkpoint" {
		t.Fatalf("got checkpoint %q, expected the snapshot's", checkpoint)
	}
	assertMigrated(t, dir, 1)
	_, _, err = OpenReplica(dir)
	assertErrorContains(t, err, "use a newer Later")
}

func TestReadOnlyOpenersDoNotMigrate(t *testing.T) {
	dir, migrations := createStoreWithJob(t), extendMigrations(addAuditTable)
	before := readAllFiles(t, dir)

	backupDir := filepath.Join(t.TempDir(), "backup")
	_, err := backUpStore(t.Context(), dir, backupDir, func(_, _ int64) {}, migrations)
	must(t, err)
	if !maps.Equal(readAllFiles(t, dir), before) {
		t.Fatal("the source directory was modified")
	}
	rescueDir := filepath.Join(t.TempDir(), "rescued")
	_, err = rescueStore(t.Context(), dir, rescueDir, func(int) {}, migrations)
	must(t, err)

	for _, dir := range []string{dir, backupDir, rescueDir} {
		assertMigrated(t, dir, 0)
		must(t, openAndClose(dir, migrations))
		assertMigrated(t, dir, 1)
	}
}
