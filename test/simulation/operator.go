package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/store"
)

// newOperator returns the admin API of a process that handles no queue, like the CLI.
func (sim *simulator) newOperator(name string) admin.Operator {
	return admin.New(sim.newProcess(&host{name: name}).box)
}

// runOperator submits commands concurrently, at random times.
func (sim *simulator) runOperator() {
	var commands sync.WaitGroup
	defer commands.Wait()
	for n := range sim.CommandCount {
		random := sim.newRandom("operator")
		time.Sleep(random.durationUpTo(2 * sim.FaultPhase / time.Duration(sim.CommandCount+1)))
		commands.Go(func() { sim.runRandomCommand(sim.newOperator(fmt.Sprint("operator", n)), random) })
	}
}

func (sim *simulator) runRandomCommand(operator admin.Operator, random randomSource) {
	ctx := context.Background()
	kind := pick(random, store.Skip, store.Skip, store.Skip, store.Retry, store.Retry, store.Pause, store.Resume, store.Resume)
	j := sim.pickJob(random, kind)
	var err error
	switch {
	case j == nil:
		return
	case kind == store.Skip:
		sim.history.AllowFinalState(j.Name, store.Skipped)
		_, err = operator.Skip(ctx, j.id.String())
	case kind == store.Retry:
		_, err = operator.Retry(ctx, j.id.String())
	case kind == store.Pause:
		_, err = operator.Pause(ctx, queueName)
	default:
		_, err = operator.Resume(ctx, queueName)
	}
	sim.withLock(func() { sim.recordEvent(string(kind), "%s, accepted: %t", j.Name, err == nil) })
}

// pickJob returns a random job that is not done, or nil. For a skip it often picks a
// running one.
func (sim *simulator) pickJob(random randomSource, kind store.CommandKind) (j *job) {
	sim.withLock(func() {
		onlyRunning := kind == store.Skip && random.withProbability(0.3)
		jobs := slices.DeleteFunc(slices.Clone(sim.storedJobs), func(j *job) bool {
			return onlyRunning && !sim.isRunning(j) || j.readRecord().State == store.Done
		})
		if len(jobs) > 0 {
			j = pick(random, jobs...)
			sim.recordEvent("command", "%s %s", kind, j.Name)
		}
	})
	return j
}

// unblockQueue retries held jobs and resumes a paused queue, after the fault phase.
func (sim *simulator) unblockQueue() {
	var held []store.Record
	sim.withLock(func() {
		for _, s := range sim.shards {
			held = append(held, slices.DeleteFunc(s.listRecords(store.FailingJobs), func(r store.Record) bool { return !r.IsHeld() })...)
		}
		for _, r := range held {
			sim.checkHeldJob(sim.jobsByID[r.ID])
		}
	})
	for _, r := range held {
		_, _ = sim.newOperator("operator").Retry(context.Background(), r.ID.String()) // it may just have expired
	}
	if sim.paused {
		must(sim.newOperator("operator").Resume(context.Background(), queueName))
	}
}

// checkHeldJob verifies that a held job is the poison job, or that the scenario has enough
// faults to have interrupted it repeatedly.
func (sim *simulator) checkHeldJob(j *job) {
	sim.recordEvent("held", "%s", j.Name)
	interruptions := slices.DeleteFunc(slices.Clone(sim.Faults), func(f faultKind) bool {
		return !slices.Contains([]faultKind{crashFault, leaseLossFault, restartFault, reloadFault}, f)
	})
	if !sim.isPoison(j) && len(interruptions) < 2 {
		sim.reportViolation("job %s is held for crashes that it did not cause", j.Name)
	}
}
