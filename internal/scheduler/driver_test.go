package scheduler

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
)

var (
	startTime     = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	defaultPolicy = Policy{Workers: 32, Timeout: time.Minute, Backoff: Backoff{200 * time.Millisecond, 5 * time.Minute}}
)

// A driver calls a scheduler step by step, with a memory store for each shard.
type driver struct {
	t         *testing.T
	queue     *Queue
	shards    []*driverShard
	running   []*Job
	clock     Clock
	elapsed   time.Duration
	clockSkew time.Duration // of the wall clock

	onStart  func(*Job)
	onCommit func(*driverShard, store.CommitBatch)
}

type driverShard struct {
	driver      *driver
	store       *memory.Store
	assignments <-chan store.ShardAssignment
	handle      store.Shard
	scheduler   *Shard

	// pending has the remaining steps of the operation in progress.
	pending []func()
}

func newDriver(t *testing.T, policy Policy, shards int) *driver {
	d := &driver{t: t, queue: New(policy, 1), onStart: func(*Job) {}, onCommit: func(*driverShard, store.CommitBatch) {}}
	for range shards {
		s := &driverShard{driver: d, store: memory.New()}
		var err error
		s.assignments, err = s.store.JoinQueue(t.Context(), "q", store.JoinOptions{})
		d.must(err)
		s.rejoin()
		d.shards = append(d.shards, s)
	}
	return d
}

func (d *driver) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *driver) now() Now { return d.clock.Read(startTime.Add(d.elapsed+d.clockSkew), d.elapsed) }

func (s *driverShard) rejoin() {
	if s.handle != nil {
		s.handle.Release()
	}
	g := <-s.assignments
	s.handle, s.scheduler, s.pending = g.Shard, s.driver.queue.AddShard(g, s.driver.now()), nil
}

// restart discards all state that is not in the stores.
func (d *driver) restart() {
	d.queue, d.running = New(d.queue.policy, 1), nil
	for _, s := range d.shards {
		s.rejoin()
	}
}

func (d *driver) pushJob(shard int, job store.Job) store.Job {
	job.Pushed = d.now().Wall
	pushes := []store.Push{{Job: job}}
	d.must(d.shards[shard].store.AppendJobs(context.Background(), "q", store.Limits{Pending: math.MaxInt, Bytes: math.MaxInt64}, pushes))
	d.shards[shard].scheduler.Notify(store.JobsAppended, d.now())
	return pushes[0].Job
}

func (s *driverShard) submitCommand(kind store.CommandKind, id store.ID) error {
	defer s.scheduler.Notify(store.CommandsChanged, s.driver.now())
	return s.store.SubmitCommand(context.Background(), "q", store.Command{Kind: kind, ID: id})
}

func (d *driver) dispatchJobs() {
	for j := d.queue.NextJob(d.now()); j != nil; j = d.queue.NextJob(d.now()) {
		d.running = append(d.running, j)
		d.onStart(j)
	}
	d.queue.TakeEvents()
}

func (d *driver) finishAttempt(j *Job, o Outcome) {
	d.running = slices.DeleteFunc(d.running, func(other *Job) bool { return other == j })
	d.queue.FinishAttempt(j, o, d.now())
}

// stepOperation performs the next step of the shard's operation.
func (s *driverShard) stepOperation() {
	d := s.driver
	if len(s.pending) > 0 {
		s.pending[0]()
		s.pending = s.pending[1:]
		return
	}
	complete := func(result store.PollResult) func() {
		return func() { s.scheduler.CompleteOperation(result, d.now()) }
	}
	switch operation := s.scheduler.NextOperation(d.now()); operation.Kind {
	case Commit:
		commit := func() {
			d.onCommit(s, operation.Batch)
			d.must(s.handle.Commit(context.Background(), operation.Batch))
		}
		s.pending = []func(){commit, complete(store.PollResult{})}
	case Poll:
		result, err := s.handle.Poll(context.Background(), operation.Request)
		d.must(err)
		s.pending = []func(){complete(result)}
	case Wait, Release: // a paused shard stays assigned, so that it can be resumed
	}
}

// runFor handles every job immediately, until duration has passed or nothing is left.
// As the engine does, it calls an idle shard only once that is woken.
func (d *driver) runFor(duration time.Duration, handle func(*Job) Outcome) {
	d.t.Helper()
	start := d.elapsed
	for steps := 0; ; steps++ {
		if steps > 5_000_000 {
			d.t.Fatal("the scheduler never becomes idle")
		}
		d.dispatchJobs()
		busy := len(d.running) > 0
		for _, j := range slices.Clone(d.running) {
			d.finishAttempt(j, handle(j))
		}
		for _, s := range d.shards {
			d.dispatchJobs()
			busy = d.queue.NextWokenShard(d.now()) != nil || busy
			if !s.scheduler.idle {
				busy = true
				s.stepOperation()
			}
		}
		if busy {
			continue
		}
		at := d.queue.NextTimer(d.now())
		if at == store.Never {
			return
		}
		wait := at.Sub(d.now().Tick)
		if d.elapsed-start+wait > duration {
			d.elapsed = start + duration
			return
		}
		d.elapsed += wait
	}
}

// runOperations starts jobs and performs operations until every shard waits or is releasable.
// No time passes, and no attempt returns.
func (d *driver) runOperations() {
	for isBusy := true; isBusy; {
		isBusy = false
		for _, s := range d.shards {
			d.dispatchJobs()
			isBusy = isBusy || len(s.pending) > 0
			s.stepOperation()
			isBusy = isBusy || len(s.pending) > 0
		}
	}
}

func (s *driverShard) assertJobState(id store.ID, expected store.State) {
	s.driver.t.Helper()
	record, err := s.store.FindJob(context.Background(), "q", store.JobRef{ID: id})
	if s.driver.must(err); record.State != expected {
		s.driver.t.Errorf("the job is %s, expected %s", record.State, expected)
	}
}
