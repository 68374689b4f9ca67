package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Backup copies a consistent snapshot of the store in dir to the new directory to, and returns its
// size in bytes. The store may be in use. The copy is created atomically and durably, and keeps the
// source's format version. progress receives the bytes written and an estimate of the total.
func Backup(ctx context.Context, dir, to string, progress func(bytes, totalBytes int64)) (size int64, err error) {
	return backUpStore(ctx, dir, to, progress, embeddedMigrations())
}

func backUpStore(ctx context.Context, dir, to string, progress func(bytes, totalBytes int64), migrations migrationList) (size int64, err error) {
	db, err := connectToExisting(dir, migrations)
	if err != nil {
		return 0, fmt.Errorf("cannot open the store in %q: %w", dir, err)
	}
	defer func() { err = errors.Join(err, db.close()) }()
	if size, err = writeBackup(ctx, db, to, progress); err != nil {
		return 0, fmt.Errorf("cannot back up to %q: %w", to, err)
	}
	return size, nil
}

func writeBackup(ctx context.Context, db *conn, to string, progress func(bytes, totalBytes int64)) (int64, error) {
	to, err := filepath.Abs(to)
	if err != nil {
		return 0, err
	}
	if _, err := os.Lstat(to); err == nil {
		return 0, fmt.Errorf("%w: a backup makes a new directory, and replaces nothing", fs.ErrExist)
	}
	parent := filepath.Dir(to)
	if !pathExists(parent) {
		return 0, fmt.Errorf("there is no directory %q to make it in", parent)
	}
	partial, err := os.MkdirTemp(parent, "."+filepath.Base(to)+".partial-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(partial) }()

	if err := createDatabaseFile(partial); err != nil {
		return 0, err
	}
	path := filepath.Join(partial, databaseFileName)
	if err := vacuumInto(ctx, db, path, progress); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	size := getFileSize(path)
	if err := os.Rename(partial, to); err != nil { // fails if a file or directory was created there meanwhile
		return 0, err
	}
	return size, syncDir(parent)
}

// vacuumInto omits free pages, and therefore the remains of deleted payloads.
func vacuumInto(ctx context.Context, db *conn, path string, progress func(bytes, totalBytes int64)) error {
	total, err := readUsedBytes(db)
	if err != nil {
		return err
	}
	return db.queryRowWithProgress(ctx, func() { progress(getFileSize(path), total) }, `VACUUM INTO ?`, args{path})
}

func readUsedBytes(db querier) (bytes int64, err error) {
	_, err = queryRow(db, `SELECT (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`, nil, &bytes)
	return bytes, err
}
