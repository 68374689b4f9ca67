//go:build unix

package postgres

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

const format1Dump = "../../../test/compatibility/testdata/v1/postgres.gz"

// startFormat1Server returns a server with the schema that the release of format 1 created.
func startFormat1Server(t *testing.T) fixture {
	s, _ := startDedicatedServer(t)
	file, err := os.Open(format1Dump)
	s.must(err)
	defer func() { _ = file.Close() }()
	reader, err := gzip.NewReader(file)
	s.must(err)
	dump, err := io.ReadAll(reader)
	s.must(err)
	s.execScript(string(dump))
	return s
}

// insertFormat1Jobs adds jobCount jobs to shard 0 of the queue "q". Their sequence numbers and IDs start at 1.
func (s fixture) insertFormat1Jobs(jobCount int) {
	s.Helper()
	s.execScript(fmt.Sprintf(`SET search_path = @; SELECT lock_queue('q', 8);
		INSERT INTO jobs SELECT n, n, n, 1, 1799069125615007281, 0, 0, 0, 260, 'q', '', '', '', '', 'body' FROM generate_series(1, %d) AS n;
		UPDATE queues SET last = %[1]d, pending = %[1]d, bytes = 260::bigint * %[1]d WHERE queue = 'q'`, jobCount))
}

// beginScript runs script, in which @ stands for the schema, in a transaction that stays open.
func (s fixture) beginScript(script string) pgx.Tx {
	s.Helper()
	tx, err := s.openAppPool().Begin(s.Context())
	s.must(err)
	s.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(s.Context(), strings.ReplaceAll(script, "@", s.schema))
	s.must(err)
	return tx
}

// startUpgrade opens the schema in the background, and returns the process ID of its session once that waits for a lock.
func (s fixture) startUpgrade() (pid int, result <-chan error) {
	s.Helper()
	done := make(chan error, 1)
	go func() { done <- s.migrateSchema() }()
	pool := s.openAppPool()
	testutil.WaitUntil(s, "the upgrade to wait for a lock", func() bool {
		return pool.QueryRow(s.Context(), "SELECT pid FROM pg_stat_activity WHERE application_name = 'later' AND wait_event_type = 'Lock'").Scan(&pid) == nil
	})
	return pid, done
}

func TestUpgradeConvertsParkedJobs(t *testing.T) {
	const (
		at      = `{"at":"2027-01-04T13:25:26Z",`
		failure = at + `"error":"plain \u0000"}`
		marker  = at + `"error":"crashed {\"at\":\"x\",\"marks\":9}] \\","marks":3`
	)
	type converted struct {
		reason       store.ParkReason
		due          store.Instant
		failureCount int
		crashCount   int32
	}
	cases := []struct {
		index, failures string
		delay           int
		expected        converted
	}{
		{"", "", 1, converted{store.ParkedForKey, 7, 0, 0}},
		{"due", "", 0, converted{store.ParkedForKey, 7, 0, 0}},
		{"due", "", 1, converted{store.ParkedForDelay, 7, 0, 0}},
		{"due", "[" + failure + "]", 1, converted{store.ParkedForRetry, 7, 1, 0}},
		{"due", "[malformed", 0, converted{store.ParkedForRetry, 7, 0, 0}},
		{"target:", "[" + failure + "]", 1, converted{store.ParkedForTarget, 7, 1, 0}},
		{"due", "[" + marker + "}]", 0, converted{store.ParkedForKey, 7, 0, 3}},
		{"due", "[" + failure + "," + failure + "," + marker + "}]", 0, converted{store.ParkedForRetry, 7, 2, 3}},
		{"due", "[" + failure + "," + marker + `,"held_until":7}]`, 0, converted{store.ParkedHeld, store.Held, 2, 3}},
		{"due", "[" + failure + "," + marker + `,"held_until":77}]`, 0, converted{store.ParkedForRetry, 7, 1, 3}},
	}
	s := startFormat1Server(t)
	s.insertFormat1Jobs(len(cases))
	for i, c := range cases {
		s.execScript(fmt.Sprintf(`UPDATE @.jobs SET delay = %d WHERE queue = 'q' AND place = %d;
			INSERT INTO @.parked VALUES (%[2]d, 7, 0, 1, 'q', NULL, nullif('%s', ''), nullif('%s', ''))`, c.delay, i+1, c.index, c.failures))
	}
	st := s.openStore()
	for i, c := range cases {
		job, err := st.FindJob(t.Context(), "q", store.JobRef{ID: store.ID{Origin: 1, Seq: store.Seq(i + 1)}})
		s.must(err)
		if actual := (converted{job.Reason, job.Due, len(job.Failures), job.Metadata.CrashCount}); actual != c.expected {
			t.Errorf("index %q, failures %s: got %+v, expected %+v", c.index, c.failures, actual, c.expected)
		}
	}
	s.assertQueryResult(`SELECT count(*) FROM @.parked WHERE failures LIKE '%,"marks":%' OR failures = '[]'`, 0)
}

func TestTerminatedUpgradeLeavesFormat1(t *testing.T) {
	s := startFormat1Server(t)
	blocker := s.beginScript("UPDATE @.format SET version = 1") // blocks the migration's last statement
	pid, result := s.startUpgrade()
	s.assertQueryResult(fmt.Sprintf("SELECT count(*) FROM pg_terminate_backend(%d)", pid), 1)
	s.assertErrorContains(testutil.Receive(t, "the upgrade to fail", result), "from format version 1 to 2")
	s.must(blocker.Rollback(t.Context()))

	s.assertQueryResult("SELECT version FROM @.format", 1)
	s.assertQueryResult("SELECT count(*) FROM @.list_pending('states', 'pending', '', 0, 100, 100000, true, 0)", 6)
	s.waitForStats(later.Producer[string](s.openBox(), "states"), 6, 3)
	s.assertQueryResult("SELECT version FROM @.format", 2)
}

func TestUpgradeDoesNotDeadlockWithFormat1Transactions(t *testing.T) {
	s := startFormat1Server(t)
	userTx := s.beginScript(`SELECT @.ledger('q', NULL), @.stage('q', 1, '{1}', '{1}', NULL, NULL, '{0}', '{262}', NULL, NULL, '{token}', NULL, NULL, '{0,6}', 'staged')`)
	reversed := s.beginScript("LOCK @.orders IN ROW EXCLUSIVE MODE")
	_, result := s.startUpgrade()
	_, err := reversed.Exec(t.Context(), "SET LOCAL search_path = later; LOCK parked, jobs, handlers, members, leases IN ROW EXCLUSIVE MODE")
	s.must(err)
	s.must(reversed.Commit(t.Context()))
	s.must(testutil.Receive(t, "the upgrade", result))

	s.must(userTx.Commit(t.Context()))
	s.waitForStats(later.Producer[string](s.openBox(), "q"), 1, 0)
}

func TestUpgradeIgnoresServerTimeouts(t *testing.T) {
	s := startFormat1Server(t)
	blocker := s.beginScript("UPDATE @.format SET version = 1")
	s.url += "&statement_timeout=2s&lock_timeout=2s"
	_, result := s.startUpgrade()
	_, err := blocker.Exec(t.Context(), "SELECT pg_sleep(2.5); ROLLBACK")
	s.must(err)
	s.must(testutil.Receive(t, "the upgrade", result))
}

func TestManualUpgradeKeepsPrivileges(t *testing.T) {
	for name, grants := range map[string]string{
		"app has grants": `GRANT USAGE ON SCHEMA @ TO app; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA @ TO app;
			REVOKE ALL ON ALL FUNCTIONS IN SCHEMA @ FROM PUBLIC; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA @ TO app`,
		"app is the owner": `ALTER SCHEMA @ OWNER TO app; REVOKE ALL ON ALL FUNCTIONS IN SCHEMA @ FROM PUBLIC;
			DO $$ BEGIN EXECUTE (SELECT string_agg(format('ALTER %s OWNER TO app', name), ';') FROM (
				SELECT 'TABLE @.' || tablename FROM pg_tables WHERE schemaname = '@'
				UNION ALL SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc WHERE pronamespace = '@'::regnamespace) AS objects (name)); END $$`,
	} {
		t.Run(name, func(t *testing.T) {
			s := startFormat1Server(t)
			s.execScript("CREATE USER app PASSWORD 'secret'; CREATE USER other;" + grants)
			script, err := SQL(s.schema)
			s.must(err)
			s.execScript(script)
			s.assertQueryResult("SELECT count(*) FROM pg_proc WHERE pronamespace = '@'::regnamespace AND has_function_privilege('other', oid, 'EXECUTE')", 0)

			s.url = strings.Replace(s.url, "admin", "app:secret", 1)
			q, received := handleQueue(s.openBox())
			s.push(q, "allowed")
			s.assertReceived(received, "allowed")
		})
	}
}

func TestUpgradedSchemaHasCurrentFunctions(t *testing.T) {
	upgraded := startFormat1Server(t)
	created := upgraded.withNewSchema(t)
	readDefinitions := func(s fixture) (definitions map[string]string) {
		s.must(s.migrateSchema())
		s.must(s.openAppPool().QueryRow(t.Context(), `SELECT json_object_agg(proname, replace(pg_get_functiondef(oid), $1::text, ''))
			FROM pg_proc WHERE pronamespace = $1::text::regnamespace AND prosrc NOT LIKE 'BEGIN %'`, s.schema).Scan(&definitions))
		return definitions
	}
	if actual, expected := readDefinitions(upgraded), readDefinitions(created); len(actual) == 0 || !reflect.DeepEqual(actual, expected) {
		t.Errorf("got the functions %v, expected %v", actual, expected)
	}
}

// The jobs are the most expensive kind to convert: parked and failing, with a target and a TTL.
func TestUpgradeConvertsLargeStore(t *testing.T) {
	const jobCount = 100_000
	s := startFormat1Server(t)
	s.insertFormat1Jobs(jobCount)
	s.execScript(`UPDATE @.jobs SET target = 'target' || place % 100, ttl = 1e18 WHERE queue = 'q';
		INSERT INTO @.parked SELECT place, place, 0, 1, 'q', NULL, 'target:' || target, '[{"at":"2027-01-04T13:25:26Z","error":"it is down"}]'
		FROM @.jobs WHERE queue = 'q'`)
	start := time.Now()
	s.must(s.migrateSchema())
	t.Logf("upgraded %d jobs in %v", jobCount, time.Since(start))
	s.assertQueryResult("SELECT count(*) FROM @.parked WHERE queue = 'q' AND reason = 'target'", jobCount)
}
