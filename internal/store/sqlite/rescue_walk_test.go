package sqlite

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// checkScanBounds asserts that the page reads and decoded bytes of each b-tree
// scan of the store in dir are linear in fileSize.
func checkScanBounds(t *testing.T, dir string, fileSize int) {
	t.Helper()
	db, _, err := openDamaged(dir, t.TempDir(), embeddedMigrations())
	must(t, err)
	defer func() { must(t, db.close()) }()
	maxReads, maxBytes := (1+maxPageReuse)*(fileSize/pageSize+1), maxPageReuse*fileSize
	for name, kind := range rescuedBtrees {
		var blob []byte
		columns := make([]any, 16)
		columns[11], columns[15] = &blob, &blob // the payloads of jobs and dead
		if name == "pending_jobs" {
			columns = columns[:12]
		}
		s, byteCount := newBtreeScan(db, name, kind), 0
		must(t, s.visitRows(t.Context(), nil, columns, func() error {
			if byteCount += len(blob) + 6; byteCount > maxBytes {
				t.Fatalf("%s: decoded more than %d bytes", name, maxBytes)
			}
			return nil
		}))
		if s.pageReads > maxReads {
			t.Fatalf("%s: %d page reads, expected at most %d", name, s.pageReads, maxReads)
		}
	}
}

// The scans list columns in storage order, which must match the migrations.
func TestRescueCopiesEveryColumnIncludingRowsInWAL(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "rescued")
	must(t, os.WriteFile(filepath.Join(from, databaseFileName), buildRescueFixture(t).file, 0o600))
	source := openSQLClient(t, from) // stays open, so that these changes are only in the log
	mustExec(t, source, `UPDATE pending_jobs SET trace = printf('%5000d', seq); UPDATE receipts SET ended = -seq;
		UPDATE queues SET done = 7, forgotten = 8;
		UPDATE tokens SET fingerprint = CAST(printf('%2000d', seq) AS BLOB) WHERE seq % 3 = 0`)
	_, err := Rescue(t.Context(), from, to, func(int) {})
	must(t, err)
	target := openSQLClient(t, to)
	for table, columns := range map[string]string{
		"queues":       "id, name, last_seq, pending, dead, done, forgotten",
		"controls":     "queue, paused, coalesce(profile,'')",
		"pending_jobs": "seq, first_seq, " + jobColumns,
		"dead":         "seq, state, ended, attempts, failures, " + jobColumns,
		"receipts":     "seq, state, ended, attempts, origin, pushed, key, token",
		"tokens":       "queue, token, origin, seq, fingerprint",
	} {
		query := `SELECT group_concat(quote(` + strings.ReplaceAll(columns, ", ", ") || ',' || quote(") + `)) FROM ` + table
		var expected, actual string
		must(t, source.QueryRowContext(t.Context(), query).Scan(&expected))
		must(t, target.QueryRowContext(t.Context(), query).Scan(&actual))
		if actual != expected {
			t.Errorf("the rows of %s differ from the source", table)
		}
	}
}
