//go:build unix

package sqlite

import (
	"os"
	"path/filepath"
	"syscall"
)

// chownToDatabaseOwner, when run as root, gives paths the owner of the database in dir, as SQLite does
// for its WAL. Otherwise a command run with sudo would create files that the handler cannot open.
func chownToDatabaseOwner(dir string, paths ...string) {
	if os.Geteuid() != 0 {
		return
	}
	info, err := os.Stat(filepath.Join(dir, databaseFileName))
	if err != nil {
		return
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, path := range paths {
		_ = os.Lchown(path, int(owner.Uid), int(owner.Gid)) // fails on file systems without ownership
	}
}
