package sqlite

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	reserveFileName = "reserve"

	// reserveStepBytes is how much of the reserve is released at a time, and how much may be pushed
	// between two checks of it.
	reserveStepBytes = 1 << 20

	// reserveBaseBytes is reserved for owners' commits: receipts, failures and parked jobs.
	reserveBaseBytes = 3 * reserveStepBytes

	// diskFullCacheTTL is how long pushes are rejected without checking the disk again.
	diskFullCacheTTL = 100 * time.Millisecond
)

// A diskReserve is disk space preallocated in a separate file. Even deleting a job needs space, so a
// store that filled its disk could never drain. Pushes are admitted only while the reserve has its
// full size, and owners' commits may consume it.
//
// Callers must hold writer.leaderLock.
type diskReserve struct {
	dir string
	db  *conn

	creditBytes int // may be pushed before the next check
	rejection   error
	rejectUntil time.Time // when the cached rejection expires

	// isLow is set while the reserve is nearly exhausted, and suspends parking.
	isLow atomic.Bool
}

// spaceUsage is the disk usage of the database.
type spaceUsage struct {
	totalBytes         int64 // including pages that are only in the WAL
	freeBytes          int64 // in free pages
	pendingGrowthBytes int64 // by which the next checkpoint grows the file
}

func (r *diskReserve) readSpaceUsage() (s spaceUsage, err error) {
	_, err = queryRow(r.db, `SELECT page_count * page_size, freelist_count * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`, nil, &s.totalBytes, &s.freeBytes)
	s.pendingGrowthBytes = max(0, s.totalBytes-getFileSize(filepath.Join(r.dir, databaseFileName)))
	return s, err
}

func getFileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (r *diskReserve) path() string { return filepath.Join(r.dir, reserveFileName) }

// admitBytes rejects a push of bytes that would leave too little disk space to drain the store.
func (r *diskReserve) admitBytes(bytes int) (rejection, err error) {
	switch {
	case bytes <= r.creditBytes:
		r.creditBytes -= bytes
		return nil, nil
	case time.Now().Before(r.rejectUntil):
		return r.rejection, nil
	}
	s, err := r.readSpaceUsage()
	if err != nil {
		return nil, err
	}
	// Free pages count as available space, but the WAL can use only the reserve.
	needed := reserveBaseBytes + s.pendingGrowthBytes + int64(bytes+reserveStepBytes) - s.freeBytes
	if held, err := r.growTo(max(needed, reserveBaseBytes)); held < needed {
		rejection = fmt.Errorf("%w: the disk has no room beyond what is kept for delivering the stored jobs: %w", store.ErrFull, err)
		if bytes <= reserveStepBytes { // caching a large job's rejection would reject small jobs too
			r.rejection, r.rejectUntil = rejection, time.Now().Add(diskFullCacheTTL)
		}
		r.shrinkTo(max(needed-int64(bytes), reserveBaseBytes))
		return rejection, nil
	}
	r.creditBytes = reserveStepBytes
	return nil, nil
}

// growTo extends the reserve to size, and returns the size reached.
func (r *diskReserve) growTo(size int64) (int64, error) {
	held := getFileSize(r.path())
	if held >= size {
		return held, nil
	}
	f, err := os.OpenFile(r.path(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return held, err
	}
	chownToDatabaseOwner(r.dir, r.path())
	n, err := io.CopyN(f, rand.Reader, size-held) // zeros occupy no space on a compressing file system
	return held + n, errors.Join(err, f.Close())
}

// shrinkTo truncates the reserve to size, and reports whether that released space.
func (r *diskReserve) shrinkTo(size int64) bool {
	return getFileSize(r.path()) > size && os.Truncate(r.path(), size) == nil
}

// releaseStep releases reserveStepBytes, and reports whether there was any to release. The step is
// small because other programs may take the released space.
func (r *diskReserve) releaseStep() bool {
	r.creditBytes = 0
	return r.shrinkTo(max(0, getFileSize(r.path())-reserveStepBytes))
}

// recoverFromDiskFull checkpoints the WAL so that its space can be reused, releasing as much of the
// reserve as that needs.
func (r *diskReserve) recoverFromDiskFull() (err error) {
	for released := r.releaseStep(); ; released = r.releaseStep() {
		if err = checkpointWAL(r.db); !isDiskFull(err) || !released {
			r.updateIsLow()
			return err
		}
	}
}

func (r *diskReserve) updateIsLow() {
	if s, err := r.readSpaceUsage(); err == nil {
		r.isLow.Store(getFileSize(r.path())+s.freeBytes-s.pendingGrowthBytes < reserveBaseBytes/2)
	}
}

func checkpointWAL(db *conn) error { return db.exec("PRAGMA wal_checkpoint(PASSIVE)") }
