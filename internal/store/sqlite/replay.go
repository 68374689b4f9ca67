package sqlite

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// A Mutation is the effect of one log record on a [Replica].
type Mutation struct {
	Position  int64     // of the record in the log
	Operation Operation // nil if the record only advances the position
}

// An Operation is one of the *Op types in this file. It must be deterministic: its result may depend
// only on its fields and on earlier mutations, so that all replicas of a log are identical.
type Operation interface {
	applyTo(r *replayer) error
}

// AppendOp inserts a job, unless another job holds its token. Push.ID must be set.
type AppendOp struct{ Push store.Push }

// AppendSkippedOp inserts Job into the dead-letter queue as skipped, with Reason as its failure. Job.ID must be set.
type AppendSkippedOp struct {
	Job    store.Job
	Reason string
}

// CommitOp applies an owner's commit. Checkpoint is that of [ReplicaShard.PrepareCommit].
type CommitOp struct {
	Batch      store.CommitBatch
	Checkpoint store.Seq
	IsFormat1  bool // the commit has no park reasons except [store.ParkedHeld], so the replica derives them
}

// CommandOp is [store.Store.SubmitCommand], except that it ignores a command whose job is not pending.
type CommandOp struct{ Command store.Command }

// ResolveDeadLettersOp is [store.Store.ResolveDeadLetters].
type ResolveDeadLettersOp struct {
	IDs        []store.ID
	Resolution store.Resolution
}

// DeleteExpiredReceiptsOp is [store.Store.DeleteExpiredReceipts] in a single transaction.
type DeleteExpiredReceiptsOp struct {
	Now       time.Time
	Retention time.Duration
}

// A replayer applies mutations within one transaction.
type replayer struct {
	q             *txQueue
	bufferedJobs  args      // column values of jobs that are not yet inserted
	lastInboxSeq  store.Seq // of the last job that entered the inbox, or 0
	commandsAdded int64
}

var insertReplicaJobRows = newMultiRowStatement(
	`INSERT OR FAIL INTO pending_jobs (seq, first_seq, `+jobColumns+`) VALUES `,
	`(?,?,?,?,?,?,?,?,?,?,?,?)`, ``)

func (r *replayer) applyMutations(mutations []Mutation) error {
	for _, m := range mutations {
		r.q.LastSeq = max(r.q.LastSeq, SeqAtPosition(m.Position)-1)
		if m.Operation == nil {
			continue
		}
		if err := m.Operation.applyTo(r); err != nil {
			return err
		}
	}
	return r.flushJobs()
}

func (r *replayer) flushJobs() error {
	jobs := r.bufferedJobs
	r.bufferedJobs = nil
	return insertReplicaJobRows.runInChunks(jobs, r.q.db.exec)
}

// flushAndUpdate runs an update that reads the pending_jobs table or moves jobs into the inbox.
func (r *replayer) flushAndUpdate(update func() error) error {
	if err := r.flushJobs(); err != nil {
		return err
	}
	previousSeq := r.q.LastSeq
	err := update()
	if r.q.LastSeq > previousSeq {
		r.lastInboxSeq = r.q.LastSeq
	}
	return err
}

func (op *AppendOp) applyTo(r *replayer) error {
	q, p := r.q, &op.Push
	if p.Token != "" {
		if tokens, err := q.findTokenRecords([]store.Push{*p}); err != nil || len(tokens) > 0 {
			return err
		}
		if err := insertTokenRows.runInChunks(q.appendTokenValues(nil, p), q.db.exec); err != nil {
			return err
		}
	}
	q.LastSeq++
	q.Pending++
	q.Bytes += int64(p.Size())
	q.addTargetUsage(p.Target, +1, p.Size())
	r.lastInboxSeq = q.LastSeq

	var firstSeq any // NULL if the row's seq is that of the job's ID
	if q.LastSeq != p.ID.Seq {
		firstSeq = int64(p.ID.Seq)
	}
	r.bufferedJobs = appendJobValues(append(r.bufferedJobs, int64(q.LastSeq), firstSeq), &p.Job, computeChecksum(&p.Job))
	return nil
}

func (op *AppendSkippedOp) applyTo(r *replayer) error {
	appendJob := AppendOp{Push: store.Push{Job: op.Job}}
	if err := appendJob.applyTo(r); err != nil {
		return err
	}
	completion := store.Completion{Seq: r.q.LastSeq, State: store.Skipped, Size: op.Job.Size()}
	completion.Failures = []store.Failure{{At: op.Job.Pushed.UTC(), Error: op.Reason}}
	return r.flushAndUpdate(func() error { return r.q.completeJob(&completion, &store.CommitBatch{Now: op.Job.Pushed}) })
}

func (op *CommitOp) applyTo(r *replayer) error {
	r.q.checkpoint, r.q.clock = op.Checkpoint, op.Batch.Clock
	return r.flushAndUpdate(func() error {
		if err := r.q.applyCommitBatch(&op.Batch, groupDoneRuns(op.Batch.Completions), true); err != nil || !op.IsFormat1 {
			return err
		}
		return r.q.deriveParkReasons(&op.Batch)
	})
}

// deriveReasonSQL must match migration 2: one replica replays a format 1 commit, and another
// migrates a snapshot that includes it.
const deriveReasonSQL = `UPDATE parked SET reason = CASE
		WHEN list GLOB 'target:*' THEN 'target'
		WHEN failures IS NOT NULL THEN 'retry'
		WHEN (SELECT delay FROM pending_jobs WHERE seq = parked.seq) > 0 THEN 'delay'
		ELSE 'key'
	END WHERE list IS NOT NULL AND reason != 'held' AND seq = `

// deriveParkReasons sets the reasons of the jobs that c has put in an index: those that it parked,
// and the new heads of key queues.
func (q *txQueue) deriveParkReasons(c *store.CommitBatch) error {
	for i := range c.Parks {
		if p := &c.Parks[i]; p.Index != "" {
			if err := q.db.exec(deriveReasonSQL+`?`, int64(p.Seq)); err != nil {
				return err
			}
		}
	}
	for i := range c.Completions {
		if e := &c.Completions[i]; e.AdvancesKeyQueue() {
			if err := q.db.exec(deriveReasonSQL+`(SELECT seq FROM parked WHERE queue = ? AND line = ? ORDER BY seq LIMIT 1)`, int64(q.id), e.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (op *CommandOp) applyTo(r *replayer) error {
	r.commandsAdded++
	return r.flushAndUpdate(func() error {
		_, err := r.q.submitCommand(op.Command)
		return err
	})
}

func (op *ResolveDeadLettersOp) applyTo(r *replayer) error {
	return r.flushAndUpdate(func() error {
		_, err := r.q.resolveDeadLetters(op.IDs, op.Resolution)
		return err
	})
}

func (op *DeleteExpiredReceiptsOp) applyTo(r *replayer) error {
	q, cutoff := r.q, op.Now.Add(-op.Retention).UnixNano()
	var lastSeq, latestCompletion int64
	_, err := queryRow(q.db, `SELECT coalesce(max(seq), 0), max(ended) FROM receipts WHERE ended < ?1
		AND seq < coalesce((SELECT seq FROM receipts WHERE pushed BETWEEN ?1 AND ?2 ORDER BY seq LIMIT 1), ?3)`,
		args{cutoff, op.Now.UnixNano(), int64(q.id.maxSeq())}, &lastSeq, &latestCompletion)
	if err != nil || lastSeq == 0 {
		return err
	}
	return q.deleteReceipts(int64(q.id.baseSeq()), lastSeq, latestCompletion)
}
