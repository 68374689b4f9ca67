package sqlite

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/verify"
	"github.com/later-queue/later/internal/testutil"
)

// createFormat1Store returns a closed format 1 store with jobCount jobs in the queue "q", after running
// script on it. Job n has the Seq n above the queue's base and the target n%2, and the last is uncounted.
func createFormat1Store(t *testing.T, jobCount int, script string) (dir string) {
	t.Helper()
	dir, err := createStoreDirectory(t.TempDir())
	must(t, err)
	db, err := openDatabase(dir, Options{NoSync: true}, embeddedMigrations()[:1])
	must(t, err)
	must(t, db.exec(`BEGIN; INSERT INTO queues (id, name, last_seq, floor_seq) VALUES (1, 'q', 0, 1 << 47); INSERT INTO controls (queue) VALUES (1)`))
	q := queue{id: 1, checkpoint: queueID(1).baseSeq()}
	for n := 1; n <= jobCount; n++ {
		job := store.Job{
			ID: store.ID{Origin: 1, Seq: q.id.baseSeq() + store.Seq(n)}, Key: fmt.Sprint(n), Target: fmt.Sprint(n % 2),
			Pushed: time.Unix(1e9, 0), TTL: time.Hour, Payload: buildRescuePayload(n),
		}
		must(t, db.exec(`INSERT INTO jobs VALUES (?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, appendJobValues(args{int64(job.ID.Seq)}, &job, computeChecksum(&job))...))
		if n < jobCount {
			q.LastSeq, q.Usage = job.ID.Seq, q.Add(store.Usage{Pending: 1, Bytes: int64(job.Size())})
		}
	}
	must(t, errors.Join(q.saveRow(db), db.exec(script+"; COMMIT"), db.close()))
	return dir
}

// parkEveryOtherJobSQL parks jobs in format 1, each with a failure and a crash marker.
const parkEveryOtherJobSQL = `INSERT INTO parked SELECT seq, 1, key, 'due', 5, 1, '[{"error":"no"},{"error":"marker","marks":1}]' FROM jobs WHERE seq % 2`

func listPendingJobs(t *testing.T, dir string) []store.Record {
	t.Helper()
	s, err := Open(dir, Options{NoSync: true})
	must(t, err)
	records, err := s.ListJobs(t.Context(), "q", store.Query{WithPayloads: true, Budget: store.Budget{Jobs: math.MaxInt, Bytes: math.MaxInt}})
	must(t, errors.Join(err, s.Close()))
	return records
}

// checkStore returns the problems that "later check" reports.
func checkStore(t *testing.T, dir string) []string {
	t.Helper()
	snapshot, err := OpenSnapshot(dir)
	must(t, err)
	report, err := verify.CheckStore(t.Context(), snapshot, func(int, int) {})
	must(t, err)
	problems, err := snapshot.CheckFile(t.Context(), func() {})
	must(t, errors.Join(err, snapshot.Close()))
	for _, problem := range report.Problems {
		problems = append(problems, problem.Text)
	}
	return problems
}

func assertStoreSound(t *testing.T, dir string) {
	t.Helper()
	if problems := checkStore(t, dir); len(problems) > 0 {
		t.Fatalf("the check found %q", problems)
	}
}

func TestMigrationDerivesReasonsAndMetadata(t *testing.T) {
	const failure = `{"at":"2026-01-02T03:04:05Z","error":"no"}`
	cases := []struct {
		index, failures string
		due             store.Instant
		delay           int

		reason       store.ParkReason
		crashCount   int32
		failureCount int
	}{
		{reason: store.ParkedForKey},
		{index: "due", due: 5, reason: store.ParkedForKey},
		{index: "due", due: 5, delay: 9, reason: store.ParkedForDelay},
		{index: "due", due: 5, failures: `[` + failure + `]`, reason: store.ParkedForRetry, failureCount: 1},
		{index: "due", due: 5, failures: `[{"at":`, reason: store.ParkedForRetry},
		{index: "target:", due: 5, reason: store.ParkedForTarget},
		{index: "target:1", due: 5, failures: `[` + failure + `]`, reason: store.ParkedForTarget, failureCount: 1},
		{index: "due", due: 5, failures: `[{"marks":1}]`, reason: store.ParkedForKey, crashCount: 1},
		{index: "due", due: 5, failures: `[` + failure + `,{"marks":2}]`, reason: store.ParkedForRetry, crashCount: 2, failureCount: 1},
		{index: "due", due: store.Held, failures: `[{"marks":3,"held_until":9223372036854775805}]`, reason: store.ParkedHeld, crashCount: 3, failureCount: 1},
		// Held until the end of its TTL.
		{index: "due", due: 7, failures: `[` + failure + `,{"marks":3,"held_until":7}]`, reason: store.ParkedHeld, crashCount: 3, failureCount: 2},
		// Held, and then retried by an operator.
		{index: "due", due: 5, failures: `[{"marks":3,"held_until":9223372036854775805}]`, reason: store.ParkedForKey, crashCount: 3},
	}
	script := ""
	for i, c := range cases {
		script += fmt.Sprintf(`INSERT INTO parked VALUES (%d, 1, NULL, nullif('%s', ''), %d, 1, nullif('%s', '')); UPDATE jobs SET delay = %d WHERE seq = %[1]d;`,
			1<<seqBits+i+1, c.index, c.due, c.failures, c.delay)
	}
	dir := createFormat1Store(t, len(cases)+1, script)
	records := listPendingJobs(t, dir)
	for i, c := range cases {
		if c.reason == store.ParkedHeld {
			c.due = store.Held
		}
		if r := records[i]; r.Reason != c.reason || r.Index != c.index || r.Due != c.due || r.Attempts != 1 ||
			r.Metadata != (store.Metadata{CrashCount: c.crashCount}) || len(r.Failures) != c.failureCount {
			t.Errorf("%+v: got reason %q, index %q, due %d and %+v", c, r.Reason, r.Index, r.Due, r.History)
		}
	}
	if r := records[len(cases)]; r.Parked || r.Reason != "" {
		t.Errorf("the inbox job has Parked %v and Reason %q", r.Parked, r.Reason)
	}
	assertQueryResult(t, dir, `SELECT count(*) FROM all_jobs WHERE failures = '[]' OR failures LIKE '%marks%' OR failures LIKE '%held_until%'`, 0)
}

func TestMigrationCountsTargetsAndIndexesTTLs(t *testing.T) {
	dir := createFormat1Store(t, 5, parkEveryOtherJobSQL)
	s := mustOpen(t, dir)
	expected := map[string]store.Usage{}
	result, err := joinQueue(t.Context(), t, s).Poll(t.Context(), store.PollRequest{Commands: true, ExpiredBy: time.Now()})
	if len(result.Expired) != 5 {
		t.Fatalf("got %d expired jobs, %v; expected 5", len(result.Expired), err)
	}
	for _, r := range result.Expired {
		expected[r.Target] = expected[r.Target].Add(store.Usage{Pending: 1, Bytes: int64(r.FullSize())})
	}
	for target, usage := range expected {
		assertTargetUsage(t, s, target, usage)
	}
	assertStoreSound(t, dir)
}

func TestMigrationFailsStatementsOfFormat1Connection(t *testing.T) {
	dir := createFormat1Store(t, 2, "")
	old, err := connect(dir, "rw")
	must(t, err)
	defer func() { must(t, old.close()) }()
	const readJobs = `SELECT count(*) FROM queues LEFT JOIN jobs ON seq > last_seq`
	must(t, old.exec(readJobs))
	mustOpen(t, dir)
	for _, statement := range []string{readJobs, `INSERT INTO jobs (seq) VALUES (1)`} {
		assertErrorContains(t, old.exec(statement), "upgraded this store to format 2")
	}
}

func TestFormat2MigrationSurvivesKill(t *testing.T) {
	const directoryVariable = "LATER_TEST_FORMAT1_DIRECTORY"
	if dir := os.Getenv(directoryVariable); dir != "" {
		fmt.Println("opening")
		mustOpen(t, dir)
		fmt.Println("opened")
		_, _ = os.Stdin.Read(make([]byte, 1)) // blocks until the kill
		return
	}
	original := createFormat1Store(t, testutil.SelectByTier(1000, 20_000), parkEveryOtherJobSQL)
	// openAndKill calls wait between the start of Open in a subprocess and its kill.
	openAndKill := func(wait func(output *bufio.Scanner)) (dir string) {
		dir = t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(original)))
		subprocess := testutil.NewCommand(t, os.Args[0], "-test.run=^"+t.Name()+"$")
		subprocess.Env = append(os.Environ(), directoryVariable+"="+dir)
		_, err := subprocess.StdinPipe()
		must(t, err)
		stdout, err := subprocess.StdoutPipe()
		must(t, errors.Join(err, subprocess.Start()))
		output := bufio.NewScanner(stdout)
		output.Scan()
		wait(output)
		must(t, subprocess.Process.Kill())
		_ = subprocess.Wait() // reports the kill
		return dir
	}
	var duration time.Duration
	expected := listPendingJobs(t, openAndKill(func(output *bufio.Scanner) {
		start := time.Now()
		if output.Scan(); output.Text() != "opened" {
			t.Fatalf("the subprocess printed %q", output.Text())
		}
		duration = time.Since(start)
	}))
	killCount := testutil.SelectByTier(3, 20)
	for i := range killCount {
		dir := openAndKill(func(*bufio.Scanner) { time.Sleep(duration * time.Duration(i+1) / time.Duration(killCount+1)) })
		if !reflect.DeepEqual(listPendingJobs(t, dir), expected) {
			t.Fatalf("after kill %d the jobs differ from those of an uninterrupted migration", i)
		}
		assertStoreSound(t, dir)
	}
}

func TestCheckAndBackupLeaveFormat1Unchanged(t *testing.T) {
	dir, backupDir := createFormat1Store(t, 5, parkEveryOtherJobSQL), filepath.Join(t.TempDir(), "backup")
	before := readAllFiles(t, dir)
	assertStoreSound(t, dir)
	_, err := Backup(t.Context(), dir, backupDir, func(_, _ int64) {})
	must(t, err)
	if !maps.Equal(readAllFiles(t, dir), before) {
		t.Fatal("the source directory was modified")
	}
	assertQueryResult(t, backupDir, `PRAGMA user_version`, 1)
	if !reflect.DeepEqual(listPendingJobs(t, backupDir), listPendingJobs(t, dir)) {
		t.Fatal("the jobs of the backup differ from the source")
	}

	damaged := createFormat1Store(t, 5, `INSERT INTO parked (seq, queue) VALUES (9, 0); UPDATE jobs SET pushed = 0 WHERE key = '2'`)
	if problems := checkStore(t, damaged); len(problems) != 2 {
		t.Fatalf("the check found %q, expected an orphaned row and a wrong checksum", problems)
	}
}

func TestRescueCopiesDamagedFormat1Store(t *testing.T) {
	const jobCount = 60
	dir := createFormat1Store(t, jobCount, parkEveryOtherJobSQL)
	format1File := []byte(readAllFiles(t, dir)[databaseFileName])
	must(t, openAndClose(dir, embeddedMigrations()))
	migratedFile := []byte(readAllFiles(t, dir)[databaseFileName])

	for name, c := range map[string]struct {
		corrupt func([]byte) []byte
		damaged int
	}{
		"bit flip":       {func(b []byte) []byte { b[bytes.Index(b, []byte("job 0030"))+20] ^= 1; return b }, 1},
		"no header":      {func(b []byte) []byte { clear(b[:pageSize]); return b }, 0},
		"corrupt schema": {func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("floor_seq"), []byte("floor_seQ")) }, 0},
	} {
		for format, file := range map[string][]byte{"format 1": format1File, "migrated": migratedFile} {
			t.Run(name+"/"+format, func(t *testing.T) {
				to := filepath.Join(t.TempDir(), "rescued")
				found, err := Rescue(t.Context(), writeCorruptedStore(t, file, c.corrupt), to, func(int) {})
				if expected := (Rescued{Queue: "q", Pending: jobCount - c.damaged, Dead: c.damaged, Damaged: c.damaged}); len(found) != 1 || found[0] != expected {
					t.Fatalf("got %+v, %v; expected %+v", found, err, expected)
				}
				if pendingCount, problems := len(listPendingJobs(t, to)), checkStore(t, to); pendingCount != jobCount-c.damaged || len(problems) != c.damaged {
					t.Fatalf("the rescued store has %d pending jobs and the problems %q", pendingCount, problems)
				}
			})
		}
	}
}
