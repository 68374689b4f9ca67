package engine

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/syncutil"
)

// A queueRunner handles one queue.
type queueRunner struct {
	Config
	engine    *Engine
	log       *rateLimitedLogger
	startedAt time.Time
	simulator Simulator // nil except in the simulation

	storeCtx         context.Context // of store calls; the last to end
	cancelStoreCalls context.CancelFunc
	membershipCtx    context.Context // ends when no more shards are to be assigned
	leaveQueue       context.CancelFunc
	finalCommit      chan struct{}  // closed to make each shardRunner commit and exit
	goroutines       sync.WaitGroup // all except the workers
	stopOnce         func() error

	mu             sync.Mutex
	scheduler      *scheduler.Queue
	clock          scheduler.Clock
	uptime         time.Duration // when mu was last locked
	watchdog       watchdog
	shards         map[*scheduler.Shard]*shardRunner
	timer          *time.Timer
	timerAt        store.Instant
	joined         bool // shards has those that were free at the start
	finalCommitErr error
}

func newQueueRunner(ctx context.Context, e *Engine, config Config) *queueRunner {
	r := &queueRunner{
		Config:      config,
		engine:      e,
		log:         newRateLimitedLogger(config.Log.With("queue", config.Name)),
		startedAt:   time.Now(),
		finalCommit: make(chan struct{}),
		shards:      map[*scheduler.Shard]*shardRunner{},
		timerAt:     store.Never,
	}
	seed := rand.Uint64()
	if simulator, ok := config.Store.(Simulator); ok && !config.Policy.CommandsOnly {
		r.simulator, seed = simulator, simulator.Seed()
	}
	r.scheduler = scheduler.New(config.Policy, seed)
	r.storeCtx, r.cancelStoreCalls = context.WithCancel(ctx)
	r.membershipCtx, r.leaveQueue = context.WithCancel(r.storeCtx)
	r.stopOnce = sync.OnceValue(r.stop)
	return r
}

// update calls change with mu locked, and then does what the scheduler asks for.
func (r *queueRunner) update(change func(now scheduler.Now)) {
	r.mu.Lock()
	r.uptime = time.Since(r.startedAt)
	now := r.clock.Read(r.WallClock(), r.uptime)
	change(now)
	actions := r.collectActions(now)
	r.mu.Unlock()
	r.performActions(actions)
}

// actions are the consequences of a change to the scheduler that need no lock.
type actions struct {
	attempts      []*attempt     // to start, each on a new worker
	wokenShards   []*shardRunner // have an operation to perform
	permits       []scheduler.CrashIsolation
	events        []scheduler.Event
	drainProgress bool
}

// collectActions also sets the queue's timer. The caller holds mu.
func (r *queueRunner) collectActions(now scheduler.Now) actions {
	collected := actions{attempts: r.collectAttempts(now), drainProgress: r.scheduler.IsDraining()}
	for s := r.scheduler.NextWokenShard(now); s != nil; s = r.scheduler.NextWokenShard(now) {
		collected.wokenShards = append(collected.wokenShards, r.shards[s])
	}
	collected.permits, collected.events = r.scheduler.TakeReleasedPermits(), r.scheduler.TakeEvents()
	r.setTimer(now)
	return collected
}

func (r *queueRunner) collectAttempts(now scheduler.Now) (attempts []*attempt) {
	for a := r.takeAttempt(now); a != nil; a = r.takeAttempt(now) {
		attempts = append(attempts, a)
	}
	return attempts
}

func (r *queueRunner) performActions(a actions) {
	r.startWorkers(a.attempts)
	for _, s := range a.wokenShards {
		s.wake.notify()
	}
	for _, isolation := range a.permits {
		r.engine.permits.Release(getPermitWeight(isolation))
	}
	if a.drainProgress {
		r.engine.drainProgress.notify()
	}
	for _, event := range a.events {
		r.log.logEvent(event)
		if r.Observer != nil {
			r.Observer.ObserveEvent(event)
		}
	}
}

// maxTimerDelay bounds how late the timer fires after the machine was suspended.
const maxTimerDelay = 30 * time.Second

// setTimer only moves the timer earlier. One that fires too early has no effect.
func (r *queueRunner) setTimer(now scheduler.Now) {
	at := r.scheduler.NextTimer(now)
	if at >= r.timerAt {
		return
	}
	r.timerAt = at
	delay := min(at.Sub(now.Tick), maxTimerDelay)
	if r.timer != nil {
		r.timer.Reset(delay)
		return
	}
	r.timer = time.AfterFunc(delay, func() {
		r.update(func(scheduler.Now) { r.timerAt = store.Never })
	})
}

// joinQueue starts a shardRunner for each shard that the store assigns.
func (r *queueRunner) joinQueue() {
	options := store.JoinOptions{
		Profile: r.Profile,
		// A rate limit is enforced by one scheduler, so that must own every shard.
		Exclusive: r.Policy.RateLimit.Count > 0,
		OnError:   func(err error) { r.log.logStoreError("keep a share of the queue", err) },
		OnWarning: func(message string, cause error) {
			r.log.logMessage(slog.LevelError, message, slog.String("error", cause.Error()))
		},
	}
	var assignments <-chan store.ShardAssignment
	err := r.retryStoreCall(r.storeCtx, "join the queue", func() (err error) {
		assignments, err = r.Store.JoinQueue(r.membershipCtx, r.Name, options)
		return err
	})
	if err != nil {
		return
	}
	if len(assignments) == 0 {
		r.log.logMessage(slog.LevelInfo, "another process is handling the queue; this one waits for its turn")
	}
	for len(assignments) > 0 {
		r.startShard(<-assignments)
	}
	r.update(func(scheduler.Now) {
		if r.joined = true; r.scheduler.IsDraining() || r.scheduler.IsStopped() {
			r.leaveQueue()
		}
	})
	for assignment := range assignments {
		r.startShard(assignment)
	}
}

// deleteExpiredReceipts enforces KeepReceipts periodically, until storeCtx ends.
func (r *queueRunner) deleteExpiredReceipts() {
	interval := min(r.KeepReceipts/8, max(time.Minute, r.KeepReceipts/48))
	for {
		err := r.Store.DeleteExpiredReceipts(r.storeCtx, r.Name, r.WallClock(), r.KeepReceipts)
		if err != nil && r.storeCtx.Err() == nil {
			r.log.logStoreError("delete old receipts", err)
		}
		if !syncutil.Sleep(r.storeCtx, interval) {
			return
		}
	}
}

// retryStoreCall repeats call until it succeeds, the shard is lost or ctx ends.
// For a commands-only queue it does not, because an operator waits for the result.
func (r *queueRunner) retryStoreCall(ctx context.Context, description string, call func() error) error {
	backoff := syncutil.Backoff{Initial: 10 * time.Millisecond, Max: time.Second}
	for {
		err := call()
		if err == nil || errors.Is(err, store.ErrLost) || ctx.Err() != nil || r.Policy.CommandsOnly {
			return err
		}
		r.log.logStoreError(description, err)
		if !backoff.Sleep(ctx) {
			return err
		}
	}
}
