package kafka

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// A tempDirectory holds the mirrors of one store. The operating system releases its lock when the process
// exits, which lets another process detect a directory that a crash left behind.
type tempDirectory struct {
	path string
	lock *flock.Flock
}

const (
	tempDirectoryPrefix = "later-kafka-"
	lockFileName        = "lock"
	lockedMarkerName    = "locked" // created once the lock is held
)

func createTempDirectory(parent string) (d tempDirectory, err error) {
	if parent, err = filepath.Abs(parent); err != nil {
		return d, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return d, err
	}
	removeAbandonedDirectories(parent)
	if d.path, err = os.MkdirTemp(parent, tempDirectoryPrefix); err != nil {
		return d, err
	}
	d.lock = flock.New(filepath.Join(d.path, lockFileName))
	if err := d.lock.Lock(); err != nil {
		return d, err
	}
	return d, os.Mkdir(filepath.Join(d.path, lockedMarkerName), 0o700)
}

// removeAbandonedDirectories removes the directories in parent whose process has exited. It ignores errors.
func removeAbandonedDirectories(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), tempDirectoryPrefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		if _, err := os.Stat(filepath.Join(dir, lockedMarkerName)); err != nil {
			continue
		}
		candidate := tempDirectory{dir, flock.New(filepath.Join(dir, lockFileName), flock.SetFlag(os.O_RDONLY))}
		if acquired, _ := candidate.lock.TryLock(); acquired {
			_ = candidate.remove()
		}
	}
}

func (d tempDirectory) remove() error {
	if d.lock == nil {
		return nil
	}
	// Windows cannot remove an open file, so unlock first. Without the marker no other process removes the
	// directory meanwhile.
	_ = os.Remove(filepath.Join(d.path, lockedMarkerName))
	return errors.Join(d.lock.Unlock(), os.RemoveAll(d.path))
}
