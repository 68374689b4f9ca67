package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/test/history"
)

// runProducer pushes each batch through a random process.
func (sim *simulator) runProducer(name string) {
	for n := range sim.PushesPerProducer {
		random := sim.newRandom(name)
		time.Sleep(random.durationUpTo(2 * sim.FaultPhase / time.Duration(sim.PushesPerProducer+1)))
		count, usesToken := pick(random, 1, 1, 1, 6), random.withProbability(0.5)
		if name == "p0" && n == 1 {
			count = max(count, sim.BurstSize)
		}
		jobs, items := make([]*job, count), make([]later.Item[[]byte], count)
		sim.withLock(func() {
			for i := range jobs {
				jobs[i], items[i] = sim.newJob(random, fmt.Sprint(name, "-", n, "-", i), usesToken)
			}
		})
		for try := 0; try < 3; try++ {
			if err := sim.pushJobs(random, jobs, items); err == nil || !usesToken {
				break
			}
			time.Sleep(random.durationUpTo(100 * time.Millisecond))
		}
	}
}

func (sim *simulator) newJob(random randomSource, name string, usesToken bool) (*job, later.Item[[]byte]) {
	j := &job{Job: history.Job{Name: name}}
	options := []later.PushOption{later.Target(sim.pickTarget(random))}
	if n := random.IntN(sim.KeyCount + 1); n > 0 {
		j.Key = fmt.Sprint("key", n)
		options = append(options, later.Key(j.Key))
	} else if sim.Ordered {
		j.Key = "shared"
	}
	if usesToken {
		options = append(options, later.Once(name))
	}
	if random.withProbability(0.08) {
		j.Delayed = true
		options = append(options, later.After(random.durationUpTo(sim.FaultPhase)))
	}
	if random.withProbability(sim.TTLRate) {
		sim.history.AllowFinalState(name, store.Expired)
		options = append(options, later.TTL(random.durationUpTo(min(sim.FaultPhase, 30*time.Second))))
	}
	return j, sim.registerJob(random, j, options)
}

// registerJob selects the shard of j, and returns the item to push.
func (sim *simulator) registerJob(random randomSource, j *job, options []later.PushOption) later.Item[[]byte] {
	if j.shard = pick(random, sim.shards...); j.Key != "" {
		j.shard = sim.shards[sim.hashWithSeed(j.Key)%uint64(len(sim.shards))]
	}
	sim.jobsByName[j.Name] = j
	return later.Item[[]byte]{Value: []byte(j.Name), Options: options}
}

func (sim *simulator) pickTarget(random randomSource) string {
	if n := random.IntN(sim.TargetCount + 1); n > 0 {
		return fmt.Sprint("target", n)
	}
	return ""
}

func (sim *simulator) pushJobs(random randomSource, jobs []*job, items []later.Item[[]byte]) error {
	var queue *later.Queue[[]byte]
	sim.withLock(func() { queue = pick(random, sim.hosts...).process.queue })
	calls := make([]history.PushCall, len(jobs))
	for i, j := range jobs {
		calls[i] = sim.history.RecordPush(j.Job)
	}
	ids, err := queue.PushEach(context.Background(), items)
	for i, call := range calls {
		if err == nil {
			call.RecordAccepted(string(ids[i]))
		} else if !errors.Is(err, later.ErrMaybeStored) {
			call.RecordRefused()
		}
	}
	sim.withLock(func() { sim.recordEvent("push", "%d from %s: %v", len(jobs), jobs[0].Name, err) })
	return err
}
