package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// The prefetch window has two parts with separate bounds, so that neither source starves the
// other: the jobs from the inbox and the due index, and the jobs from the lanes' indexes.
const (
	// The first part is refilled while less than this waits in it.
	windowJobs  = 256
	windowBytes = 4 << 20

	inboxPageJobs = 512
	duePageJobs   = 256

	// The lanes share lanePageJobs. Beyond that each still gets one job, up to maxLaneWindowJobs,
	// so that a target with one job does not wait for the prefetched jobs of the others.
	lanePageJobs      = 256
	maxLaneWindowJobs = 768
	laneScansPerPoll  = 64

	// minDuePollInterval batches jobs with close due times into one poll and one
	// commit. Handled one by one, they would compete with pushes for the disk.
	minDuePollInterval = 20 * time.Millisecond

	// rateLimitLookahead is how far ahead the jobs of a rate-limited target are read.
	rateLimitLookahead = 100 * time.Millisecond

	// A backlog may hide the jobs of other targets. So once it has lasted readAheadDelay, it is
	// moved to the lanes' indexes, which are served round robin. That costs a write for each job,
	// so a queue that has seen no named target does it only if its jobs are so slow that the window
	// has not been refilled for slowRefillInterval.
	readAheadDelay     = 3 * time.Second
	slowRefillInterval = 500 * time.Millisecond
)

func (s *Shard) isPaused() bool { return s.pausedForRebalance || s.pausedByOperator }

func (s *Shard) isInboxWindowFull() bool {
	return s.inboxWindow.jobs >= windowJobs || s.inboxWindow.bytes >= windowBytes
}

func (s *Shard) isLaneWindowFull() bool {
	return s.laneWindow.jobs >= maxLaneWindowJobs || s.laneWindow.bytes >= windowBytes
}

// hasUnread reports whether the inbox, or the due index up to until, may have jobs to read.
func (s *Shard) hasUnread(until store.Instant) bool {
	return !s.isPaused() && (s.inboxHasMore || s.nextDue <= until)
}

func (s *Shard) hasScanRequests() bool { return !s.isPaused() && s.scanQueue.len() > 0 }

func (s *Shard) needsInboxPoll(now Now) bool { return s.hasUnread(now.Tick) && !s.isInboxWindowFull() }

func (s *Shard) needsLanePoll() bool { return s.hasScanRequests() && !s.isLaneWindowFull() }

func (s *Shard) needsPoll(now Now) bool {
	return !s.queue.stopped && (s.needsInboxPoll(now) || s.needsLanePoll() || s.needsHandoverPoll() || s.computeCommandPollTime(now) <= now.Tick)
}

// findBlockedWindows detects head-of-line blocking. If a part of the prefetch window is full and
// a worker is idle, no job in it can start, while an unread one might. A worker counts as busy
// until the completion of its job is committed, because that commit releases the next job of the key.
func (s *Shard) findBlockedWindows(now Now) (inbox, lanes bool) {
	q := s.queue
	if q.stopped {
		return false, false
	}
	hasIdleWorker := q.hasFreeWorker() && q.busy.jobs+len(s.batch.Completions) < q.policy.Workers
	inbox = s.isInboxWindowFull() && s.hasUnread(now.Tick) && (hasIdleWorker || s.computeReadAheadTime() <= now.Tick)
	return inbox, hasIdleWorker && s.isLaneWindowFull() && s.hasScanRequests()
}

// computeReadAheadTime returns when to evict a full window although all workers are busy.
func (s *Shard) computeReadAheadTime() store.Instant {
	unreadSince := min(s.unreadSince, max(s.nextDue, s.lastInboxPoll))
	switch {
	case !s.isInboxWindowFull() || unreadSince >= store.Held:
		return store.Never
	case s.queue.hasNamedTargets:
		return unreadSince.Add(readAheadDelay)
	default:
		return max(unreadSince.Add(readAheadDelay), s.lastInboxPoll.Add(slowRefillInterval))
	}
}

// evictWaitingJobs parks the waiting jobs of the selected parts of the prefetch window.
func (s *Shard) evictWaitingJobs(inbox, lanes bool, now Now) {
	for _, j := range s.listJobsBySeq() {
		if j.isWaiting() && (j.source == nil && inbox || j.source != nil && lanes) {
			s.evictJob(j, now)
		}
	}
}

func (s *Shard) beginPoll(now Now) store.PollRequest {
	s.polling = true
	s.scans = s.scans[:0]
	if s.computeCommandPollTime(now) <= now.Tick {
		s.pollRequest = s.beginCommandPoll(now)
		return s.pollRequest
	}
	request := store.PollRequest{ScanBytes: windowBytes}
	if s.needsLanePoll() {
		s.addLaneScans(&request, now)
	}
	if s.needsInboxPoll(now) {
		s.lastInboxPoll = now.Tick
		if s.inboxHasMore {
			// Cleared before the poll, so that a notification during it is not lost.
			s.inboxHasMore = false
			request.Inbox = store.Budget{Jobs: inboxPageJobs, Bytes: windowBytes}
		}
		if s.nextDue <= now.Tick {
			s.addDueScan(&request, now.Tick)
		}
	}
	if s.needsHandoverPoll() {
		s.addDueScan(&request, handoverDue)
	}
	s.excludeLoadedJobs(request.Scans)
	s.pollRequest = request
	return request
}

func (s *Shard) addDueScan(request *store.PollRequest, until store.Instant) {
	s.scans = append(s.scans, scanState{})
	request.Scans = append(request.Scans, store.IndexScan{Index: store.DueIndex, Until: until, MaxJobs: duePageJobs})
	request.ScanBytes += windowBytes
}

// excludeLoadedJobs is needed because a job stays in its index while it is in the prefetch window.
func (s *Shard) excludeLoadedJobs(scans []store.IndexScan) {
	if len(scans) == 0 {
		return
	}
	loadedSeqs := map[string][]store.Seq{}
	for seq, j := range s.jobs {
		if j.index != "" {
			loadedSeqs[j.index] = append(loadedSeqs[j.index], seq)
		}
	}
	for i := range scans {
		scans[i].Exclude = loadedSeqs[scans[i].Index]
	}
}

func (s *Shard) completePoll(result *store.PollResult, now Now) {
	s.polling = false
	if s.pollRequest.Commands {
		s.completeCommandPoll(result, now)
	}
	// The lanes come first. If this poll exhausts a lane's backlog, its new jobs need not be parked.
	for i, page := range result.Pages {
		if scan := s.scans[i]; scan.lane != nil {
			s.completeLaneScan(scan, &s.pollRequest.Scans[i], page, now)
		}
	}
	for i := range result.Inbox {
		j := s.loadJob(&result.Inbox[i], nil, "", now)
		s.queue.expediteProbe(j, now)
		s.scheduleInboxJob(j, now)
	}
	if last := len(result.Pages) - 1; last >= 0 && s.scans[last].lane == nil {
		s.completeDueScan(result.Pages[last], s.pollRequest.Scans[last].Until, now)
	}

	switch {
	case result.InboxHasMore || s.nextDue <= s.lastInboxPoll:
		s.inboxHasMore, s.unreadSince = s.inboxHasMore || result.InboxHasMore, min(s.unreadSince, now.Tick)
	case !s.inboxHasMore:
		s.unreadSince, s.expiry.unscannedSince = store.Never, store.Never
	case s.pollRequest.Inbox.Jobs > 0: // only what was appended during the poll is unread
		s.unreadSince = now.Tick
	}
	s.evictIfPaused(now)
}

func (s *Shard) completeDueScan(page store.Page, scannedUntil store.Instant, now Now) {
	for i := range page.Entries {
		s.scheduleIndexedJob(s.loadJob(&page.Entries[i], nil, store.DueIndex, now), now)
	}
	s.nextDue = delayClosePoll(page.NextDue, now)
	if page.NextDue <= scannedUntil { // the budget cut the page short
		s.runnableUntil = max(s.runnableUntil, page.NextDue)
	}
}

// delayClosePoll applies minDuePollInterval.
func delayClosePoll(nextDue store.Instant, now Now) store.Instant {
	if nextDue <= now.Tick {
		return nextDue
	}
	return max(nextDue, now.Tick.Add(minDuePollInterval))
}

func (s *Shard) loadJob(entry *store.Entry, source *lane, index string, now Now) *Job {
	t := s.queue.getOrCreateTarget(entry.Target)
	j := &Job{Entry: *entry, shard: s, target: t, lane: &t.first, source: source, index: index}
	if source != nil && source.isRetry || source == nil && j.Reason == store.ParkedForRetry {
		j.lane = &t.retry
	}
	t.refCount++
	if j.TTL > 0 && !j.Damaged {
		s.expiry.addExpiry(j.ExpiresAt(), now)
	}
	s.jobs[j.Seq] = j
	return j
}

// releaseJobReferences is called when j leaves the prefetch window.
func (q *Queue) releaseJobReferences(j *Job, now Now) {
	j.target.refCount--
	q.rescheduleTarget(j.target, now)
	if j.isFromOverflow() {
		q.rescheduleTarget(j.source.target, now)
	}
}
