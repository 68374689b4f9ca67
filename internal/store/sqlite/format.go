package sqlite

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"

	"github.com/later-queue/later/internal/store"
)

const (
	databaseFileName = "later.db"
	walFileName      = databaseFileName + "-wal"
	lockDir          = "locks" // never delete its files: two processes could then lock different inodes

	applicationID = 0x4c617472 // "Latr"
)

// createStoreDirectory durably creates dir and its lock directory, and returns the absolute path.
func createStoreDirectory(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("the directory name is empty")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	var created []string
	for d := dir; !pathExists(d) && d != filepath.Dir(d); d = filepath.Dir(d) {
		created = append(created, d)
	}
	if err := os.MkdirAll(filepath.Join(dir, lockDir), 0o700); err != nil {
		return "", err
	}
	for _, d := range created {
		if err := syncDir(filepath.Dir(d)); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// syncDir makes the entries of dir durable.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a directory
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// openDatabase creates the database in dir or checks its format, applies the missing migrations, and
// returns the write connection.
func openDatabase(dir string, opts Options, migrations migrationList) (*conn, error) {
	lock := flock.New(filepath.Join(dir, lockDir, "open"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer func() { _ = lock.Unlock() }()
	chownToDatabaseOwner(dir, filepath.Dir(lock.Path()), lock.Path())

	if err := createDatabaseFile(dir); err != nil {
		return nil, err
	}
	version, err := checkFormat(dir, migrations)
	if err != nil {
		return nil, err
	}

	// fdatasync is as durable as fsync, and saves the journal write for the file's timestamp. Where it is
	// unavailable, SQLite keeps its default.
	_, _ = sqlite.Fdatasync(true)

	synchronous := "synchronous(FULL)"
	if opts.NoSync {
		synchronous = "synchronous(NORMAL)"
	}
	pragmas := []string{busyTimeoutPragma, "journal_mode(WAL)", synchronous,
		"fullfsync(1)", // on macOS, fsync does not flush the drive's cache
		"cache_size(-8192)", "temp_store(MEMORY)", "journal_size_limit(67108864)"}
	if version == 0 {
		pragmas = append([]string{"auto_vacuum(INCREMENTAL)"}, pragmas...)
	}
	db, err := connect(dir, "rw", pragmas...)
	if err != nil {
		return nil, err
	}
	if err := migrations.migrate(db, version); err != nil {
		return nil, errors.Join(err, db.close())
	}
	// The UPDATE changes nothing, but fails if the file is read-only.
	// From here on, [beginTransaction] retries when another process holds the write lock.
	if err := db.exec("UPDATE queues SET id = id WHERE 0; PRAGMA busy_timeout = 0"); err != nil {
		return nil, errors.Join(err, db.close())
	}
	if !opts.NoSync && !opts.Existing {
		preallocateWAL(db, dir)
	}
	return db, nil
}

// checkpointInheritedWAL checkpoints the write-ahead log (WAL) of the previous process. If an fsync of
// it failed, some frames are only in the OS page cache, and a power failure would lose every commit
// appended after them.
func checkpointInheritedWAL(db *conn, dir string) error {
	err := checkpointWAL(db)
	if isDiskFull(err) {
		err = (&diskReserve{dir: dir, db: db}).recoverFromDiskFull()
	}
	if isDiskFull(err) { // an operator must be able to inspect a store on a full disk
		return nil
	}
	return err
}

// walPreallocatedBytes slightly exceeds the WAL size at which SQLite checkpoints and restarts it.
const walPreallocatedBytes = 4<<20 + 256<<10

// preallocateWAL extends the WAL to walPreallocatedBytes. An fsync that grows a file also writes the
// file system's journal, and takes 50% longer. SQLite ignores the zeros, like any frame with an
// invalid checksum. Errors are ignored: the WAL then grows on demand.
func preallocateWAL(db *conn, dir string) {
	if db.exec("BEGIN IMMEDIATE") != nil { // excludes other processes from writing to the WAL
		return
	}
	defer func() { _ = db.exec("ROLLBACK") }()

	log, err := os.OpenFile(filepath.Join(dir, walFileName), os.O_WRONLY, 0) // SQLite holds no lock on it
	if err != nil {
		return
	}
	defer func() { _ = log.Close() }()

	// Write single pages: the OS caches a file in folios as large as the writes that filled it, and fsync
	// writes whole folios.
	page := make([]byte, pageSize)
	size, err := log.Seek(0, io.SeekEnd)
	for ; err == nil && size < walPreallocatedBytes; size += int64(len(page)) {
		_, err = log.Write(page)
	}
	_ = log.Sync()
}

// createDatabaseFile creates the file with mode 0600, if it is missing. It must not open an existing
// file: closing the descriptor would release this process's POSIX locks on it.
func createDatabaseFile(dir string) error {
	f, err := os.OpenFile(filepath.Join(dir, databaseFileName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), syncDir(dir))
}

// selectReadMode returns the open mode that leaves dir unmodified. On close, a read-write connection
// checkpoints an existing WAL, and a read-only one leaves behind the empty WAL that it created.
func selectReadMode(dir string) string {
	if pathExists(filepath.Join(dir, walFileName)) {
		return "ro"
	}
	return "rw"
}

// checkStoreExists returns nil if dir holds a store that migrations supports. It modifies nothing.
func checkStoreExists(dir string, migrations migrationList) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := checkFileExists(dir); err != nil {
		return err
	}
	version, err := checkFormat(dir, migrations)
	if err == nil && version == 0 {
		return fmt.Errorf("%w: %s is empty", store.ErrNoStore, databaseFileName)
	}
	return err
}

func checkFileExists(dir string) error {
	if !pathExists(dir) {
		return fmt.Errorf("%w: the directory does not exist", store.ErrNoStore)
	}
	_, err := os.Stat(filepath.Join(dir, databaseFileName))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the directory has no %s", store.ErrNoStore, databaseFileName)
	}
	return err // SQLite's own error would omit the cause
}

// checkFormat is [readFormatVersion] for the database in dir. It modifies nothing.
func checkFormat(dir string, migrations migrationList) (version int, err error) {
	db, err := connect(dir, selectReadMode(dir), busyTimeoutPragma)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.close()) }()
	return readFormatVersion(db, migrations)
}
