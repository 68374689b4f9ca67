package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// Each poll for commands also asks the store for expired jobs, wherever they wait. The owner
// learns of a TTL from the answer and from the jobs that it loads. That leaves the jobs that
// were appended since and have not been read, which cause a poll after unreadExpiryInterval.
const (
	minExpiryInterval    = time.Second
	unreadExpiryInterval = 30 * time.Second
)

type expiryState struct {
	lastScan store.Instant
	nextScan store.Instant // for the TTLs that are known

	// clockOffset is that of the last scan. TTLs end at wall times, so nextScan is invalid once it differs.
	clockOffset time.Duration

	// unscannedSince is when a job was appended that neither a scan nor an inbox read has
	// covered since, or Never.
	unscannedSince store.Instant
}

func (e *expiryState) computeScanTime(now Now) store.Instant {
	if e.nextScan != store.Never && e.clockOffset != now.offset {
		return 0
	}
	if e.unscannedSince == store.Never {
		return e.nextScan
	}
	return min(e.nextScan, e.unscannedSince.Add(unreadExpiryInterval))
}

func (e *expiryState) addExpiry(expiresAt time.Time, now Now) {
	e.nextScan = min(e.nextScan, max(now.toInstant(expiresAt), e.lastScan.Add(minExpiryInterval)))
}

func (s *Shard) beginExpiryScan(request *store.PollRequest, now Now) {
	s.expiry = expiryState{lastScan: now.Tick, nextScan: store.Never, clockOffset: now.offset, unscannedSince: store.Never}
	request.ExpiredBy = now.Wall
	for _, list := range [...]*jobList{&s.queue.runningJobs, &s.remoteJobs} {
		for j := list.first; j != nil; j = j.next {
			if j.shard == s && j.TTL > 0 {
				request.Running = append(request.Running, j.Seq)
			}
		}
	}
}

// expireJobs takes the result of an expiry scan. cancelled has the jobs that commands of the same poll completed.
func (s *Shard) expireJobs(result *store.PollResult, cancelled map[store.Seq]bool, now Now) {
	expiredCount := 0
	for i := range result.Expired {
		record := &result.Expired[i]
		switch j := s.jobs[record.Cursor.Seq]; {
		case cancelled[record.Cursor.Seq] || j == nil && record.Reason == store.ParkedForHandover:
		case j == nil:
			s.cancelStoredJob(record, store.Expired)
			expiredCount++
		case j.isWaiting():
			s.cancelJob(j, store.Expired, now)
			expiredCount++
		}
		// A running job is left to its attempt. completeCommit adds its expiry again if it is parked.
	}
	switch {
	case len(result.Expired) == store.MaxCommandsPerPoll && expiredCount > 0:
		s.expiry.nextScan = now.Tick
	case len(result.Expired) > expiredCount:
		s.expiry.addExpiry(now.Wall, now)
	case !result.NextExpiry.IsZero():
		s.expiry.addExpiry(result.NextExpiry, now)
	}
}
