package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// A Job is a job in the prefetch window. While it runs, the caller may read the embedded
// [store.Job] and Damaged without a lock.
type Job struct {
	store.Entry

	shard    *Shard
	target   *target
	lane     *lane     // of target
	source   *lane     // whose index it was read from; nil for the inbox and the due index
	keyQueue *keyQueue // nil if the job is unordered
	index    string    // the store's index that has the job, if any

	prev, next *Job // links of the list of its phase

	// The current attempt.
	startedAt         store.Instant
	slot              *bulkhead
	breakerGeneration int
	skipCommandID     int64         // the skip command to apply when the attempt returns, if any
	remoteDeadline    time.Duration // the uptime until which a remote attempt is taken to be running
	isolation         CrashIsolation
	hasPermit         bool
	awaitsCommit      bool // it must not run before a commit: see [Queue.NextJob]
	retryRequested    bool // an operator asked for a retry while it ran
	isProbe           bool
	handedOver        bool // it still runs, and belongs to the shard's next owner
	stuck             bool // it outlived its timeout
	detached          bool // and no longer occupies a worker

	phase    phase
	isParked bool // its last change in a commit batch is a park
}

// Shard returns the shard that the job came from.
func (j *Job) Shard() *Shard { return j.shard }

type phase uint8

const (
	loaded  phase = iota
	blocked       // waits for the head of its key queue
	ready         // waits for a worker and its target
	running
	remote  // runs in a previous owner of the shard
	leaving // completed or parked; removed from memory once that is committed
)

// setPhase also updates the lists and counters of both phases.
func (j *Job) setPhase(next phase) {
	if list := j.getPhaseList(); list != nil {
		list.remove(j)
	}
	j.adjustWaitingCounts(-1)
	j.phase = next
	j.adjustWaitingCounts(+1)
	if list := j.getPhaseList(); list != nil {
		list.push(j)
	}
}

func (j *Job) getPhaseList() *jobList {
	switch j.phase {
	case blocked:
		return &j.keyQueue.blocked
	case ready:
		return &j.lane.ready
	case running:
		return &j.shard.queue.runningJobs
	case remote:
		return &j.shard.remoteJobs
	default:
		return nil
	}
}

func (j *Job) adjustWaitingCounts(sign int) {
	switch {
	case !j.isWaiting():
	case j.source == nil:
		j.shard.inboxWindow.add(j, sign)
	default:
		j.shard.laneWindow.add(j, sign)
		j.source.loadedCount += sign
	}
}

func (j *Job) isWaiting() bool { return j.phase == blocked || j.phase == ready }

// isFromOverflow reports whether j was read from an index that many targets share.
func (j *Job) isFromOverflow() bool { return j.source != nil && j.source != j.lane }

func (j *Job) isExpired(now Now) bool {
	return j.TTL > 0 && !j.Damaged && !now.Wall.Before(j.ExpiresAt())
}

// getLastFailureTime returns zero if the job has never failed.
func getLastFailureTime(history *store.History, now Now) store.Instant {
	if len(history.Failures) == 0 {
		return 0
	}
	return now.toInstant(history.Failures[len(history.Failures)-1].At)
}

// A jobCounter counts jobs and their bytes.
type jobCounter struct{ jobs, bytes int }

func (c *jobCounter) add(j *Job, sign int) {
	c.jobs += sign
	c.bytes += sign * j.Size()
}
