package sqlite

import (
	"context"
	"errors"

	"github.com/later-queue/later/internal/store"
)

// SubmitCommand implements [store.Store].
func (s *Store) SubmitCommand(ctx context.Context, name string, c store.Command) error {
	var id queueID
	var commandCount int64
	err := s.writer.write(ctx, name, func(q *txQueue) (rejection, err error) {
		if rejection, err = q.submitCommand(c); rejection == nil && err == nil {
			id = q.id
			_, err = queryRow(q.db, `UPDATE controls SET summons = summons + 1 WHERE queue = ? RETURNING summons`, args{int64(id)}, &commandCount)
		}
		return rejection, err
	})
	if err != nil {
		return err
	}
	if sh := s.getOwnedShard(id); sh != nil {
		sh.inbox.NotifyCommandCount(commandCount)
	}
	return nil
}

func (q *txQueue) submitCommand(c store.Command) (rejection, err error) {
	switch err := store.ValidateCommand(c, func(ref store.JobRef) (store.Record, error) { return findRecord(q.db, q.id, ref) }); {
	case errors.Is(err, store.ErrNotFound):
		return err, nil
	case err != nil:
		return nil, err
	case c.Kind.IsQueueSetting():
		return nil, q.db.exec(`UPDATE controls SET paused = ? WHERE queue = ?`, c.Kind == store.Pause, int64(q.id))
	}
	return nil, q.db.exec(`INSERT INTO orders (queue, verb, origin, seq, detail) VALUES (?, ?, ?, ?, ?)`,
		int64(q.id), string(c.Kind), int64(c.ID.Origin), int64(c.ID.Seq), textOrNull(c.Detail != "", c.Detail))
}

func (s *shard) readPendingCommands() (pending store.PendingCommands, err error) {
	db := s.store.readers
	if _, err := queryRow(db, `SELECT paused FROM controls WHERE queue = ?`, args{int64(s.id)}, &pending.Paused); err != nil {
		return pending, err
	}
	var o store.PendingCommand
	err = db.forEachRow(`SELECT number, verb, origin, seq, detail FROM orders WHERE queue = ? ORDER BY number LIMIT ?`,
		args{int64(s.id), int64(store.MaxCommandsPerPoll)},
		[]any{&o.ID, (*string)(&o.Kind), (*int64)(&o.Job.ID.Origin), (*int64)(&o.Job.ID.Seq), &o.Detail},
		func() bool {
			pending.Commands = append(pending.Commands, o)
			return true
		})
	for i := 0; i < len(pending.Commands) && err == nil; i++ {
		job := &pending.Commands[i].Job
		if *job, err = findRecord(db, s.id, store.JobRef{ID: job.ID}); errors.Is(err, store.ErrNotFound) {
			err = nil
		}
	}
	return pending, err
}

// saveOperatorState deletes the commands that c applied, and stores its report.
func (q *txQueue) saveOperatorState(c *store.CommitBatch) error {
	if len(c.AppliedCommandIDs) > 0 {
		if err := q.db.exec(`DELETE FROM orders WHERE number IN (SELECT value FROM json_each(?))`, encodeJSONArray(c.AppliedCommandIDs)); err != nil {
			return err
		}
	}
	if c.Report == nil {
		return nil
	}
	return q.db.exec(`UPDATE controls SET report = nullif(?, '') WHERE queue = ?`, c.Report.Encode(), int64(q.id))
}

// registerQueue creates the queue if it is missing, and stores options.Profile unless
// options.CommandsOnly is set.
func (s *Store) registerQueue(ctx context.Context, name string, options store.JoinOptions) error {
	var stored string
	found, err := queryRow(s.readers, `SELECT profile FROM queues JOIN controls ON queue = id WHERE name = ?`, args{name}, &stored)
	profile := options.Profile.Encode()
	if options.CommandsOnly {
		profile = stored
	}
	if err != nil || found && profile == stored { // no write, so that a queue can start on a full disk
		return err
	}
	return s.writer.write(ctx, name, func(q *txQueue) (_, _ error) {
		return nil, q.db.exec(`UPDATE controls SET profile = ? WHERE queue = ?`, profile, int64(q.id))
	})
}

// ListQueues implements [store.Store].
func (s *Store) ListQueues(context.Context) (all []store.Overview, err error) {
	var o store.Overview
	var profile, report string
	err = s.readers.forEachRow(`SELECT name, paused, profile, report, (SELECT count(*) FROM orders WHERE queue = id)
		FROM queues JOIN controls ON queue = id ORDER BY name`, nil, []any{&o.Name, &o.Paused, &profile, &report, &o.PendingCommands},
		func() bool {
			all = append(all, o)
			all[len(all)-1].Decode(profile, report)
			return true
		})
	for i := 0; i < len(all) && err == nil; i++ {
		err = s.completeOverview(&all[i])
	}
	return all, err
}

func (s *Store) completeOverview(o *store.Overview) error {
	q, _, err := loadQueue(s.readers, o.Name)
	if err != nil {
		return err
	}
	o.Usage, o.Done, o.Shards = q.Usage, q.doneCount, 1
	owned, err := isLockHeld(s.newQueueLock(q.id))
	if owned {
		o.Owned = 1
	}
	return err
}
