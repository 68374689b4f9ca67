package sqlite

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/later-queue/later/internal/store"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// A migrationList holds SQL scripts in order: element i upgrades format version i to i+1.
//
// To change the format, add the next numbered file to migrations/, and never edit the statements
// of a released one. A script:
//   - runs in a transaction, so it must not use BEGIN, COMMIT or VACUUM;
//   - must be deterministic, because each [Replica] runs it separately;
//   - may run while a process of the previous release has the store open;
//   - needs a matching change to [Rescue] and [OpenSnapshot], which read every version, if it
//     changes a table that they read.
type migrationList []string

// embeddedMigrations returns the migrations of this build.
func embeddedMigrations() migrationList {
	migrations, err := loadMigrations(migrationFiles)
	if err != nil {
		panic(err) // the files are compiled in, so every test fails too
	}
	return migrations
}

// loadMigrations reads migrations/NNNN_name.sql. The numbers must be consecutive from 1.
func loadMigrations(files fs.FS) (migrationList, error) {
	paths, err := fs.Glob(files, "migrations/*.sql") // sorted
	if err != nil {
		return nil, err
	}
	var migrations migrationList
	for i, path := range paths {
		if prefix := fmt.Sprintf("migrations/%04d_", i+1); !strings.HasPrefix(path, prefix) {
			return nil, fmt.Errorf("migration %q is out of sequence: expected the prefix %q", path, prefix)
		}
		script, err := fs.ReadFile(files, path)
		if err != nil {
			return nil, err
		}
		migrations = append(migrations, string(script))
	}
	return migrations, nil
}

func (m migrationList) latestVersion() int { return len(m) }

// migrate upgrades db from version to the latest. Each migration commits atomically with its
// version number, so after a failure or a crash the next call resumes with that migration.
// The caller must have held the lock file "open" since it read version.
func (m migrationList) migrate(db *conn, version int) error {
	for ; version < m.latestVersion(); version++ {
		if err := applyMigration(db, m[version], version+1); err != nil {
			return fmt.Errorf("cannot migrate to format version %d: %w", version+1, err)
		}
	}
	return nil
}

func applyMigration(db *conn, script string, version int) error {
	setVersion := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, version)
	if err := db.exec("PRAGMA busy_timeout = 0"); err != nil {
		return err
	}
	if err := beginTransaction(context.Background(), db); err != nil { // a process of the previous release may be writing
		return err
	}
	for _, statement := range []string{"PRAGMA " + busyTimeoutPragma, script, setVersion, "COMMIT"} {
		if err := db.exec(statement); err != nil {
			_ = db.exec("ROLLBACK") // fails only if no transaction is open
			return err
		}
	}
	return nil
}

// readFormatVersion returns the format version of db, or 0 if db is empty. It fails
// if db is not a Later store, or is newer than migrations.
func readFormatVersion(db *conn, migrations migrationList) (version int, err error) {
	var application int
	var isEmpty bool
	if _, err := queryRow(db, `SELECT * FROM pragma_application_id, pragma_user_version, (SELECT count(*) = 0 FROM sqlite_schema)`,
		nil, &application, &version, &isEmpty); err != nil {
		return 0, fmt.Errorf("%s: %w", databaseFileName, err)
	}
	switch {
	case isEmpty && application == 0 && version == 0:
		return 0, nil
	case application != applicationID:
		return 0, fmt.Errorf("%s is not a Later store", databaseFileName)
	}
	if err := store.CheckFormatVersion(version, migrations.latestVersion()); err != nil {
		return 0, fmt.Errorf("it %w", err)
	}
	return max(version, 1), nil // migration 1 set application_id, so a lower version is a corrupt header
}
