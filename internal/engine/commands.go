package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// ApplyPendingCommands applies the commands of those shards of a queue that have
// no owner, so that operators can fix it while its program is stopped. It runs no job.
func ApplyPendingCommands(ctx context.Context, s store.Store, queue string) error {
	r := newQueueRunner(ctx, New(), Config{
		Name: queue, Store: s, Policy: scheduler.Policy{CommandsOnly: true}, Log: slog.New(slog.DiscardHandler), WallClock: time.Now,
	})
	defer r.cancelStoreCalls()
	assignments, err := s.JoinQueue(r.membershipCtx, queue, store.JoinOptions{CommandsOnly: true, OnError: func(error) {}})
	r.leaveQueue()
	if err != nil {
		return err
	}
	for assignment := range assignments {
		shard := r.addShard(assignment)
		_, shardErr := shard.performOperations()
		err = errors.Join(err, shardErr)
		shard.dropShard()
		assignment.Shard.Release()
	}
	return err
}
