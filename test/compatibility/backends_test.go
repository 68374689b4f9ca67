package compatibility

import (
	"bytes"
	"compress/gzip"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/postgres"
)

var discardLogs = later.Logger(slog.New(slog.DiscardHandler))

// A sqliteBackend is frozen as its database file.
type sqliteBackend struct{ file string }

func newSQLiteBackend(t *testing.T) backend {
	return sqliteBackend{filepath.Join(t.TempDir(), "later.db")}
}

func (s sqliteBackend) openBox() *later.Box {
	return must(later.Open(filepath.Dir(s.file), discardLogs))
}
func (sqliteBackend) compactQueue(*later.Queue[testJob]) {}
func (s sqliteBackend) dumpStore() []byte                { return must(os.ReadFile(s.file)) }
func (s sqliteBackend) restoreStore(dump []byte)         { mustSucceed(os.WriteFile(s.file, dump, 0o600)) }

// A postgresBackend is frozen as a dump of its schema, functions included.
type postgresBackend struct {
	t   *testing.T
	url string
}

func newPostgresBackend(t *testing.T) backend {
	return postgresBackend{t, testserver.StartPostgres(t).URL}
}

func (b postgresBackend) openBox() *later.Box              { return must(postgres.Open(b.url, discardLogs)) }
func (postgresBackend) compactQueue(*later.Queue[testJob]) {}

// unportableLines matches the lines of a dump that only psql, or only a newer server,
// accepts.
var unportableLines = regexp.MustCompile(`(?m)^(\\(un)?restrict |SET transaction_timeout ).*\n`)

func (b postgresBackend) dumpStore() []byte {
	pgDump := testutil.NewCommand(b.t, testserver.RequireProgram(b.t, "pg_dump"), "--no-owner", "--inserts", "--schema", postgres.DefaultSchema, b.url)
	pgDump.Stderr = b.t.Output()
	return unportableLines.ReplaceAll(must(pgDump.Output()), nil)
}

func (b postgresBackend) restoreStore(dump []byte) {
	conn := must(pgx.Connect(b.t.Context(), b.url))
	must(conn.PgConn().Exec(b.t.Context(), string(dump)).ReadAll())
	mustSucceed(conn.Close(b.t.Context()))
}

func compress(data []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	must(w.Write(data))
	mustSucceed(w.Close())
	return compressed.Bytes()
}

func decompress(compressed []byte) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(compressed)))))
}
