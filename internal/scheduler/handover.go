package scheduler

import (
	"encoding/json"
	"time"

	"github.com/later-queue/later/internal/store"
)

// A handover lets a shard change owner while some of its jobs still run, so that only their
// keys wait for the previous owner.
//
// That owner parks each running job with a token, releases the shard, and sends an
// [AttemptReport] every HandoverReportInterval until it has sent the outcome. It cancels the
// attempt if no report has been stored for HandoverLease. The next owner keeps the job in memory,
// and runs it again only after it has read no report for remoteTimeout. Both sides measure
// with monotonic clocks, so the order of a key does not depend on the wall clock.
const (
	HandoverReportInterval = time.Second
	HandoverLease          = 5 * time.Second
	remoteTimeout          = HandoverLease + 2*time.Second

	// maxHandoverJobs leaves space in a poll for the commands after their reports.
	maxHandoverJobs = store.MaxCommandsPerPoll / 4

	// handoverDue sorts a handed-over job first in the due index.
	handoverDue store.Instant = 0
)

// An AttemptReport is the detail of a [store.ReportAttempt] command. The JSON keys are a stored format.
type AttemptReport struct {
	Token   int64    `json:"token"`
	Stuck   bool     `json:"stuck,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"` // nil while the attempt runs
}

// HandOverJobs gives up the running jobs of a shard that is paused for a rebalance, and returns
// them. The caller must report on each, and still pass it to [Queue.FinishAttempt]. Jobs that
// have not begun, and all jobs if there are too many, are left for a later call.
func (s *Shard) HandOverJobs() (jobs []*Job) {
	if s.runningCount > maxHandoverJobs {
		return nil
	}
	for _, j := range s.listJobsBySeq() {
		if j.phase == running && !j.awaitsCommit && (j.stuck || !j.NeedsPermit()) {
			j.handedOver, j.Metadata.HandoverToken = true, s.queue.rng.Int64()|1
			s.parkJob(j, store.DueIndex, handoverDue, store.ParkedForHandover)
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// IsHandedOver reports whether [Shard.HandOverJobs] returned the job.
func (j *Job) IsHandedOver() bool { return j.handedOver }

// BuildReport returns the command that tells the next owner of a handed-over job's outcome,
// or, if that is nil, that the job still runs.
func (j *Job) BuildReport(outcome *Outcome) store.Command {
	detail, _ := json.Marshal(AttemptReport{Token: j.Metadata.HandoverToken, Stuck: j.stuck, Outcome: outcome}) // cannot fail for these types
	return store.Command{Kind: store.ReportAttempt, ID: j.ID, Detail: string(detail)}
}

// needsHandoverPoll reports whether a shard that an operator has paused may have unread jobs that
// were handed over. It reads those all the same, to apply their outcomes, skips and TTLs.
func (s *Shard) needsHandoverPoll() bool {
	return s.pausedByOperator && !s.pausedForRebalance && s.nextDue <= handoverDue
}

// watchRemoteJob takes a job that a previous owner handed over.
func (s *Shard) watchRemoteJob(j *Job, now Now) {
	j.remoteDeadline = now.uptime + remoteTimeout
	j.setPhase(remote)
	s.commandsChanged = true // its outcome, or a skip, may have been deferred until now
}

// applyAttemptReport reports whether the command is finished with. j is nil if the job is not in the prefetch window.
func (s *Shard) applyAttemptReport(command *store.PendingCommand, j *Job, now Now) (applied bool) {
	var report AttemptReport
	if json.Unmarshal([]byte(command.Detail), &report) != nil || report.Token != command.Job.Metadata.HandoverToken {
		return true
	}
	switch {
	case j == nil:
		return report.Outcome == nil // an outcome waits until the job is loaded
	case j.phase != remote: // the report is too late
	case report.Outcome != nil:
		j.startedAt, j.breakerGeneration = now.Tick, j.target.generation
		s.queue.applyOutcome(j, *report.Outcome, now)
		s.queue.rescheduleTarget(j.target, now)
	case report.Stuck && j.skipCommandID != 0:
		s.cancelJob(j, store.Skipped, now)
	default:
		j.remoteDeadline = now.uptime + remoteTimeout
	}
	return true
}

// reclaimRemoteJobs schedules the jobs whose previous owner has stopped reporting. polledAt is the
// uptime at the start of a poll that returned all pending commands.
func (s *Shard) reclaimRemoteJobs(polledAt time.Duration, now Now) {
	for j := s.remoteJobs.first; j != nil; {
		next := j.next
		switch {
		case j.remoteDeadline > polledAt:
		case j.skipCommandID != 0:
			s.cancelJob(j, store.Skipped, now)
		default:
			j.Metadata.HandoverToken = 0
			s.queue.offerToLane(j, now)
		}
		j = next
	}
}

func (s *Shard) computeReclaimTime(now Now) store.Instant {
	at := store.Never
	for j := s.remoteJobs.first; j != nil; j = j.next {
		at = min(at, now.Tick.Add(j.remoteDeadline-now.uptime))
	}
	return at
}
