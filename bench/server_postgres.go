package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// postgres has buffers and WAL large enough that no run waits for an eviction
// or a checkpoint. Its durability settings are left at their defaults, all on.
type postgres struct{}

func formatPostgresURL(addr string) string {
	return "postgres://bench@" + addr + "/postgres?sslmode=disable"
}

func (postgres) findProgram() (string, error) {
	if program, err := exec.LookPath("postgres"); err == nil {
		return filepath.EvalSymlinks(program)
	}
	// Debian keeps the server's programs off the PATH.
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(found) > 0 {
		return found[len(found)-1], nil
	}
	return "", errors.New(`PostgreSQL is not installed: run "apt-get install postgresql", or put postgres and initdb on the PATH`)
}

func (postgres) prepareCommand(ctx context.Context, program, dir, port string) (*exec.Cmd, error) {
	owner, err := chownToUnprivilegedUser(dir)
	if err != nil {
		return nil, err
	}
	asOwner := func(program string, args ...string) *exec.Cmd {
		cmd := newCommand(ctx, program, args...)
		cmd.Dir, cmd.SysProcAttr.Credential = dir, owner
		return cmd
	}
	// --no-sync covers initdb's own files only; each run syncs the disk before it is timed.
	initdb := asOwner(filepath.Join(filepath.Dir(program), "initdb"),
		"-D", dir, "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb (its user must be able to reach -dir): %w\n%s", err, output)
	}
	return asOwner(program, "-D", dir, "-h", loopback, "-p", port, "-k", "",
		"-c", "shared_buffers=512MB", "-c", "max_wal_size=8GB", "-c", "jit=off"), nil
}

// chownToUnprivilegedUser makes "nobody" the owner of dir if this process is root, because
// PostgreSQL refuses to run as root. It returns that user's credential, or nil if this process is
// not root.
func chownToUnprivilegedUser(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

func (postgres) ping(ctx context.Context, addr string) error {
	conn, err := pgx.Connect(ctx, formatPostgresURL(addr))
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
