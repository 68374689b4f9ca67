package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
	"github.com/later-queue/later/test/history"
)

// A job is the simulator's record of one job. Its name is its payload. Traces use the
// name, because IDs are random.
type job struct {
	history.Job
	shard    *shard
	target   string
	behavior behavior // of every attempt in the fault phase, unless it is empty

	id        store.ID // once it is stored
	storedAt  time.Time
	previous  *job // the last job of its key without a delay that was stored before it
	replayed  bool
	expiresAt time.Time // zero without a TTL

	dispatchedAt      time.Time // when a worker first received it since its last attempt
	dispatchedByOwner *process  // the last process that dispatched it while it owned the shard
	firstStartedAt    time.Time
	returnedAt        time.Time // when its last attempt returned
	attemptCount      int
}

func (sim *simulator) recordStoredJob(j *job, stored *store.Job) {
	j.id, j.target, j.storedAt, sim.jobsByID[stored.ID] = stored.ID, stored.Target, time.Now(), j
	if stored.TTL > 0 {
		j.expiresAt = stored.Pushed.Add(stored.TTL)
	}
	sim.storedJobs = append(sim.storedJobs, j)
	if j.Key != "" {
		if j.previous = sim.lastJobByKey[j.Key]; !j.Delayed {
			sim.lastJobByKey[j.Key] = j
		}
	}
}

func (sim *simulator) isPoison(j *job) bool { return sim.HasPoisonJob && j.Name == "p0-0-0" }

func (j *job) readRecord() store.Record {
	return must(j.shard.data.FindJob(context.Background(), queueName, store.JobRef{ID: j.id}))
}

// A runningAttempt is a call of the handler that has not returned.
type runningAttempt struct {
	job            *job
	process        *process
	lease          *lease // of the job's shard when the attempt started
	cancelled      <-chan struct{}
	ignoresContext bool
}

func (sim *simulator) isRunning(j *job) bool {
	return slices.ContainsFunc(sim.runningAttempts, func(a *runningAttempt) bool { return a.job == j })
}

// checkStartInvariants checks the conditions for starting a job that need access to the
// store, which package history does not have.
func (sim *simulator) checkStartInvariants(j *job, p *process, attemptNumber int) {
	l, record := j.shard.owner, j.readRecord()
	isOwner := l != nil && l.member.process == p && l.endFault == nil
	// A job can be handed over between its dispatch and the call of its handler.
	wasHandedOver := record.Reason == store.ParkedForHandover && j.dispatchedByOwner == p
	switch previous := j.previous; {
	case !isOwner && !wasHandedOver:
		sim.reportViolation("job %s started in %s, which does not own its shard", j.Name, p.name)
	case record.State != store.Pending:
		sim.reportViolation("job %s started after its completion was stored", j.Name)
	case previous != nil && !previous.replayed && !j.replayed && previous.readRecord().State == store.Pending:
		sim.reportViolation("job %s started before the completion of job %s was stored", j.Name, previous.Name)
	case isOwner && !l.pausedAt.IsZero() && l.pausedAt.Before(j.dispatchedAt):
		sim.reportViolation("job %s started in a paused queue", j.Name)
	case sim.MaxAttempts > 0 && attemptNumber > sim.MaxAttempts:
		sim.reportViolation("job %s started attempt %d with MaxAttempts %d", j.Name, attemptNumber, sim.MaxAttempts)
	}
	sim.checkMutualExclusion(j)
	sim.checkStartBeforeExpiry(j, p.host)
}

// checkMutualExclusion checks that neither j nor another job of its key is running, in any
// process. An attempt is exempt if its process has crashed, or if it was cancelled and either
// ignores that or has just lost its lease.
func (sim *simulator) checkMutualExclusion(j *job) {
	for _, a := range sim.runningAttempts {
		switch {
		case a.job != j && (j.Key == "" || a.job.Key != j.Key):
		case a.job == j && a.lease == j.shard.owner && !j.replayed:
			sim.reportViolation("job %s started while it was running", j.Name)
		case a.process.crashed:
		case !syncutil.IsClosed(a.cancelled) || !a.ignoresContext && (a.lease == nil || a.lease.endFault == nil):
			sim.reportViolation("job %s started while job %s was running in %s", j.Name, a.job.Name, a.process.name)
		}
	}
}
