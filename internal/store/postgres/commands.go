package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
)

func (s *pgStore) SubmitCommand(ctx context.Context, name string, c store.Command) error {
	if err := s.checkOpen(ctx); err != nil {
		return err
	}
	var commandCount, last *int64
	err := s.db.execWrite(ctx, s.db.pool, s.db.newCall("submit_command", s.shards, name, string(c.Kind), int64(c.ID.Origin), int64(c.ID.Seq), c.Detail).scanInto(&commandCount, &last))
	if err != nil {
		return err
	}
	if commandCount == nil {
		return store.ErrNotFound
	}
	q := s.getQueue(name)
	q.notifyAllOwners(store.Seq(*last))
	q.notifyCommandCount(*commandCount)
	s.notifier.publishNotification(name, queueNotification{needsRefresh: true}) // the owners' refresh reads the command count
	return nil
}

func (q *queue) notifyCommandCount(commandCount int64) {
	for _, sh := range q.ownedShards() {
		sh.inbox.NotifyCommandCount(commandCount)
	}
}

// pollCommands serves a request with [store.PollRequest.Commands]. It takes one round trip unless it finds a job.
func (s *shard) pollCommands(ctx context.Context, request store.PollRequest) (store.PollResult, error) {
	st, name := s.queue.store, s.queue.name
	var result store.PollResult
	var command store.PendingCommand
	var commandSeqs, expiredSeqs []store.Seq
	var seq store.Seq
	var expiresAt int64
	calls := []call{
		st.db.newCall("is_paused", name).scanInto(&result.Commands.Paused),
		st.db.newCall("read_commands", name, s.number, store.MaxCommandsPerPoll).scanEach([]any{&command.ID, &command.Kind, &command.Detail, &seq}, func() {
			result.Commands.Commands, commandSeqs = append(result.Commands.Commands, command), append(commandSeqs, seq)
		}),
	}
	if !request.ExpiredBy.IsZero() {
		expiredBy := request.ExpiredBy.UnixNano()
		calls = append(calls, st.db.newCall("read_expiring", name, s.number, expiredBy, encodeSeqs(request.Running), store.MaxCommandsPerPoll).scanEach([]any{&seq, &expiresAt}, func() {
			if expiresAt <= expiredBy {
				expiredSeqs = append(expiredSeqs, seq)
			} else {
				result.NextExpiry = time.Unix(0, expiresAt)
			}
		}))
	}
	if err := st.polls.Submit(ctx, s.newRequest(calls...), 0); err != nil {
		return store.PollResult{}, err
	}
	// Only the owner changes a pending job, so the sequence numbers are still valid.
	jobs, err := s.readPendingJobs(ctx, slices.Concat(commandSeqs, expiredSeqs))
	if err != nil {
		return store.PollResult{}, err
	}
	for i, seq := range commandSeqs {
		result.Commands.Commands[i].Job = jobs[seq]
	}
	for _, seq := range expiredSeqs {
		if job, found := jobs[seq]; found {
			result.Expired = append(result.Expired, job)
		}
	}
	return result, nil
}

// readPendingJobs returns the jobs that have seqs, and prepares for a commit that completes them.
func (s *shard) readPendingJobs(ctx context.Context, seqs []store.Seq) (map[store.Seq]store.Record, error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	st := s.queue.store
	records, err := st.queryRecords(ctx, st.db.newCall("read_pending_jobs", s.queue.name, s.number, encodeSeqs(seqs)))
	if err != nil {
		return nil, err
	}
	if s.commandJobsInInbox == nil {
		s.commandJobsInInbox = map[store.Seq]bool{}
	}
	jobs := make(map[store.Seq]store.Record, len(records))
	for _, job := range records {
		jobs[job.Cursor.Seq], s.commandJobsInInbox[job.Cursor.Seq] = job, !job.Parked
	}
	s.bufferMu.Lock()
	defer s.bufferMu.Unlock()
	s.unbufferedThrough = max(s.unbufferedThrough, slices.Max(seqs))
	return jobs, nil
}

// buildControlCalls returns the call that stores the report, the state records and the applied
// command IDs of c, or nil if it has none of them.
func (s *shard) buildControlCalls(c *store.CommitBatch) []call {
	var report *string
	if c.Report != nil {
		report = new(c.Report.Encode())
	} else if len(c.AppliedCommandIDs) == 0 && len(c.States) == 0 {
		return nil
	}
	latest := make(map[string]store.StateRecord, len(c.States)) // one statement may write a row only once
	for _, state := range c.States {
		latest[state.Name] = state
	}
	var states stateColumns
	for _, state := range latest {
		states.add(state)
	}
	return []call{s.queue.store.db.newCall("commit_control_state", s.queue.name, s.number, s.fencingToken, c.AppliedCommandIDs, report,
		c.Now.UnixNano(), states.names, states.values, states.expiries)}
}

func (s *pgStore) ListQueues(ctx context.Context) (all []store.Overview, err error) {
	if err := s.checkOpen(ctx); err != nil {
		return nil, err
	}
	var row store.Overview
	var usage, profile string
	var reports []string
	var malformed error
	dest := []any{&row.Name, &usage, &row.Done, &row.Paused, &profile, &row.Shards, &row.Owned, &row.PendingCommands, &reports}
	err = execRead(ctx, s.db.pool, s.db.newCall("list_queues").scanEach(dest, func() {
		o := row
		state, _, decodeErr := decodeAdmissionState(usage)
		o.Usage, malformed = state.Usage, errors.Join(malformed, decodeErr)
		o.Decode(profile, reports...)
		all = append(all, o)
	}))
	return all, errors.Join(err, malformed)
}
