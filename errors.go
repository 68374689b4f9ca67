package later

import (
	"fmt"

	"github.com/later-queue/later/internal/store"
)

// Errors to test for with [errors.Is]. A push that fails has stored nothing,
// unless its error is [ErrMaybeStored].
var (
	// ErrFull means that the queue is at its [Capacity] or [CapacityBytes].
	ErrFull = store.ErrFull

	// ErrClosed means that the box is closed or closing.
	ErrClosed = store.ErrClosed

	// ErrTooLarge means that a payload is over the queue's [MaxJobSize].
	ErrTooLarge = store.ErrTooLarge

	// ErrInvalid means that a name, an option or a payload is invalid.
	ErrInvalid = store.ErrInvalid

	// ErrConflict means that a token was used before with another [Fingerprint].
	ErrConflict = store.ErrConflict

	// ErrMaybeStored means that a commit was sent to the store and not confirmed, so
	// the jobs may or may not be stored. With [Once], it is safe to push again.
	ErrMaybeStored = store.ErrMaybeStored

	// ErrNotFound means that the queue has no such job, or that its receipt has
	// expired.
	ErrNotFound = store.ErrNotFound

	// ErrNoStore means that a store which was required to exist does not.
	ErrNoStore = store.ErrNoStore

	// ErrDamaged means that a stored job fails its checksum.
	ErrDamaged = store.ErrDamaged

	// ErrLost is the [context.Cause] of a handler's context when another process
	// has taken over the job's shard.
	ErrLost = store.ErrLost
)

// An UnfinishedError reports how many jobs were lost because they were in memory
// only, and not done when the box closed.
type UnfinishedError struct{ Jobs int }

func (e *UnfinishedError) Error() string {
	if e.Jobs == 1 {
		return "1 job in memory could not be finished, and is lost"
	}
	return fmt.Sprintf("%d jobs in memory could not be finished, and are lost", e.Jobs)
}

func invalidErrorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}
