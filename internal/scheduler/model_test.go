package scheduler

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

var seedCount = flag.Uint64("seeds", testutil.SelectByTier[uint64](25, 150), "number of seeds to check against the model")

// The model is the specification, with no prefetch window, parking or targets:
// each key is a list of jobs, of which the first may run.
type model struct {
	policy    Policy
	jobs      map[store.ID]*modelJob // those whose completion is not committed
	keyQueues map[string][]*modelJob
	starts    map[string][]store.Instant // the latest of each target
	pushed    int
}

type modelJob struct {
	store.Job
	orderingKey   string // its shard and key; empty if it is unordered
	pushed        store.Instant
	refused       bool // its last attempt may be final
	running       bool
	charged       int         // an upper bound on its attempts
	expectedState store.State // by its handler, in this process

	stuck, skip, retry bool // skip and retry are set by commands
}

func (m *model) addJob(job store.Job, shard int, now Now) {
	j := &modelJob{Job: job, pushed: now.Tick}
	m.jobs[job.ID] = j
	m.pushed++
	if job.Key != "" || m.policy.Ordered {
		j.orderingKey = fmt.Sprint(shard, "/", job.Key)
	}
	if job.Delay == 0 {
		m.joinKeyQueue(j)
	}
}

func (m *model) joinKeyQueue(j *modelJob) {
	if j.orderingKey != "" {
		m.keyQueues[j.orderingKey] = append(m.keyQueues[j.orderingKey], j)
	}
}

func (m *model) checkStart(id store.ID, now Now) error {
	j := m.jobs[id]
	switch {
	case j == nil:
		return fmt.Errorf("%s started after its completion was committed", id)
	case j.running || j.expectedState != "":
		return fmt.Errorf("%s started again with no failure or crash", id)
	case j.orderingKey != "" && slices.Index(m.keyQueues[j.orderingKey], j) != 0:
		return fmt.Errorf("%s started from index %d of key %q", id, slices.Index(m.keyQueues[j.orderingKey], j), j.orderingKey)
	case now.Tick.Sub(j.pushed) < j.Delay && !j.retry:
		return fmt.Errorf("%s started before it was due", id)
	case j.TTL > 0 && now.Tick.Sub(j.pushed) >= j.TTL:
		return fmt.Errorf("%s started after its TTL", id)
	}
	j.running, j.refused = true, false

	if rate := m.policy.RateLimit; rate.Count > 0 {
		starts := m.starts[j.Target]
		starts = append(starts, now.Tick)
		if len(starts) > rate.Count {
			if now.Tick.Sub(starts[0]) < rate.Period {
				return fmt.Errorf("target %q passed its rate limit", j.Target)
			}
			starts = starts[1:]
		}
		m.starts[j.Target] = starts
	}
	return nil
}

func (m *model) recordOutcome(id store.ID, kind OutcomeKind) {
	j := m.jobs[id]
	if j == nil { // skipped while it was stuck
		return
	}
	j.running, j.stuck = false, false
	switch kind {
	case Succeeded:
		j.expectedState = store.Done
	case Permanent:
		j.expectedState = store.Dead
	case Refused:
		j.charged++
		j.refused = true
	case Failed, Unreadable:
		j.charged++
	case Unavailable, Interrupted:
	}
}

func (m *model) checkCompletion(id store.ID, state store.State, now Now) error {
	j := m.jobs[id]
	switch {
	case j != nil && state == store.Skipped && j.skip && (j.stuck || !j.running),
		j != nil && state == store.Expired && j.TTL > 0 && now.Tick.Sub(j.pushed) >= j.TTL && !j.running:
		m.keyQueues[j.orderingKey] = slices.DeleteFunc(m.keyQueues[j.orderingKey], func(other *modelJob) bool { return other == j })
		delete(m.jobs, id)
		return nil
	case j == nil || j.running:
		return fmt.Errorf("%s completed twice, or while it ran", id)
	case state == j.expectedState, state == store.Dead && j.refused:
	case state == store.Dead && m.policy.MaxAttempts > 0 && j.charged >= m.policy.MaxAttempts:
	default:
		return fmt.Errorf("%s completed as %s without a cause", id, state)
	}
	if j.orderingKey != "" {
		if m.keyQueues[j.orderingKey][0] != j {
			return fmt.Errorf("%s completed out of order", id)
		}
		m.keyQueues[j.orderingKey] = m.keyQueues[j.orderingKey][1:]
	}
	delete(m.jobs, id)
	return nil
}

// A trial takes random steps, with the operations of a shard interleaved at every point
// where another goroutine could run, and checks each against the model.
type trial struct {
	*driver
	model
	rng         *rand.Rand
	keys        int
	targets     int
	failRate    float64
	hasOperator bool
	down        map[string]bool
	stuck       map[*Job]bool
}

func newTrial(t *testing.T, seed uint64) *trial {
	rng := rand.New(rand.NewPCG(seed, 0))
	policy := Policy{
		Workers:     pickRandom(rng, 1, 2, 8, 32),
		Ordered:     rng.IntN(4) == 0,
		MaxAttempts: pickRandom(rng, 0, 0, 3),
		Backoff:     pickRandom(rng, defaultPolicy.Backoff, Backoff{time.Second, time.Second}),
		RateLimit:   pickRandom(rng, RateLimit{}, RateLimit{}, RateLimit{Count: 20, Period: time.Second}, RateLimit{Count: 2, Period: 3 * time.Second}),
		Timeout:     time.Minute,
	}
	policy.CustomBackoff = policy.Backoff != defaultPolicy.Backoff
	tr := &trial{
		driver: newDriver(t, policy, pickRandom(rng, 1, 1, 3)),
		model:  model{policy: policy, jobs: map[store.ID]*modelJob{}, keyQueues: map[string][]*modelJob{}, starts: map[string][]store.Instant{}},
		rng:    rng, keys: pickRandom(rng, 1, 3, 20, 1000), targets: pickRandom(rng, 0, 0, 2, 30), failRate: pickRandom(rng, 0, 0.05, 0.5),
		down: map[string]bool{}, stuck: map[*Job]bool{}, hasOperator: rng.IntN(2) == 0,
	}
	tr.onStart = func(j *Job) {
		if j.shard.dropped { // it waited for a commit, and the engine would not run it
			return
		}
		// A job whose start had to be committed first may have been selected before the pause.
		if j.shard.isPaused() && !tr.hasStoredRateLimit() {
			t.Fatal("a job of a paused shard started")
		}
		tr.failOnError(tr.checkStart(j.ID, tr.now()))
	}
	tr.onCommit = tr.checkCommit
	return tr
}

func (tr *trial) hasStoredRateLimit() bool { return tr.policy.RateLimit.Count == 2 }

func pickRandom[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (tr *trial) failOnError(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatal(err)
	}
}

func (tr *trial) checkCommit(s *driverShard, c store.CommitBatch) {
	for _, seq := range c.Requeues {
		tr.joinKeyQueue(tr.jobs[s.scheduler.jobs[seq].ID])
	}
	for _, e := range c.Completions {
		page, err := s.store.ListJobs(tr.t.Context(), "q", store.Query{After: store.PageCursor{Seq: e.Seq - 1}, Budget: store.Budget{Jobs: 1}})
		tr.must(err)
		tr.failOnError(tr.checkCompletion(page[0].ID, e.State, tr.now()))
	}
}

// submitRandomCommand acts as an operator, mostly on the jobs that the scheduler has loaded.
func (tr *trial) submitRandomCommand() {
	s := pickRandom(tr.rng, tr.shards...)
	kind := pickRandom(tr.rng, store.Skip, store.Skip, store.Skip, store.Retry, store.Retry, store.Pause, store.Resume, store.Resume)
	set := pickRandom(tr.rng, store.PendingJobs, store.FailingJobs, store.InboxJobs)
	page, err := s.store.ListJobs(tr.t.Context(), "q", store.Query{Set: set, Budget: store.Budget{Jobs: pickRandom(tr.rng, 3, 30, 900), Bytes: math.MaxInt}})
	if tr.must(err); len(page) == 0 {
		return
	}
	j := tr.jobs[pickRandom(tr.rng, page...).ID]
	j.skip, j.retry = j.skip || kind == store.Skip, j.retry || kind == store.Retry
	tr.must(s.submitCommand(kind, j.ID))
}

func (tr *trial) pickTarget() string {
	if n := tr.rng.IntN(tr.targets + 1); n > 0 {
		return "t" + strconv.Itoa(n)
	}
	return ""
}

func (tr *trial) pushRandomJob() {
	key := tr.rng.IntN(tr.keys + 1)
	job := store.Job{Target: tr.pickTarget()}
	if key > 0 {
		job.Key = strconv.Itoa(key)
	}
	switch tr.rng.IntN(20) {
	case 0:
		job.Delay = pickRandom(tr.rng, time.Nanosecond, time.Second, time.Minute)
	case 1:
		job.TTL = pickRandom(tr.rng, time.Second, time.Hour)
	}
	shard := key % len(tr.shards)
	tr.addJob(tr.pushJob(shard, job), shard, tr.now())
}

func (tr *trial) finishRandomAttempt() {
	j := tr.running[tr.rng.IntN(len(tr.running))]
	o := Outcome{Kind: Succeeded}
	switch {
	case tr.down[j.Target]:
		o = pickRandom(tr.rng, Outcome{Kind: Failed}, Outcome{Kind: Failed, TimedOut: true}, Outcome{Kind: Unavailable}, Outcome{Kind: Unavailable, RetryAfter: time.Second})
	case tr.rng.Float64() < tr.failRate:
		o.Kind = pickRandom(tr.rng, Failed, Failed, Failed, Permanent, Refused, Unreadable, Interrupted)
	}
	delete(tr.stuck, j)
	tr.recordOutcome(j.ID, o.Kind)
	tr.finishAttempt(j, o)
}

func (tr *trial) runRandomStep() {
	switch n := tr.rng.IntN(1000); {
	case n < 5:
		for range tr.rng.IntN(600) {
			tr.pushRandomJob()
		}
	case n < 35 && tr.hasOperator:
		tr.submitRandomCommand()
	case n < 100:
		tr.pushRandomJob()
	case n < 500:
		pickRandom(tr.rng, tr.shards...).stepOperation()
	case n < 900 && len(tr.running) > 0:
		tr.finishRandomAttempt()
	case n < 910 && len(tr.running) > 0:
		if j := pickRandom(tr.rng, tr.running...); !tr.stuck[j] {
			tr.stuck[j], tr.jobs[j.ID].stuck = true, true
			tr.queue.ReportStuck(j, "stuck", tr.now())
		}
	case n < 915:
		pickRandom(tr.rng, tr.shards...).scheduler.PauseForRebalance(tr.rng.IntN(3) == 0, tr.now())
	case n < 990:
		tr.elapsed += pickRandom(tr.rng, time.Millisecond, 50*time.Millisecond, time.Second)
	case n < 996:
		target := tr.pickTarget()
		tr.down[target] = !tr.down[target]
	case n < 998:
		tr.crashProcess()
	default:
		tr.loseShard()
	}
	tr.dispatchJobs()

	if busy := len(tr.running) - len(tr.stuck); busy > tr.policy.Workers {
		tr.t.Fatalf("%d jobs run on %d workers", busy, tr.policy.Workers)
	}
	for _, s := range tr.shards {
		if maxJobs := windowJobs + inboxPageJobs + duePageJobs + lanePageJobs + len(tr.running) + tr.policy.Workers; len(s.scheduler.jobs) > 2*maxJobs {
			tr.t.Fatalf("the window holds %d jobs", len(s.scheduler.jobs))
		}
	}
}

func (tr *trial) crashProcess() {
	for _, j := range tr.jobs {
		j.running, j.expectedState = false, ""
	}
	clear(tr.stuck)
	if !tr.hasStoredRateLimit() { // a short interval relies on the store to report the crash
		clear(tr.starts)
	}
	tr.restart()
}

// loseShard revokes a shard, and assigns it again once its handlers return.
func (tr *trial) loseShard() {
	s := pickRandom(tr.rng, tr.shards...)
	lost := s.scheduler
	tr.queue.DropShard(lost, tr.now())
	tr.dispatchJobs()
	for _, j := range slices.Clone(tr.running) {
		if j.Shard() == lost {
			delete(tr.stuck, j)
			tr.finishAttempt(j, Outcome{Kind: Interrupted})
		}
	}
	for _, j := range lost.jobs {
		if m := tr.jobs[j.ID]; m != nil {
			m.running, m.expectedState = false, ""
		}
	}
	s.rejoin()
}

func TestSchedulerMatchesModel(t *testing.T) {
	for seed := range *seedCount {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, seed)
			for range 1500 {
				tr.runRandomStep()
			}

			// Once all attempts succeed, every job must complete, and no state may remain.
			for _, s := range tr.shards {
				s.scheduler.PauseForRebalance(false, tr.now())
				tr.must(s.submitCommand(store.Resume, store.ID{}))
			}
			tr.runFor(math.MaxInt64, func(j *Job) Outcome {
				tr.recordOutcome(j.ID, Succeeded)
				return Outcome{Kind: Succeeded}
			})
			if len(tr.jobs) > 0 {
				t.Fatalf("%d of %d jobs never completed", len(tr.jobs), tr.pushed)
			}
			q := tr.queue
			q.BeginDrain(DrainOptions{Deadline: store.Never - 1, MaxWait: math.MaxInt64}, tr.now())
			usedSlots := q.bulkheads.failing.used + q.bulkheads.hanging.used + q.bulkheads.unverified.used + q.bulkheads.express.used
			if len(q.targets)+usedSlots+q.runningCount+q.stuckCount > 0 || q.busy != (jobCounter{}) || q.detached != (jobCounter{}) || !q.IsDrained() {
				t.Fatalf("an empty queue still has state: %+v", q)
			}
			for _, s := range tr.shards {
				if w := s.scheduler; len(w.jobs)+len(w.keyQueues)+w.scanQueue.len() > 0 || w.inboxWindow != (jobCounter{}) || w.laneWindow != (jobCounter{}) {
					t.Fatalf("an empty shard still has state: %+v", w)
				}
				if all, _ := s.store.ListQueues(t.Context()); all[0].PendingCommands > 0 || len(all[0].Reports) > 0 || all[0].Pending > 0 {
					t.Fatalf("an empty store still has state: %+v", all)
				}
			}
		})
	}
}
