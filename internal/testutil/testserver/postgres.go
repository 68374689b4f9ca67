//go:build unix

package testserver

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later/internal/testutil"
)

// PostgresVariable is the environment variable with the URL of an existing server
// for the tests to use, whose user may create schemas. Tests that restart a server
// still start their own.
const PostgresVariable = "LATER_TEST_POSTGRES"

// PostgresURL returns the URL of a database that lasts as long as the test.
func PostgresURL(tb testing.TB) string {
	tb.Helper()
	if url := os.Getenv(PostgresVariable); url != "" {
		return url
	}
	return StartPostgres(tb).URL
}

// A Postgres is a server dedicated to one test. Its superuser needs no password,
// and other users do.
type Postgres struct {
	URL           string
	Address       string
	tb            testing.TB
	dataDirectory string
	port          string
	cmd           *exec.Cmd
}

// StartPostgres runs a new server until the test ends.
func StartPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	p := newPostgres(tb)
	p.initDataDirectory("initdb", "-E", "UTF8", "--no-locale")
	p.WriteFile("pg_hba.conf", "host all,replication admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
	p.Start()
	return p
}

// StartStandby runs a standby from a base backup of the server. It does not
// replicate later changes.
func (p *Postgres) StartStandby() *Postgres {
	p.tb.Helper()
	standby := newPostgres(p.tb)
	standby.initDataDirectory("pg_basebackup", "-h", "127.0.0.1", "-p", p.port, "--checkpoint=fast")
	standby.WriteFile("standby.signal", "")
	standby.Start()
	return standby
}

func newPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	address := findFreeAddress(tb)
	p := &Postgres{URL: "postgres://admin@" + address + "/postgres?sslmode=disable", Address: address, tb: tb, dataDirectory: createUnprivilegedDirectory(tb)}
	_, p.port, _ = net.SplitHostPort(address)
	tb.Cleanup(p.Crash)
	return p
}

// initDataDirectory populates the data directory with program: initdb or pg_basebackup.
func (p *Postgres) initDataDirectory(program string, args ...string) {
	p.tb.Helper()
	args = append(args, "-D", p.dataDirectory, "-U", "admin", "--no-sync")
	cmd := dropPrivileges(p.tb, p.dataDirectory, testutil.NewCommand(p.tb, RequireProgram(p.tb, program), args...))
	if output, err := cmd.CombinedOutput(); err != nil {
		p.tb.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// WriteFile writes a file in the data directory.
func (p *Postgres) WriteFile(name, content string) {
	p.tb.Helper()
	if err := os.WriteFile(filepath.Join(p.dataDirectory, name), []byte(content), 0o644); err != nil {
		p.tb.Fatal(err)
	}
}

// Start starts or restarts the server, and waits until it accepts connections.
func (p *Postgres) Start() {
	p.tb.Helper()
	cmd := newServerCommand(RequireProgram(p.tb, "postgres"), "-D", p.dataDirectory, "-h", "127.0.0.1", "-p", p.port, "-k", "",
		"-c", "max_connections=300", "-c", "log_min_messages=panic")
	cmd.Stderr = p.tb.Output()
	if err := dropPrivileges(p.tb, p.dataDirectory, cmd).Start(); err != nil {
		p.tb.Fatal(err)
	}
	p.cmd = cmd
	waitUntilReady(p.tb, "PostgreSQL", func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, p.URL)
		if err == nil {
			_ = conn.Close(ctx)
		}
		return err
	})
}

// Crash stops the server in immediate mode, without a checkpoint or an orderly disconnect.
func (p *Postgres) Crash() {
	if p.cmd != nil {
		stopServer(p.cmd, syscall.SIGQUIT)
		p.cmd = nil
	}
}

// StartPgBouncer runs PgBouncer in transaction mode in front of databaseURL until
// the test ends, and returns the pooled URL.
func StartPgBouncer(tb testing.TB, databaseURL string) string {
	tb.Helper()
	program := RequireProgram(tb, "pgbouncer")
	server, err := pgx.ParseConfig(databaseURL)
	if err != nil {
		tb.Fatal(err)
	}
	target := fmt.Sprintf("host=%s port=%d dbname=%s user=%s", server.Host, server.Port, server.Database, server.User)
	if server.Password != "" {
		target += " password=" + server.Password
	}
	dir, address := createUnprivilegedDirectory(tb), findFreeAddress(tb)
	_, port, _ := net.SplitHostPort(address)
	config := filepath.Join(dir, "pgbouncer.ini")
	err = os.WriteFile(config, fmt.Appendf(nil, `[databases]
pooled = %s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
max_client_conn = 500
`, target, port), 0o644)
	if err != nil {
		tb.Fatal(err)
	}
	startServer(tb, dropPrivileges(tb, dir, newServerCommand(program, "--quiet", config)), address)
	return (&url.URL{Scheme: "postgres", User: url.User(server.User), Host: address, Path: "pooled", RawQuery: "sslmode=disable"}).String()
}

// dropPrivileges makes cmd run in dir as a non-root user, since these programs
// refuse to run as root.
func dropPrivileges(tb testing.TB, dir string, cmd *exec.Cmd) *exec.Cmd {
	tb.Helper()
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: lookupUnprivilegedUser(tb)}
	return cmd
}

func createUnprivilegedDirectory(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("", "later-server") // other users cannot access the parent of tb.TempDir
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	if owner := lookupUnprivilegedUser(tb); owner != nil {
		if err := os.Chown(dir, int(owner.Uid), int(owner.Gid)); err != nil {
			tb.Fatal(err)
		}
	}
	return dir
}

// lookupUnprivilegedUser returns the credential of the user "nobody", or nil
// unless this process is root.
func lookupUnprivilegedUser(tb testing.TB) *syscall.Credential {
	tb.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	u, err := user.Lookup("nobody")
	if err != nil {
		tb.Fatal(err)
	}
	uid, _ := strconv.Atoi(u.Uid)
	gid, _ := strconv.Atoi(u.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
