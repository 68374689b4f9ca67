package sqlite

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/store"
)

// joinQueue returns the shard of the queue "q", which must have no owner.
func joinQueue(ctx context.Context, t *testing.T, s *Store) store.Shard {
	t.Helper()
	assignments, err := s.JoinQueue(ctx, "q", store.JoinOptions{OnError: func(err error) { t.Error(err) }})
	must(t, err)
	shard := (<-assignments).Shard
	t.Cleanup(shard.Release)
	return shard
}

func TestRevocationNeedsLeavingOwnerAndWaitingMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ctx, leave := context.WithCancel(t.Context())
		shard, other := joinQueue(ctx, t, mustOpen(t, dir)), mustOpen(t, dir)
		joinOther := func(commandsOnly bool) (leave func()) {
			ctx, leave := context.WithCancel(t.Context())
			_, err := other.JoinQueue(ctx, "q", store.JoinOptions{CommandsOnly: commandsOnly, OnError: func(err error) { t.Error(err) }})
			must(t, err)
			return leave
		}
		assertRevocation := func(expected bool) {
			t.Helper()
			time.Sleep(3 * pollInterval)
			actual := false
			select {
			case <-shard.RevocationRequested():
				actual = true
			default:
			}
			if actual != expected {
				t.Fatalf("RevocationRequested is closed: %v, expected %v", actual, expected)
			}
		}
		leaveOther := joinOther(false)
		assertRevocation(false)
		leaveOther()
		synctest.Wait()
		leave()
		joinOther(true)
		assertRevocation(false)
		joinOther(false)
		assertRevocation(true)
	})
}

func TestWaitingMemberWarnsOnlyOfFormat1Owner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := createFormat1Store(t, 2, "")
		s := mustOpen(t, dir)
		format1Lock := s.newQueueLock(1)
		must(t, format1Lock.Lock())
		warnings := make(chan error, 10)
		options := store.JoinOptions{OnError: func(err error) { t.Error(err) }, OnWarning: func(_ string, cause error) { warnings <- cause }}
		assignments, err := s.JoinQueue(t.Context(), "q", options)
		must(t, err)
		time.Sleep(2 * formatWarningDelay)
		if len(assignments) != 0 || len(warnings) != 1 || !errors.Is(<-warnings, errFormat1Owner) {
			t.Fatal("expected no assignment and one warning while a format 1 process holds the lock")
		}

		must(t, format1Lock.Unlock())
		defer (<-assignments).Shard.Release()
		_, err = mustOpen(t, dir).JoinQueue(t.Context(), "q", options)
		must(t, err)
		time.Sleep(2 * formatWarningDelay)
		if len(warnings) != 0 {
			t.Fatalf("got the warning %v for a format 2 owner", <-warnings)
		}
	})
}
