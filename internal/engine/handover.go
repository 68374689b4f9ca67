package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/lease"
	"github.com/later-queue/later/internal/syncutil"
)

// handoverDelay is how long a revoked shard waits for its attempts before it hands them over.
const handoverDelay = time.Second

// A handover has the attempts that go on after their shard is released. The protocol is
// described in the scheduler, at [scheduler.HandoverLease].
type handover struct {
	jobs []*scheduler.Job // whose outcomes have not been reported
}

func (h *handover) addJobs(jobs []*scheduler.Job) { h.jobs = append(h.jobs, jobs...) }

// releaseWithHandover releases the shard at once, and then reports on the jobs that were handed
// over until they have returned or the queue stops.
func (s *shardRunner) releaseWithHandover() {
	r := s.queue
	// The next owner cannot start its timeout before Release, so this lease ends first.
	handoverLease := lease.New(scheduler.HandoverLease, time.Now())
	defer handoverLease.Revoke()
	s.updateUnlessDropped(func(now scheduler.Now) {
		s.handoverLease.Store(handoverLease)
		s.cancel()
		r.scheduler.DropShard(s.scheduler, now)
	})
	s.store.Release()

	defer s.cancelAttempts(store.ErrLost)
	defer context.AfterFunc(handoverLease.Context(), func() { s.cancelAttempts(store.ErrLost) })()
	for s.countRunningAttempts() > 0 && !syncutil.IsClosed(r.finalCommit) {
		select {
		case <-time.After(scheduler.HandoverReportInterval):
			s.delayForSimulation()
			s.renewHandoverLease(handoverLease)
		case <-s.attemptsReturned:
		case <-r.finalCommit:
		}
	}
	s.attemptsReturned.notify() // passes the signal on to any other waiter
}

func (s *shardRunner) renewHandoverLease(handoverLease *lease.Lease) {
	r, sentAt := s.queue, time.Now()
	var reports []store.Command
	r.mu.Lock()
	for _, job := range s.handover.jobs {
		reports = append(reports, job.BuildReport(nil))
	}
	r.mu.Unlock()

	// Reports go on after the lease has expired, while a handler ignores its cancellation.
	ctx, cancel := context.WithTimeout(r.storeCtx, scheduler.HandoverLease)
	defer cancel()
	var submissions errgroup.Group // concurrent, because the sum of their latencies can exceed the lease
	for _, report := range reports {
		submissions.Go(func() error { return r.submitReport(ctx, report) })
	}
	if err := submissions.Wait(); err != nil {
		r.log.logStoreError(reportDescription, err)
		return
	}
	handoverLease.Renew(sentAt)
}

const reportDescription = "report on a job to the next owner of its shard"

// submitReport ignores that a job is no longer pending: an operator has skipped it, or it has run again.
func (r *queueRunner) submitReport(ctx context.Context, report store.Command) error {
	if err := r.Store.SubmitCommand(ctx, r.Name, report); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// reportOutcome stores the outcome of a job that was handed over. If that fails, the job runs again.
func (s *shardRunner) reportOutcome(job *scheduler.Job, outcome scheduler.Outcome) {
	r := s.queue
	r.mu.Lock()
	report := job.BuildReport(&outcome)
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(r.storeCtx, scheduler.HandoverLease)
	defer cancel()
	err := r.retryStoreCall(ctx, reportDescription, func() error { return r.submitReport(ctx, report) })

	r.mu.Lock()
	defer r.mu.Unlock()
	s.handover.jobs = slices.DeleteFunc(s.handover.jobs, func(other *scheduler.Job) bool { return other == job })
	if err != nil && r.scheduler.IsStopped() {
		r.setFinalCommitError(err)
	}
}
