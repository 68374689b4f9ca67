package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Rescued is what [Rescue] found of one queue.
type Rescued struct {
	Queue    string `json:"queue"`
	Pending  int    `json:"pending"`
	Dead     int    `json:"dead"`
	Receipts int    `json:"receipts"`

	// Damaged jobs fail their checksum. They are among the dead, and are never sent.
	Damaged int `json:"damaged"`

	// Lost is how many jobs the queue is known to have had that could not be read.
	Lost int `json:"lost"`
}

// Rescue copies all readable data of the damaged store in from, which must not be in use, to a new
// store in to. Pending jobs keep their IDs and order, and start with no attempts. progress receives
// the count of rows read. Time and output size are linear in the size of the source, whatever its
// damage.
//
// The new store has the source's format version, or format 1 if that is unreadable.
func Rescue(ctx context.Context, from, to string, progress func(rows int)) ([]Rescued, error) {
	return rescueStore(ctx, from, to, progress, embeddedMigrations())
}

func rescueStore(ctx context.Context, from, to string, progress func(rows int), migrations migrationList) (rescued []Rescued, err error) {
	if pathExists(to) {
		return nil, fmt.Errorf("%q: %w: name a new directory", to, fs.ErrExist)
	}
	if from, err = filepath.Abs(from); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkFileExists(from), checkNotInUse(from)); err != nil {
		return nil, fmt.Errorf("cannot rescue the store in %q: %w", from, err)
	}
	// Build in a temporary directory, and rename it when it is complete.
	tempDirectory, err := os.MkdirTemp(filepath.Dir(filepath.Clean(to)), ".rescue")
	if err == nil {
		tempDirectory, err = filepath.Abs(tempDirectory)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(tempDirectory) }()

	source, version, err := openDamaged(from, tempDirectory, migrations)
	if err != nil {
		return nil, fmt.Errorf("cannot read the store in %q: %w", from, err)
	}
	defer func() { _ = source.close() }()
	stagingDirectory, err := createStoreDirectory(filepath.Join(tempDirectory, "draft"))
	if err != nil {
		return nil, err
	}
	// Format 1 has every copied column, and the migrations derive the rest, such as target_usage.
	target, err := openDatabase(stagingDirectory, Options{}, migrations[:1])
	if err != nil {
		return nil, err
	}
	r := &rescue{ctx: ctx, progress: progress, source: source, sourceVersion: version, destination: target, queues: map[queueID]*rescuedQueue{}}
	if rescued, err = r.copyStore(); err == nil {
		err = migrations[:version].migrate(target, 1)
	}
	if err = errors.Join(err, target.close()); err != nil {
		return nil, err
	}
	if err := os.Rename(stagingDirectory, to); err != nil {
		return nil, err
	}
	return rescued, syncDir(filepath.Dir(filepath.Clean(to)))
}

// openDamaged connects to the store in dir or, if its header or schema is damaged, to a repaired copy in
// tempDirectory.
func openDamaged(dir, tempDirectory string, migrations migrationList) (db *conn, version int, err error) {
	db, version, damage := openWithWritableSchema(dir, migrations)
	if !IsDamage(damage) {
		return db, version, damage
	}
	if err := copyWithNewFirstPage(dir, tempDirectory, migrations); err != nil {
		return nil, 0, errors.Join(damage, err)
	}
	if db, version, err = openWithWritableSchema(tempDirectory, migrations); err != nil {
		return nil, 0, damage
	}
	if found, _ := queryRow(db, `SELECT 1 FROM queues`, nil, new(int)); !found { // it may never have been a store
		return nil, 0, errors.Join(damage, db.close())
	}
	return db, version, nil
}

func openWithWritableSchema(dir string, migrations migrationList) (db *conn, version int, err error) {
	// With a writable schema SQLite opens a file that is shorter than its header says.
	if db, err = connect(dir, "ro", busyTimeoutPragma, "writable_schema(1)"); err != nil {
		return nil, 0, err
	}
	if version, err = readFormatVersion(db, migrations); err == nil {
		version = max(version, 1) // an empty database is a store whose schema is lost
		err = checkSchema(db, migrations[:version])
	}
	if err != nil {
		return nil, 0, errors.Join(err, db.close())
	}
	return db, version, nil
}

// ErrInUse is the error of [Rescue] for a store that a program handles.
var ErrInUse = errors.New("a running program handles its queues")

// checkNotInUse returns ErrInUse if a queue has an owner, which would deliver the same jobs as the
// copy.
func checkNotInUse(dir string) error {
	locks, _ := os.ReadDir(filepath.Join(dir, lockDir)) // a copy of the file alone has none
	for _, lock := range locks {
		if lock.IsDir() { // a marker
			continue
		}
		held, err := isLockHeld(flock.New(filepath.Join(dir, lockDir, lock.Name())))
		if held {
			return fmt.Errorf("%w: stop it first", ErrInUse)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
