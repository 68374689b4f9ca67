package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/later-queue/later/internal/store"
)

// controlState holds a queue's commands, and the state that [store.Overview] reports.
type controlState struct {
	paused        bool
	commands      []store.PendingCommand // their jobs have only an ID
	lastCommandID int64

	joined    bool
	profile   store.Profile
	report    store.Report
	states    map[string]store.StateRecord
	doneCount int64
}

// SubmitCommand implements [store.Store].
func (s *Store) SubmitCommand(_ context.Context, name string, c store.Command) error {
	q, err := s.lockQueue(name)
	if err != nil {
		return err
	}
	defer q.mu.Unlock()

	if err := store.ValidateCommand(c, q.findByRef); err != nil {
		return err
	}
	if c.Kind.IsQueueSetting() {
		q.paused = c.Kind == store.Pause
	} else {
		q.lastCommandID++
		q.commands = append(q.commands, store.PendingCommand{ID: q.lastCommandID, Kind: c.Kind, Detail: c.Detail, Job: store.Record{Job: store.Job{ID: c.ID}}})
	}
	q.notifier.Notify(store.CommandsChanged)
	return nil
}

func (q *queue) readCommands() store.PendingCommands {
	commands := slices.Clone(q.commands[:min(len(q.commands), store.MaxCommandsPerPoll)])
	for i := range commands {
		job, _ := q.findByID(commands[i].Job.ID)
		commands[i].Job = trimRecord(job, false, 0)
	}
	return store.PendingCommands{Paused: q.paused, Commands: commands}
}

// commitControlState deletes the applied commands of batch, and stores its report and state records.
func (q *queue) commitControlState(batch *store.CommitBatch) {
	if len(batch.AppliedCommandIDs) > 0 {
		q.commands = slices.DeleteFunc(q.commands, func(o store.PendingCommand) bool { return slices.Contains(batch.AppliedCommandIDs, o.ID) })
	}
	if batch.Report != nil {
		q.report = *batch.Report
	}
	if len(batch.States) > 0 {
		maps.DeleteFunc(q.states, func(_ string, state store.StateRecord) bool { return state.Expires.Before(batch.Now) })
	}
	for _, state := range batch.States {
		q.states[state.Name] = state
	}
}

// listStates sorts the records, to keep the simulation deterministic.
func (q *queue) listStates() []store.StateRecord {
	return slices.SortedFunc(maps.Values(q.states), func(a, b store.StateRecord) int { return cmp.Compare(a.Name, b.Name) })
}

// ListQueues implements [store.Store].
func (s *Store) ListQueues(context.Context) (all []store.Overview, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		return nil, store.ErrClosed
	}
	for name, q := range s.queues {
		if o, exists := q.buildOverview(); exists {
			o.Name = name
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b store.Overview) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

func (q *queue) buildOverview() (o store.Overview, exists bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	o = store.Overview{
		Usage: q.admission.Usage, Done: q.doneCount, Paused: q.paused, Profile: q.profile,
		Shards: 1, Owned: 1 - len(q.unowned), PendingCommands: len(q.commands),
	}
	if !q.report.IsEmpty() {
		o.Reports = []store.Report{q.report}
	}
	return o, q.joined || q.admission.LastSeq > 0
}
