// Package simulation runs several boxes on one sharded store, in virtual time and with
// injected faults, and checks the history for violations of Later's promises.
//
// A seed determines the whole run. Goroutines share no random number generator: each
// choice is derived from the seed, the name of the actor and the virtual time. No two
// actors act at the same instant, because each first sleeps for a random number of
// nanoseconds.
package simulation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/test/history"
)

const queueName = "q"

// A Result is the outcome of one run.
type Result struct {
	Err   error // the violations, or nil
	Trace Trace

	Accepted int // jobs
}

// Run simulates the scenario of seed.
func Run(t *testing.T, seed uint64) (result Result) {
	synctest.Test(t, func(*testing.T) { result = newSimulator(seed).run() })
	return result
}

// A simulator holds the state of one run.
type simulator struct {
	scenario
	seed      uint64
	startTime time.Time
	history   history.History
	actors    sync.WaitGroup // goroutines that return without being cancelled

	// mu guards all mutable state of the run. It must not be held across a sleep.
	mu              sync.Mutex
	shards          []*shard
	members         []*member
	hosts           []*host
	jobsByName      map[string]*job
	jobsByID        map[store.ID]*job
	storedJobs      []*job
	lastJobByKey    map[string]*job
	runningAttempts []*runningAttempt
	startDeadlines  []startDeadline
	outages         map[string]outage // by target
	storeDownUntil  time.Time
	paused          bool
	faultsStopped   bool
	trace           Trace
	errs            []error
}

func newSimulator(seed uint64) *simulator {
	sim := &simulator{
		seed: seed, startTime: time.Now(),
		jobsByName: map[string]*job{}, jobsByID: map[store.ID]*job{}, lastJobByKey: map[string]*job{}, outages: map[string]outage{},
	}
	sim.scenario = newScenario(sim.newRandom("plan"))
	sim.history.MaxAttempts = sim.MaxAttempts
	sim.recordEvent("scenario", "%+v", sim.scenario)
	for i := range sim.ShardCount {
		sim.shards = append(sim.shards, newShard(i))
	}
	for i := range sim.HostCount {
		sim.hosts = append(sim.hosts, &host{name: fmt.Sprint("host", i)})
	}
	return sim
}

func (sim *simulator) run() Result {
	sim.withLock(func() {
		for _, h := range sim.hosts {
			sim.startProcess(h)
		}
	})
	recovered := make(chan struct{})
	sim.actors.Go(func() { sim.monitorExpiry(recovered) })
	var faultPhase sync.WaitGroup
	if sim.FailingJobCount > 0 {
		faultPhase.Go(sim.runLivenessProducer)
	}
	for i := range sim.ProducerCount {
		faultPhase.Go(func() { sim.runProducer(fmt.Sprint("p", i)) })
	}
	faultPhase.Go(sim.injectFaults)
	faultPhase.Go(sim.runOperator)
	faultPhase.Wait()

	sim.withLock(func() { sim.faultsStopped = true })
	sim.waitForRecovery()
	close(recovered)
	sim.actors.Wait()
	sim.closeProcesses()

	checkResult := sim.history.Check(sim.listFinalEntries())
	return Result{Err: errors.Join(append(sim.errs, checkResult.Err())...), Trace: sim.trace.sortEvents(), Accepted: checkResult.Accepted}
}

func (sim *simulator) waitForRecovery() {
	var remaining store.Overview
	recoveryTimeout := sim.computeRecoveryTimeout()
	for deadline := time.Now().Add(recoveryTimeout); time.Now().Before(deadline); time.Sleep(time.Second) {
		sim.unblockQueue()
		if sim.withLock(func() { remaining = sim.computeOverview() }); remaining.Pending+remaining.PendingCommands == 0 {
			return
		}
	}
	sim.withLock(func() {
		sim.reportViolation("%v after the last fault, %d jobs are pending and %d commands are not applied", recoveryTimeout, remaining.Pending, remaining.PendingCommands)
		for _, s := range sim.shards {
			for _, r := range s.listRecords(store.PendingJobs) {
				sim.recordEvent("pending", "%s of %q in index %q, due in %v", sim.jobsByID[r.ID].Name, r.Key, r.Index, time.Until(time.Unix(0, int64(r.Due))))
			}
		}
	})
}

func (sim *simulator) closeProcesses() {
	time.Sleep(sim.computeMaxHangDuration())
	for _, h := range sim.hosts {
		err := h.process.box.Close()
		sim.withLock(func() {
			if err != nil {
				sim.reportViolation("%s failed to close without a fault: %v", h.process.name, err)
			}
		})
	}
	sim.actors.Wait()
	time.Sleep(sim.computeMaxHangDuration())
	synctest.Wait()
}

func (sim *simulator) listFinalEntries() (entries []history.Entry) {
	for _, s := range sim.shards {
		if s.owner != nil {
			sim.reportViolation("%s was never released", s.owner.name)
		}
		for _, set := range []store.RecordSet{store.PendingJobs, store.DeadJobs, store.Receipts} {
			for _, r := range s.listRecords(set) {
				entries = append(entries, history.Entry{ID: r.ID.String(), State: r.State})
			}
		}
	}
	return entries
}

func (sim *simulator) withLock(f func()) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	f()
}

// runAfter calls f with mu held, after delay.
func (sim *simulator) runAfter(delay time.Duration, f func()) {
	sim.actors.Go(func() {
		time.Sleep(delay)
		sim.withLock(f)
	})
}

func (sim *simulator) reportViolation(format string, args ...any) {
	sim.recordEvent("VIOLATION", format, args...)
	sim.errs = append(sim.errs, fmt.Errorf(format, args...))
}

func newCancelledContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// must is for calls to the memory store, which fails only on a programming error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
