package postgres

import (
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/later-queue/later/internal/store"
)

const (
	// keylessRunLength is the number of consecutive jobs without a key that go to one shard, so that
	// the jobs of one insert mostly share one shard commit.
	keylessRunLength = 256

	// roundRobinJobsPerSecond limits the jobs of bulk pushes that go to the shards one at a time, so
	// that the fleet shares a small batch. Beyond this rate, runs reach every shard too.
	roundRobinJobsPerSecond = DefaultShards * keylessRunLength
)

// A sharder distributes a queue's jobs. A job's shard is its hash modulo the shard count.
type sharder struct {
	mu              sync.Mutex
	windowStart     time.Time
	roundRobinCount int // since windowStart
}

// assignHashes returns the hash of each job of one insert.
func (s *sharder) assignHashes(jobs []*store.Push, hasBulkPush bool) []int32 {
	roundRobinCount := 0
	if hasBulkPush {
		roundRobinCount = s.reserveRoundRobin(len(jobs))
	}
	hashes, keylessHash, keylessCount := make([]int32, len(jobs)), rand.Int32N(1<<30), 0
	for i, j := range jobs {
		if j.Key != "" {
			hashes[i] = hashKey(j.Key)
			continue
		}
		if keylessCount < roundRobinCount || keylessCount%keylessRunLength == 0 {
			keylessHash++
		}
		hashes[i] = keylessHash
		keylessCount++
	}
	return hashes
}

// reserveRoundRobin returns how many of jobCount jobs are within roundRobinJobsPerSecond.
func (s *sharder) reserveRoundRobin(jobCount int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.Sub(s.windowStart) >= time.Second {
		s.windowStart, s.roundRobinCount = now, 0
	}
	reserved := min(jobCount, roundRobinJobsPerSecond-s.roundRobinCount)
	s.roundRobinCount += reserved
	return reserved
}

// hashKey picks a key's shard, so it is part of the stored format.
func hashKey(key string) int32 { return int32(crc32.ChecksumIEEE([]byte(key)) >> 1) }
