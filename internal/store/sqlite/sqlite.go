// Package sqlite is the embedded store: one SQLite file in a directory.
//
// Writes use group commit (package groupcommit): queued writes share a transaction.
// Each queue is one shard, owned through a file lock, so any number of
// processes may push and inspect while one of them handles the queue.
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/later-queue/later/internal/store"
)

// Options change how a store is opened.
type Options struct {
	// NoSync commits without fsync. Jobs then survive a process crash, but the latest may be lost in a
	// power failure.
	NoSync bool

	// Existing is for short-lived commands: a missing store is not created, and Open fails with
	// [store.ErrNoStore].
	Existing bool
}

// A Store keeps jobs in a directory.
type Store struct {
	dir     string
	origin  store.Origin
	writer  *writer
	readers *pool

	ctx       context.Context // canceled by Close
	cancel    context.CancelFunc
	wg        sync.WaitGroup
	closeOnce sync.Once

	owned shardRegistry
}

// Open opens the store in dir, creating it if it is missing. It migrates an older format, and rejects
// a newer one without modifying it.
func Open(dir string, opts Options) (*Store, error) {
	s, err := openStore(dir, opts, embeddedMigrations())
	if err != nil {
		return nil, fmt.Errorf("cannot open the store in %q: %w", dir, err)
	}
	return s, nil
}

func openStore(dir string, opts Options, migrations migrationList) (*Store, error) {
	if opts.Existing {
		if err := checkStoreExists(dir, migrations); err != nil {
			return nil, err
		}
	}
	dir, err := createStoreDirectory(dir)
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(dir, opts, migrations)
	for reserve := (&diskReserve{dir: dir}); isDiskFull(err) && reserve.releaseStep(); {
		db, err = openDatabase(dir, opts, migrations)
	}
	if err != nil {
		return nil, err
	}
	if err := checkpointInheritedWAL(db, dir); err != nil {
		return nil, errors.Join(err, db.close())
	}
	s := &Store{dir: dir, origin: store.NewOrigin(), readers: newPool(dir)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.writer = newWriter(dir, db, &s.owned)
	s.wg.Go(func() { s.writer.run(s.ctx) })
	s.wg.Go(func() { s.writer.runMaintenance(s.ctx) })
	s.wg.Go(s.pollOtherProcesses)
	return s, nil
}

// Close implements [store.Store].
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.cancel()
		s.wg.Wait()
		err = errors.Join(s.readers.close(), s.writer.db.close())
	})
	return err
}

// ReadUsage implements [store.Store].
func (s *Store) ReadUsage(_ context.Context, name string) (store.Usage, error) {
	q, _, err := loadQueue(s.readers, name)
	return q.Usage, err
}
