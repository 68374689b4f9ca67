package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/engine"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// commandTimeout is how long runCommand waits for a command to be applied.
const commandTimeout = 3 * time.Second

func (l *localOperator) Skip(ctx context.Context, id string) (Result, error) {
	q, r, err := l.findJob(ctx, id, store.JobRef{})
	if err != nil {
		return Result{}, err
	}
	result, err := q.runCommand(ctx, store.Skip, &r)
	switch state := result.Job.State; {
	case err != nil:
	case state == StateSkipped:
		result.Text = "The job was skipped. It is kept, and a retry would bring it back."
	case state == StatePending:
		result.Text = "The skip is stored. If the job is running, it takes effect when that try fails."
	default:
		result.Text = fmt.Sprintf("The job was %s before it could be skipped.", state)
	}
	return result, err
}

func (l *localOperator) Retry(ctx context.Context, id string) (Result, error) {
	q, r, err := l.findJob(ctx, id, store.JobRef{})
	switch {
	case err != nil:
		return Result{}, err
	case r.IsReceipt:
		return Result{}, fmt.Errorf("%w: job %s is %s, and only its receipt is left", ErrState, id, r.State)
	case r.State != store.Pending:
		return q.replayJob(ctx, r.ID)
	}
	waits, _ := q.findWaitReason(&r, time.Now())
	if waits == WaitKey {
		return Result{}, fmt.Errorf("%w: job %s waits for an earlier job of its key: retry or skip that one", ErrState, id)
	}
	result, err := q.runCommand(ctx, store.Retry, &r)
	switch {
	case waits == WaitHandover:
		result.Text = "The job is still running in another process."
	case q.Paused:
		result.Text = "The job will be tried once the queue is resumed."
	case q.Owned == 0:
		result.Text = "The job will be tried as soon as the queue has a handler."
	case len(r.Failures) > 0:
		result.Text = "The job is being tried now."
	case r.Delay > 0:
		result.Text = "The job's delay is ended. It runs in its turn, at the end of its key."
	default:
		result.Text = "The job has not failed. It is running, or waits its turn."
	}
	return result, err
}

func (q queueSnapshot) replayJob(ctx context.Context, id store.ID) (Result, error) {
	if _, err := q.store.ResolveDeadLetters(ctx, q.Name, store.Resolution{Replay: true}, []store.ID{id}); err != nil {
		return Result{}, err
	}
	r, err := q.store.FindJob(ctx, q.Name, store.JobRef{ID: id})
	return Result{Applied: true, Text: "The job was replayed, at the end of its key.", Job: q.convertRecord(&r, time.Now())}, err
}

// runCommand stores a command for a pending job, and waits up to commandTimeout
// for the shard's owner to apply it. It applies the commands of unowned shards itself.
func (q queueSnapshot) runCommand(ctx context.Context, kind store.CommandKind, r *store.Record) (Result, error) {
	err := q.store.SubmitCommand(ctx, q.Name, store.Command{Kind: kind, ID: r.ID})
	if errors.Is(err, store.ErrNotFound) {
		return Result{}, fmt.Errorf("%w: job %s has already ended", ErrState, r.ID)
	}
	if err != nil {
		return Result{}, err
	}
	if kind == store.Retry { // after the job's own command, because a successful probe may let that job finish
		if err := q.requestProbes(ctx, r); err != nil {
			return Result{}, fmt.Errorf("the command is stored, but other processes may not probe the job's target: %w", err)
		}
	}
	if q.Owned < q.Shards {
		if err := engine.ApplyPendingCommands(ctx, q.store, q.Name); err != nil {
			return Result{}, fmt.Errorf("the command is stored, and waits for the queue's handler: %w", err)
		}
	}
	backoff := syncutil.Backoff{Initial: time.Millisecond, Max: 100 * time.Millisecond}
	for waited := time.Duration(0); ; {
		result, err := q.readCommandResult(ctx, kind, r.ID)
		if err != nil || result.Applied || waited >= commandTimeout {
			return result, err
		}
		delay := backoff.NextDelay()
		if !syncutil.Sleep(ctx, delay) {
			return result, nil // the command is stored, so cancellation is not an error
		}
		waited += delay
	}
}

func (q queueSnapshot) readCommandResult(ctx context.Context, kind store.CommandKind, id store.ID) (Result, error) {
	current, err := (&localOperator{stores: []store.Store{q.store}}).findQueue(ctx, q.Name)
	if err != nil {
		return Result{}, err
	}
	r, err := q.store.FindJob(ctx, q.Name, store.JobRef{ID: id})
	applied := r.State != store.Pending || kind == store.Retry && current.PendingCommands == 0
	return Result{Applied: applied, Job: q.convertRecord(&r, time.Now())}, err
}

func (l *localOperator) Replay(ctx context.Context, name string, ids []string) (Resolved, error) {
	return l.resolveDeadLetters(ctx, name, store.Resolution{Replay: true}, ids)
}

func (l *localOperator) Purge(ctx context.Context, name string, ids []string) (Resolved, error) {
	return l.resolveDeadLetters(ctx, name, store.Resolution{Now: time.Now()}, ids)
}

func (l *localOperator) resolveDeadLetters(ctx context.Context, name string, resolution store.Resolution, idStrings []string) (_ Resolved, err error) {
	if len(idStrings) > MaxLimit {
		return Resolved{}, fmt.Errorf("%w: one call takes %d IDs at most, and this has %d", later.ErrInvalid, MaxLimit, len(idStrings))
	}
	ids := make([]store.ID, len(idStrings))
	for i, text := range idStrings {
		if ids[i], err = parseID(text); err != nil {
			return Resolved{}, err
		}
	}
	q, err := l.findQueue(ctx, name)
	if err != nil {
		return Resolved{}, err
	}
	jobCount, err := q.store.ResolveDeadLetters(ctx, name, resolution, ids)
	return Resolved{Jobs: jobCount}, err
}

func (l *localOperator) Pause(ctx context.Context, name string) (Queue, error) {
	return l.setPauseState(ctx, name, store.Pause)
}

func (l *localOperator) Resume(ctx context.Context, name string) (Queue, error) {
	return l.setPauseState(ctx, name, store.Resume)
}

func (l *localOperator) setPauseState(ctx context.Context, name string, kind store.CommandKind) (Queue, error) {
	q, err := l.findQueue(ctx, name)
	if err != nil {
		return Queue{}, err
	}
	if err := q.store.SubmitCommand(ctx, name, store.Command{Kind: kind}); err != nil {
		return Queue{}, err
	}
	q.Paused = kind == store.Pause
	return q.computeStatus(ctx, time.Now())
}
