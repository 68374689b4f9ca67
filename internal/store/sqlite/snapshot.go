package sqlite

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/later-queue/later/internal/store"
)

// A Snapshot is a read-only, point-in-time view of a store that may be in use. It is not safe for
// concurrent use.
type Snapshot struct {
	db    *conn
	store *Store // has only readers, and db is the only one

	version int // of the format
}

// format1ViewsSQL presents the tables of format 1 to the queries of format 2, for one connection.
// A view has no index, so the sets FailingJobs and KeyQueueJobs cannot be listed.
const format1ViewsSQL = `CREATE TEMP VIEW pending_jobs AS SELECT * FROM main.jobs;
	CREATE TEMP VIEW parked AS SELECT *, NULL AS reason, NULL AS metadata FROM main.parked`

// OpenSnapshot opens the store in dir, which must exist. It does not migrate an older format.
func OpenSnapshot(dir string) (*Snapshot, error) {
	migrations := embeddedMigrations()
	db, err := connectToExisting(dir, migrations)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store in %q: %w", dir, err)
	}
	version, err := beginSnapshot(db, migrations)
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	readers := newPoolWithSize(1, func(context.Context) (*conn, error) { return db, nil })
	return &Snapshot{db: db, store: &Store{dir: dir, readers: readers}, version: version}, nil
}

// beginSnapshot starts the read transaction, and returns the format version that it sees.
func beginSnapshot(db *conn, migrations migrationList) (version int, err error) {
	if err := db.exec(`BEGIN`); err != nil {
		return 0, err
	}
	if version, err = readFormatVersion(db, migrations); err != nil {
		return 0, err
	}
	if err := checkSchema(db, migrations[:version]); err != nil {
		return 0, err
	}
	if version == 1 {
		if err := db.exec(format1ViewsSQL); err != nil {
			return 0, err
		}
	}
	return version, db.exec(`PRAGMA query_only = 1`)
}

// Close ends the read transaction, during which the store's WAL cannot restart and keeps growing.
func (s *Snapshot) Close() error { return s.db.close() }

// ListQueues is [store.Store.ListQueues].
func (s *Snapshot) ListQueues(ctx context.Context) ([]store.Overview, error) {
	return s.store.ListQueues(ctx)
}

// ListJobs is [store.Store.ListJobs].
func (s *Snapshot) ListJobs(ctx context.Context, queue string, query store.Query) ([]store.Record, error) {
	return s.store.ListJobs(ctx, queue, query)
}

// IsDamage reports whether an error says that the file itself is damaged.
func IsDamage(err error) bool {
	return primaryCode(err) == sqlite3.SQLITE_CORRUPT || primaryCode(err) == sqlite3.SQLITE_NOTADB || errors.Is(err, errSchemaDamaged)
}

// A tableInvariant counts the rows that violate an invariant between tables.
type tableInvariant struct{ violation, countSQL string }

// tableInvariants hold in every format.
var tableInvariants = []tableInvariant{
	{"jobs or receipts that belong to no queue", `SELECT count(*) FROM
		(SELECT seq FROM pending_jobs UNION ALL SELECT seq FROM dead UNION ALL SELECT seq FROM receipts) WHERE seq >> 47 NOT IN (SELECT id FROM queues)`},
	{"queues that have no row in controls", `SELECT count(*) FROM queues WHERE id NOT IN (SELECT queue FROM controls)`},
	{"rows of parked that have no job", `SELECT count(*) FROM parked LEFT JOIN pending_jobs USING (seq) WHERE pending_jobs.seq IS NULL`},
	{"jobs that are parked under another queue or key", `SELECT count(*) FROM parked JOIN pending_jobs USING (seq) WHERE queue != seq >> 47 OR line != key`},
	{"jobs that would never be read, being below the checkpoint and not parked", `SELECT count(*)
		FROM queues JOIN pending_jobs ON seq > id << 47 AND seq <= floor_seq WHERE seq NOT IN (SELECT seq FROM parked)`},
	{"jobs that are in two states at once", `SELECT (SELECT count(*) FROM dead JOIN receipts USING (seq)) + count(*) FROM pending_jobs
		WHERE coalesce(first_seq, seq) IN (SELECT seq FROM dead) OR coalesce(first_seq, seq) IN (SELECT seq FROM receipts)`},
	{"jobs that do not hold their token", `SELECT count(*) FROM
		(SELECT coalesce(first_seq, seq) AS seq, token FROM pending_jobs UNION ALL SELECT seq, token FROM dead) AS j
		WHERE token IS NOT NULL AND NOT EXISTS (SELECT 1 FROM tokens AS t WHERE queue = j.seq >> 47 AND t.token = j.token AND t.seq = j.seq)`},
}

var format2Invariants = []tableInvariant{
	{"targets whose counters differ from their pending jobs", `SELECT count(*) FROM (SELECT 1 FROM (
			SELECT queue, target, pending, bytes FROM target_usage
			UNION ALL SELECT id, target, -1, -` + jobSizeSQL + ` FROM queues CROSS JOIN pending_jobs ON seq > id << 47 AND seq <= last_seq WHERE target IS NOT NULL
		) GROUP BY queue, target HAVING sum(pending) != 0 OR sum(bytes) != 0)`},
}

// CheckFile returns the problems in the file's pages and indexes or, if there are none, the violated
// table invariants. It does not verify job checksums. It calls onProgress periodically.
func (s *Snapshot) CheckFile(ctx context.Context, onProgress func()) (problems []string, err error) {
	var findings string
	err = s.db.queryRowWithProgress(ctx, onProgress, `SELECT group_concat(integrity_check, char(10))
		FROM (SELECT * FROM pragma_integrity_check LIMIT 20) WHERE integrity_check != 'ok'`, nil, &findings)
	for finding := range strings.Lines(findings) {
		if !strings.HasPrefix(finding, "***") { // a heading
			problems = append(problems, databaseFileName+": "+strings.TrimSpace(finding))
		}
	}
	if err != nil || len(problems) > 0 {
		return problems, err
	}
	invariants := tableInvariants
	if s.version >= 2 {
		invariants = slices.Concat(invariants, format2Invariants)
	}
	for _, rule := range invariants {
		var n int
		if err := s.db.queryRowWithProgress(ctx, onProgress, rule.countSQL, nil, &n); err != nil {
			return problems, err
		}
		if n > 0 {
			problems = append(problems, fmt.Sprintf("%s: %d", rule.violation, n))
		}
	}
	return problems, nil
}

// connectToExisting opens a read connection to the store in dir, without migrating it.
func connectToExisting(dir string, migrations migrationList) (*conn, error) {
	if err := checkStoreExists(dir, migrations); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return connect(dir, selectReadMode(dir), busyTimeoutPragma)
}
