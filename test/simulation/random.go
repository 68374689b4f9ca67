package simulation

import (
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// A randomSource generates the choices of one actor at one virtual instant.
type randomSource struct{ *rand.Rand }

func (sim *simulator) newRandom(actor string) randomSource {
	const spread = 0x9e3779b97f4a7c15 // so that close instants give uncorrelated streams
	return randomSource{rand.New(rand.NewPCG(sim.hashWithSeed(actor), uint64(time.Since(sim.startTime))*spread))}
}

func (sim *simulator) hashWithSeed(name string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // documented never to fail
	return rand.NewPCG(sim.seed, h.Sum64()).Uint64()
}

func (random randomSource) withProbability(p float64) bool { return random.Float64() < p }

// durationUpTo returns a duration in (0, limit], with nanosecond resolution.
func (random randomSource) durationUpTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(random.Int64N(int64(limit)))
}

func pick[T any](random randomSource, choices ...T) T { return choices[random.IntN(len(choices))] }

// waitForTimeSlot sleeps until the actor's next periodic slot. Unlike a random sleep, its
// end does not depend on the number of spurious wake-ups before the call.
func (sim *simulator) waitForTimeSlot(actor string) {
	const period = uint64(200 * time.Microsecond)
	phase := (uint64(time.Since(sim.startTime)) + sim.hashWithSeed(actor)%period) % period
	time.Sleep(time.Duration(period - phase))
}
