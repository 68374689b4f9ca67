package scheduler

import "github.com/later-queue/later/internal/store"

// A scanState says why an index scan of the poll in progress was made.
type scanState struct {
	lane    *lane // nil for the due index
	isSweep bool
}

// requestScan adds the lane's index in s to a later poll.
func (s *Shard) requestScan(l *lane, index *laneIndex) {
	if !index.scanRequested {
		index.scanRequested = true
		s.scanQueue.push(l)
	}
}

func (s *Shard) addLaneScans(request *store.PollRequest, now Now) {
	q := s.queue
	share := max(lanePageJobs-s.laneWindow.jobs, q.policy.Workers-q.busy.jobs) / s.scanQueue.len()
	for range min(s.scanQueue.len(), laneScansPerPoll) {
		l := s.scanQueue.pop()
		maxJobs := min(share, q.computePrefetchLimit(l, now), lanePageJobs)
		scan, isSweep := l.newScan(l.findIndex(s), max(maxJobs, 1), now)
		request.Scans = append(request.Scans, scan)
		s.scans = append(s.scans, scanState{lane: l, isSweep: isSweep})
	}
}

func (l *lane) newScan(index *laneIndex, maxJobs int, now Now) (scan store.IndexScan, isSweep bool) {
	t := l.target
	scan = store.IndexScan{Index: l.getIndexName(), Until: store.Never - 1, MaxJobs: maxJobs}
	switch {
	case !l.isRetry && t.open:
		// Probes alternate between the oldest and the newest job, so that a run of
		// failing jobs at either end cannot keep the circuit open.
		if t.probeNewest {
			scan.Descending, scan.Until = true, t.newestUnprobed
		}
		t.probeNewest = !t.probeNewest
	case !l.isRetry:
	case index.nextDue > now.Tick && index.sweepFrom != 0:
		scan.From, scan.Until = index.sweepFrom, t.recovery.swept.maxDue
		return scan, true
	case index.nextDue > now.Tick && t.recovery.nextForcedRetry <= now.Tick:
		scan.MaxJobs, t.recovery.nextForcedRetry = 1, now.Tick.Add(forcedRetryInterval)
	default:
		scan.Until = now.Tick
	}
	return scan, false
}

func (s *Shard) completeLaneScan(state scanState, scan *store.IndexScan, page store.Page, now Now) {
	l := state.lane
	index := l.findIndex(s)
	switch {
	case scan.Descending:
	case !state.isSweep && page.NextDue == store.Never:
		index.nextDue = store.Never
	case !state.isSweep && l.isRetry:
		index.nextDue = delayClosePoll(page.NextDue, now)
	case !state.isSweep || index.sweepFrom != scan.From: // in the second case a new sweep has begun meanwhile
	case page.NextDue > scan.Until:
		index.sweepFrom, index.nextDue = 0, now.Tick // nextDue may be that of a job which the sweep took
	case len(page.Entries) > 0:
		index.sweepFrom = page.Entries[len(page.Entries)-1].Due + 1
	}
	// scanRequested stays set meanwhile, so that the lane is not scanned again before it has all of these jobs.
	for i := range page.Entries {
		if entry := &page.Entries[i]; !state.isSweep || l.target.recovery.swept.includesFailure(getLastFailureTime(&entry.History, now)) {
			s.scheduleIndexedJob(s.loadJob(entry, l, scan.Index, now), now)
		}
	}
	if index.scanRequested = false; index.nextDue == store.Never {
		l.removeIndex(s)
	}
	s.queue.rescheduleTarget(l.target, now)
}

// commitLaneParks makes the parked jobs of a commit visible to their lanes.
func (s *Shard) commitLaneParks(parks []lanePark, now Now) {
	for _, park := range parks {
		park.lane.uncommittedParks--
		index := park.lane.addIndex(s, park.due)
		if park.lane.isRetry && park.due > now.Tick && park.lane.target.recovery.swept.includesFailure(park.failedAt) {
			index.sweepFrom = now.Tick
		}
	}
	for i, park := range parks {
		if i == 0 || park.lane != parks[i-1].lane {
			s.queue.rescheduleTarget(park.lane.target, now)
		}
	}
}
