package scheduler

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestRetryDelayStaysPositiveAndCapped(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	const tenYears = 10 * 365 * 24 * time.Hour
	for _, b := range []Backoff{defaultPolicy.Backoff, {time.Microsecond, tenYears}, {tenYears, tenYears}, {time.Second, time.Second}} {
		for n := 1; n <= 10_000; n++ {
			if d := b.computeRetryDelay(n, rng); d < b.Initial || d > b.Max || n > 64 && d < b.Max/5*4 {
				t.Fatalf("%+v: the wait after failure %d is %v", b, n, d)
			}
		}
	}
}

func TestRetryDelayDoublesWithJitter(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for n, minDelay := range map[int]time.Duration{1: 200 * time.Millisecond, 2: 400 * time.Millisecond, 5: 3200 * time.Millisecond} {
		a, b := defaultPolicy.Backoff.computeRetryDelay(n, rng), defaultPolicy.Backoff.computeRetryDelay(n, rng)
		if a == b || min(a, b) < minDelay || max(a, b) > minDelay+minDelay/4 {
			t.Errorf("after failure %d the waits are %v and %v, expected different ones from %v to a quarter more", n, a, b, minDelay)
		}
	}
}

func TestProbeIntervalIsOneTwentiethOfOutage(t *testing.T) {
	for outage, expected := range map[time.Duration]time.Duration{0: 200 * time.Millisecond, time.Minute: 3 * time.Second, 12 * time.Hour: 30 * time.Second} {
		if got := defaultPolicy.Backoff.computeProbeInterval(outage); got != expected {
			t.Errorf("after %v the gap is %v, expected %v", outage, got, expected)
		}
	}
}

func TestClockIgnoresBackwardJumps(t *testing.T) {
	const day = 24 * time.Hour
	var c Clock
	last := c.Read(startTime, 0).Tick
	for i, step := range []struct{ wall, advance time.Duration }{
		{time.Minute, time.Minute},
		{2*time.Minute - day, time.Minute}, // set back
		{3*time.Minute - day, time.Minute},
		{4 * time.Minute, time.Minute}, // put right
		{5*time.Minute + day, time.Minute + day},
	} {
		tick := c.Read(startTime.Add(step.wall), time.Duration(i+1)*time.Minute).Tick
		if got := tick.Sub(last); got != step.advance {
			t.Fatalf("step %d: advanced by %v, expected %v", i, got, step.advance)
		}
		last = tick
	}
}

func TestSchedulerMemoryIsIndependentOfBacklog(t *testing.T) {
	const jobs = 2 * maxTargets
	for name, job := range map[string]func(i string) store.Job{
		"one key":      func(string) store.Job { return store.Job{Key: "k"} },
		"many keys":    func(i string) store.Job { return store.Job{Key: i} },
		"many targets": func(i string) store.Job { return store.Job{Target: i} },
		"delayed":      func(i string) store.Job { return store.Job{Key: i, Delay: time.Hour} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newDriver(t, defaultPolicy, 1)
			for i := range jobs {
				r.pushJob(0, job(strconv.Itoa(i)))
			}
			r.runFor(100*time.Millisecond, func(*Job) Outcome { return Outcome{Kind: Unavailable} })
			if w := r.shards[0].scheduler; len(w.jobs)+len(w.keyQueues) > 0 || len(r.queue.targets) > maxTargets+inboxPageJobs {
				t.Fatalf("%d jobs, %d keys and %d targets are in memory", len(w.jobs), len(w.keyQueues), len(r.queue.targets))
			}

			done := 0
			r.runFor(2*time.Hour, func(*Job) Outcome {
				done++
				return Outcome{Kind: Succeeded}
			})
			if done != jobs {
				t.Fatalf("%d jobs were done afterwards, expected %d", done, jobs)
			}
		})
	}
}
