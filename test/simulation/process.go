package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
)

// A host has a wall clock, and runs one process after another.
type host struct {
	name          string
	clockSkew     atomic.Int64
	clockJumpedAt time.Time
	processCount  int
	process       *process
	isRestarting  bool // its process is being stopped or replaced
}

func (h *host) readWallClock() time.Time { return time.Now().Add(time.Duration(h.clockSkew.Load())) }

// A process has one box.
type process struct {
	name  string
	host  *host
	box   *later.Box
	queue *later.Queue[[]byte]

	// A goroutine cannot be killed, so a crashed process is disconnected from the store and
	// the receivers, and then closed.
	crashed bool

	lostFinalCommit bool // it released a shard after a failed commit
}

func (sim *simulator) newProcess(h *host) *process {
	h.processCount++
	p := &process{name: fmt.Sprint(h.name, ".", h.processCount), host: h}
	p.box = bridge.NewBox(storeClient{sim, p}, later.Logger(slog.New(slog.DiscardHandler)))
	return p
}

func (sim *simulator) startProcess(h *host) {
	h.process, h.isRestarting = sim.newProcess(h), false
	sim.startHandler(h.process)
}

func (sim *simulator) startHandler(p *process) {
	sim.recordEvent("handle", "%s", p.name)
	p.queue = later.Handle(p.box, queueName, func(ctx context.Context, name []byte) error {
		return sim.handleJob(ctx, p, string(name))
	}, sim.queueOptions()...)
}

func (sim *simulator) crashProcess(p *process) {
	p.crashed, p.host.isRestarting = true, true
	sim.history.RecordFault(lostCompletionsFault)() // it may run handed-over jobs without owning a shard
	for _, s := range sim.shards {
		if s.owner != nil && s.owner.member.process == p {
			s.owner.expire()
		}
	}
	sim.actors.Go(func() { _ = p.box.Shutdown(newCancelledContext()) }) // a crashed process reports no error
	sim.runAfter(sim.newRandom(p.name).durationUpTo(2*time.Second), func() { sim.startProcess(p.host) })
}

// stopGracefully calls stop with a timeout that may be too short, and calls restart after
// a random downtime.
func (sim *simulator) stopGracefully(p *process, stop func(context.Context) error, restart func()) {
	p.host.isRestarting, p.lostFinalCommit = true, false
	random := sim.newRandom(p.name)
	stopTimeout, downtime := random.durationUpTo(pick(random, 10*time.Millisecond, 3*time.Second, 2*sim.Timeout)), random.durationUpTo(time.Second)
	sim.actors.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		err := stop(ctx)
		sim.withLock(func() {
			sim.recordEvent("stopped", "%s, cleanly: %t", p.name, err == nil)
			if err != nil { // the outcome of a handed-over job may be unreported
				sim.history.RecordFault(lostCompletionsFault)()
			}
			if p.lostFinalCommit && err == nil {
				sim.reportViolation("%s stopped without an error although completions were not stored", p.name)
			}
		})
		time.Sleep(downtime)
		sim.withLock(func() {
			p.host.isRestarting = false
			restart()
		})
	})
}
