package sqlite

import (
	"context"
	"time"
)

const (
	maintenanceInterval = time.Second

	// A file with over half of its pages free, and over retainedFreeBytes, is vacuumed in steps that block
	// a push for a few milliseconds.
	retainedFreeBytes = 4 << 20
	vacuumStepSQL     = "PRAGMA incremental_vacuum(256)"
)

// runMaintenance vacuums after a backlog, and restores the reserve after a full disk. The next write
// reports any persistent error.
func (w *writer) runMaintenance(ctx context.Context) {
	var last spaceUsage
	for wait := maintenanceInterval; ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		wait = maintenanceInterval
		w.runBetweenTransactions(ctx, func() error {
			s, err := w.reserve.readSpaceUsage()
			// While a backlog drains, vacuuming would move jobs that are about to be deleted.
			isStable := s.freeBytes <= last.freeBytes
			shrinking := s.totalBytes < last.totalBytes
			last = s
			if err != nil || !isStable || s.freeBytes <= retainedFreeBytes || s.freeBytes < s.totalBytes/2 && !shrinking {
				return w.finishMaintenance(shrinking)
			}
			start := time.Now()
			err = w.db.forEachRow(vacuumStepSQL, nil, nil, func() bool { return true })
			wait = 3 * time.Since(start)
			return err
		})
	}
}

// finishMaintenance truncates the files after a vacuum, and regrows a low reserve.
func (w *writer) finishMaintenance(hasShrunk bool) error {
	r := w.reserve
	if hasShrunk {
		if err := checkpointWAL(w.db); err != nil { // truncates the database file
			return err
		}
		r.shrinkTo(reserveBaseBytes)
		r.creditBytes = 0
	}
	if r.isLow.Load() {
		_, _ = r.growTo(reserveBaseBytes)
		r.updateIsLow()
	}
	return nil
}

// runBetweenTransactions runs work while holding leaderLock, unless the writer is stopped.
func (w *writer) runBetweenTransactions(ctx context.Context, work func() error) {
	select {
	case w.leaderLock <- struct{}{}:
		defer func() { <-w.leaderLock }()
	case <-ctx.Done():
		return
	}
	if !w.isStopped() {
		w.handleWriteError(work())
	}
}
