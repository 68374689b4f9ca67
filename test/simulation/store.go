package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/later-queue/later/internal/engine"
	"github.com/later-queue/later/internal/store"
)

// A storeClient is the store as one process sees it.
type storeClient struct {
	*simulator
	process *process
}

var (
	_ store.Store      = storeClient{}
	_ engine.Simulator = storeClient{}
)

func (c storeClient) WallClock() time.Time {
	return c.process.host.readWallClock()
}

func (c storeClient) Seed() uint64 { return c.hashWithSeed(c.process.name) }

func (c storeClient) DelayShardRunner(s store.Shard) { c.waitForTimeSlot(s.(*lease).name) }

// maxWorkerDelay bounds the time from the scheduler's decision to the call of the handler.
const maxWorkerDelay = time.Millisecond

func (c storeClient) DelayWorker(stored *store.Job) {
	var name string
	c.withLock(func() {
		j := c.jobsByID[stored.ID]
		if name = j.Name; j.dispatchedAt.IsZero() {
			j.dispatchedAt = time.Now()
		}
		if l := j.shard.owner; l != nil && l.member.process == c.process && l.endFault == nil {
			j.dispatchedByOwner = c.process
		}
	})
	time.Sleep(c.newRandom(c.process.name + name).durationUpTo(maxWorkerDelay))
}

func (c storeClient) AppendJobs(ctx context.Context, queue string, limits store.Limits, pushes []store.Push) error {
	return c.simulateWrite(c.process, string(pushes[0].Payload), "append", func() error {
		storedCount := len(c.storedJobs)
		for i := range pushes {
			j := c.jobsByName[string(pushes[i].Payload)]
			if err := j.shard.data.AppendJobs(ctx, queue, limits, pushes[i:i+1]); err != nil {
				panic(err) // no scenario fills the queue
			}
			if pushes[i].Result == store.Stored {
				c.recordStoredJob(j, &pushes[i].Job)
			}
		}
		c.setStartDeadlines(c.storedJobs[storedCount:])
		return nil
	})
}

func (c storeClient) JoinQueue(ctx context.Context, _ string, options store.JoinOptions) (assignments <-chan store.ShardAssignment, err error) {
	err = c.simulateRequest(c.process, c.process.name, "join", func() error {
		assignments = c.addMember(ctx, c.process, options).assignments
		return nil
	})
	return assignments, err
}

func (c storeClient) ListQueues(context.Context) (all []store.Overview, _ error) {
	c.withLock(func() { all = append(all, c.computeOverview()) })
	return all, nil
}

func (c storeClient) ReadUsage(context.Context, string) (usage store.Usage, _ error) {
	c.withLock(func() { usage = c.computeOverview().Usage })
	return usage, nil
}

func (c storeClient) FindJob(_ context.Context, _ string, ref store.JobRef) (record store.Record, _ error) {
	c.withLock(func() { record = c.jobsByID[ref.ID].readRecord() })
	return record, nil
}

func (c storeClient) ListJobs(ctx context.Context, queue string, query store.Query) ([]store.Record, error) {
	if query.After != (store.PageCursor{}) {
		return nil, errors.ErrUnsupported
	}
	var records []store.Record
	for _, s := range c.shards {
		records = append(records, must(s.data.ListJobs(ctx, queue, query))...)
	}
	return records[:min(len(records), query.Budget.Jobs)], nil
}

func (c storeClient) SubmitCommand(ctx context.Context, queue string, command store.Command) error {
	if command.Kind == store.ReportAttempt {
		return c.submitReport(ctx, queue, command)
	}
	return c.simulateWrite(c.process, c.process.name, "command", func() error {
		if command.Kind == store.Skip || command.Kind == store.Retry {
			return c.jobsByID[command.ID].shard.data.SubmitCommand(ctx, queue, command)
		}
		c.paused = command.Kind == store.Pause
		var err error
		for _, s := range c.shards {
			err = errors.Join(err, s.data.SubmitCommand(ctx, queue, command))
		}
		return err
	})
}

// submitReport counts a failed report as a fault, since the job may then be cancelled or repeated.
func (c storeClient) submitReport(ctx context.Context, queue string, command store.Command) error {
	var j *job
	c.withLock(func() { j = c.jobsByID[command.ID] })
	err := c.simulateWrite(c.process, c.process.name+" "+j.Name, "report", func() error {
		c.recordEvent("report", "%s on %s: %s", c.process.name, j.Name, command.Detail)
		return j.shard.data.SubmitCommand(ctx, queue, command)
	})
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		c.history.RecordFault(lostCompletionsFault)()
	}
	return err
}

func (c storeClient) ResolveDeadLetters(ctx context.Context, queue string, resolution store.Resolution, ids []store.ID) (found int, err error) {
	err = c.simulateWrite(c.process, c.process.name, "resolve", func() error {
		for _, id := range ids {
			j := c.jobsByID[id]
			n := must(j.shard.data.ResolveDeadLetters(ctx, queue, resolution, []store.ID{id}))
			if found += n; n > 0 && resolution.Replay {
				c.recordEvent("replayed", "%s", j.Name)
				c.history.RecordReplay(j.Name)
				j.replayed, j.expiresAt = true, time.Time{}
			}
		}
		return nil
	})
	return found, err
}

// DeleteExpiredReceipts keeps every receipt, because the final check needs them.
func (storeClient) DeleteExpiredReceipts(context.Context, string, time.Time, time.Duration) error {
	return nil
}

func (storeClient) Close() error { return nil }
