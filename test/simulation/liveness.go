package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/test/history"
)

// A livenessScenario has jobs that succeed among many that always fail, in one process and
// without other faults. Each job has its own key, or none. The failing jobs of a target with
// successful ones return errors and panic, and also time out if there is no other target.
type livenessScenario struct {
	FailingJobCount int // in the first push; zero if this is not a liveness scenario

	// The other targets, whose jobs all fail in the same way.
	FailingTargetCount, HangingTargetCount, DownTargetCount int
}

func newLivenessScenario(random randomSource) scenario {
	p := scenario{
		HostCount: 1, ShardCount: pick(random, 1, 4), FaultPhase: pick(random, 5*time.Second, 15*time.Second), PushesPerProducer: 15,
		Workers: pick(random, 4, 8, 32), MaxAttempts: pick(random, 0, 0, 3), InitialBackoff: pick(random, 0, 0, time.Second), Timeout: shortTimeout,
		StoreLatency: pick(random, time.Millisecond, 5*time.Millisecond), WorkTime: pick(random, time.Millisecond, 50*time.Millisecond),
	}
	p.FailingJobCount = pick(random, 20, 20, 60, 60, 60, 150, 150, 800)
	if random.withProbability(0.7) {
		p.TargetCount = pick(random, 1, 3)
		p.FailingTargetCount, p.HangingTargetCount, p.DownTargetCount = pick(random, 0, 3), pick(random, 0, 2, 12), pick(random, 0, 1, 8)
	}
	return p
}

// A startDeadline bounds the time from the push of a job that would succeed to its first attempt.
type startDeadline struct {
	job   *job
	bound time.Duration
}

// computeStartBound returns how long a job of target that would succeed, and was just stored,
// may wait for its first attempt. It does not depend on the number of retries, or on the number
// of jobs of other targets.
//
// Retries that fail, probes and targets that have timed out are confined to bulkheads, which
// leave at least half of the workers. Those serve the targets round robin, and the first
// attempts of a target in order. So the bound is the sum of:
//
//   - 4 s, for the 3 s after which the backlog of other targets is moved out of the inbox.
//   - One round for each job of target that has not been attempted. In a round, each target that
//     neither hangs nor is confined gets one attempt and its store calls, on half of the workers.
//   - One Timeout for each hanging target that has not timed out yet, and so is not confined.
//   - If jobs of target time out: one Timeout, plus that of each such job that has not been
//     attempted, on half of the workers.
func (sim *simulator) computeStartBound(target string) time.Duration {
	var unattemptedCount, timeoutCount, ownTimeoutCount int
	timedOutTargets := map[string]bool{}
	for _, j := range sim.storedJobs {
		switch {
		case j.target != target:
			if j.behavior == timesOut && !j.returnedAt.IsZero() {
				timedOutTargets[j.target] = true
			}
		case j.attemptCount > 0:
		case j.behavior == timesOut:
			ownTimeoutCount++
		default:
			unattemptedCount++
		}
	}
	divideAmongWorkers := func(count int) int { return (count + sim.Workers/2 - 1) / (sim.Workers / 2) }
	if timeoutCount = sim.HangingTargetCount - len(timedOutTargets); sim.TargetCount == 0 {
		timeoutCount = 1 + divideAmongWorkers(ownTimeoutCount)
	}
	const storeLatencyCount = 4 // a commit and a poll, in both directions
	round := time.Duration(divideAmongWorkers(1+sim.TargetCount+sim.FailingTargetCount+sim.DownTargetCount)) *
		(maxWorkerDelay + sim.WorkTime + storeLatencyCount*sim.StoreLatency)
	return 4*time.Second + time.Duration(unattemptedCount)*round + time.Duration(timeoutCount)*sim.Timeout
}

// setStartDeadlines takes the jobs that one push has just stored.
func (sim *simulator) setStartDeadlines(jobs []*job) {
	for _, j := range jobs {
		if j.behavior == succeeds {
			sim.startDeadlines = append(sim.startDeadlines, startDeadline{j, sim.computeStartBound(j.target)})
		}
	}
}

// waitForStarts prolongs the fault phase until each job with a deadline has started or missed it.
func (sim *simulator) waitForStarts() {
	for isWaiting := true; isWaiting; {
		time.Sleep(sim.newRandom("liveness").durationUpTo(time.Second))
		sim.withLock(func() {
			isWaiting = slices.ContainsFunc(sim.startDeadlines, func(d startDeadline) bool {
				return d.job.attemptCount == 0 && time.Since(d.job.storedAt) <= d.bound
			})
		})
	}
	sim.withLock(func() {
		for _, d := range sim.startDeadlines {
			sim.recordEvent("liveness", "%s has a bound of %v", d.job.Name, d.bound)
			if d.job.attemptCount == 0 || d.job.firstStartedAt.Sub(d.job.storedAt) > d.bound {
				sim.reportViolation("job %s for %q would succeed, and did not start within %v", d.job.Name, d.job.target, d.bound)
			}
		}
	})
}

// runLivenessProducer pushes a backlog of failing jobs, and then small batches. Each push has
// one job that would succeed, at a random index.
func (sim *simulator) runLivenessProducer() {
	for n := range sim.PushesPerProducer {
		random := sim.newRandom("producer")
		time.Sleep(random.durationUpTo(2 * sim.FaultPhase / time.Duration(sim.PushesPerProducer)))
		count := 1 + random.IntN(3)
		if n == 0 {
			count += sim.FailingJobCount
		}
		jobs, items, successIndex := make([]*job, count), make([]later.Item[[]byte], count), random.IntN(count)
		sim.withLock(func() {
			for i := range jobs {
				j := &job{Job: history.Job{Name: fmt.Sprint("p-", n, "-", i)}, target: sim.pickTarget(random), behavior: succeeds}
				if i != successIndex {
					sim.makeJobFail(random, j, n == 0)
				}
				options := []later.PushOption{later.Target(j.target)}
				if random.withProbability(0.5) {
					j.Key, options = j.Name, append(options, later.Key(j.Name))
				}
				jobs[i], items[i] = j, sim.registerJob(random, j, options)
			}
		})
		_ = sim.pushJobs(random, jobs, items) // no fault is injected
	}
	sim.waitForStarts()
}

// makeJobFail selects the behavior of j, and may move it to one of the other targets.
func (sim *simulator) makeJobFail(random randomSource, j *job, isInBacklog bool) {
	j.behavior = pick(random, returnsError, returnsError, returnsError, panics)
	switch kind := random.IntN(4); {
	case kind == 0 && sim.TargetCount == 0 && isInBacklog:
		j.behavior = timesOut
	case kind == 0 && sim.HangingTargetCount > 0:
		j.target, j.behavior = fmt.Sprint("hanging", random.IntN(sim.HangingTargetCount)), timesOut
	case kind == 1 && sim.DownTargetCount > 0:
		j.target, j.behavior = fmt.Sprint("down", random.IntN(sim.DownTargetCount)), returnsUnavailable
	case kind == 2 && sim.FailingTargetCount > 0:
		j.target = fmt.Sprint("failing", random.IntN(sim.FailingTargetCount))
	}
}
