//go:build unix

package postgres

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/later-queue/later"
)

// extraMigration fails if it runs twice. The sleep makes concurrent openers overlap.
const extraMigration = `
ALTER TABLE jobs ADD COLUMN extra int;
CREATE FUNCTION count_jobs() RETURNS bigint LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  RETURN (SELECT count(*) FROM jobs WHERE extra IS NULL);
END $$;
SELECT pg_sleep(0.2);
`

// migrateSchema opens and closes a store with the embedded migrations followed by extra.
func (s fixture) migrateSchema(extra ...string) error {
	opened, err := s.config().open(s.Context(), append(loadMigrations(), extra...))
	if err != nil {
		return err
	}
	return opened.Close()
}

func (s fixture) assertQueryResult(query string, expected int) {
	s.Helper()
	var actual int
	s.must(s.openAppPool().QueryRow(s.Context(), strings.ReplaceAll(query, "@", s.schema)).Scan(&actual))
	if actual != expected {
		s.Fatalf("%s: got %d, expected %d", query, actual, expected)
	}
}

func (s fixture) assertExtraMigrationCount(expected int) {
	s.Helper()
	s.assertQueryResult("SELECT version FROM @.format", len(loadMigrations())+expected)
}

func (s fixture) createSchemaWithJob() {
	s.Helper()
	box := s.openBox()
	s.push(later.Producer[string](box, "q"), "kept")
	s.must(box.Close())
}

// loadMigrations stops at the first missing number, so a misnamed directory would be ignored.
func TestMigrationDirectoriesAreConsecutive(t *testing.T) {
	directories, err := fs.Glob(sqlFiles, "sql/[0-9]*")
	if count := len(loadMigrations()); err != nil || count != len(directories) {
		t.Fatalf("got %d migrations from the directories %v, error %v", count, directories, err)
	}
}

func testMigrationAppliesOnceAndKeepsData(s fixture) {
	s.createSchemaWithJob()
	var openers sync.WaitGroup
	for range 6 {
		openers.Go(func() {
			if err := s.migrateSchema(extraMigration); err != nil {
				s.Error(err)
			}
		})
	}
	openers.Wait()
	s.assertExtraMigrationCount(1)
	s.assertQueryResult("SELECT @.count_jobs()", 1)

	s.assertErrorContains(s.migrateSchema(), "use a newer Later")
	s.assertExtraMigrationCount(1)

	upgraded, err := s.config().open(s.Context(), append(loadMigrations(), extraMigration, "ALTER TABLE jobs DROP COLUMN extra;"))
	s.must(err)
	_, received := handleQueue(s.newBoxOn(upgraded))
	s.assertReceived(received, "kept")
	s.assertExtraMigrationCount(2)
}

func testNewSchemaRunsAllMigrations(s fixture) {
	s.must(s.migrateSchema(extraMigration))
	s.assertExtraMigrationCount(1)
	s.assertQueryResult("SELECT @.count_jobs()", 0)
}

func testFailedMigrationRollsBack(s fixture) {
	const failingMigration = "DELETE FROM jobs; SELECT 1 / 0;"
	s.assertErrorContains(s.migrateSchema(failingMigration), "division by zero")
	s.assertQueryResult("SELECT count(*) FROM pg_namespace WHERE nspname = '@'", 0)

	s.createSchemaWithJob()
	s.assertErrorContains(s.migrateSchema(extraMigration, failingMigration), "division by zero")
	s.assertExtraMigrationCount(0)
	s.must(s.migrateSchema(extraMigration)) // fails if its column remained
	s.assertQueryResult("SELECT @.count_jobs()", 1)
}

func testManualScriptUpgradesSchema(s fixture) {
	s.createSchemaWithJob()
	script := append(loadMigrations(), extraMigration).buildScript(s.schema)
	for range 2 {
		s.execScript(script)
		s.assertExtraMigrationCount(1)
	}
	s.assertQueryResult("SELECT @.count_jobs()", 1)
}

func TestMigrationWithoutPrivilegeRefersToLaterSchema(t *testing.T) {
	s, _ := startDedicatedServer(t)
	s.createSchemaWithJob()
	s.execScript(`CREATE USER app PASSWORD 'secret'; GRANT USAGE ON SCHEMA @ TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA @ TO app`)
	limited := s
	limited.url = strings.Replace(s.url, "admin", "app:secret", 1)
	version := len(loadMigrations())
	s.assertErrorContains(limited.migrateSchema(extraMigration), fmt.Sprintf(`version %d to %d (run "later schema"`, version, version+1))
	s.assertExtraMigrationCount(0)

	script := append(loadMigrations(), extraMigration).buildScript(s.schema)
	s.execScript(script)
	s.must(limited.migrateSchema(extraMigration))
}
