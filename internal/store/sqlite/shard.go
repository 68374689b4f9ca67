package sqlite

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
)

// A shard is the owner's handle on a queue.
type shard struct {
	store     *Store
	name      string
	id        queueID
	lock      *flock.Flock
	inbox     *cursor.Cursor
	readAhead readAhead

	revocationRequested chan struct{}

	parked              parkedState
	commitSequence      int64 // of the last commit
	hasCrashMarker      bool
	inboxReadsSuspended atomic.Bool // Poll skipped the inbox because the disk reserve was low
}

// parkedState records what a queue has parked. Usually that is nothing, which saves lookups.
type parkedState struct{ hasJobs, hasKeyQueues bool }

func loadParkedState(db querier, id queueID) (p parkedState, err error) {
	_, err = queryRow(db, `SELECT
		EXISTS (SELECT 1 FROM parked WHERE seq BETWEEN ? AND ?),
		EXISTS (SELECT 1 FROM parked WHERE queue = ? AND line IS NOT NULL)`,
		args{int64(id.baseSeq()), int64(id.maxSeq()), int64(id)}, &p.hasJobs, &p.hasKeyQueues)
	return p, err
}

func (s *shard) Notifications() <-chan store.Notification { return s.inbox.Notifications() }

func (s *shard) LeaseLost() <-chan struct{} { return nil }

func (s *shard) RevocationRequested() <-chan struct{} { return s.revocationRequested }

// createCrashMarker creates a directory that Release removes, and reports whether the previous owner
// left one behind. It is only a hint, so it is not synced.
func (s *shard) createCrashMarker() (crashed bool) {
	s.hasCrashMarker = true
	return errors.Is(os.Mkdir(s.crashMarkerPath(), 0o700), fs.ErrExist)
}

func (s *shard) crashMarkerPath() string { return s.lock.Path() + ".owned" }

func (s *shard) Release() {
	if s.hasCrashMarker {
		_ = os.Remove(s.crashMarkerPath())
	}
	s.store.owned.release(s)
}

func (s *shard) Poll(_ context.Context, request store.PollRequest) (result store.PollResult, err error) {
	if request.Commands {
		result.Commands, err = s.readPendingCommands()
		if err == nil && !request.ExpiredBy.IsZero() {
			result.Expired, result.NextExpiry, err = s.readExpired(request)
		}
		return result, err
	}
	budget := store.Budget{Bytes: request.ScanBytes}
	for _, scan := range request.Scans {
		budget.Jobs = scan.MaxJobs
		page, err := s.scanIndex(scan, &budget)
		if err != nil {
			return store.PollResult{}, err
		}
		result.Pages = append(result.Pages, page)
	}

	// Parking more jobs could consume the disk space needed to complete the parked ones.
	if s.parked.hasJobs && s.store.writer.reserve.isLow.Load() {
		s.inboxReadsSuspended.Store(true)
		return result, nil
	}
	// Read the inbox last: nothing may fail after the cursor has advanced.
	read := s.newInboxReader(s.parked)
	if s.parked.hasKeyQueues { // a commit can change InKeyQueue in a prefetched page
		s.readAhead.discardPage()
	} else {
		read = s.readAhead.wrapReader(read)
	}
	err = s.inbox.Poll(&result, request.Inbox, s.parked.hasKeyQueues, read)
	return result, err
}

// resumeInboxReads makes the owner poll again if its inbox reads were suspended.
func (s *shard) resumeInboxReads() {
	if s.inboxReadsSuspended.Swap(false) {
		s.inbox.RequestPoll()
	}
}

func (s *shard) newInboxReader(p parkedState) cursor.Reader {
	return func(after store.Seq, budget store.Budget) ([]store.Entry, error) {
		return s.readInbox(p, after, budget)
	}
}

func (s *shard) readInbox(p parkedState, after store.Seq, budget store.Budget) (entries []store.Entry, err error) {
	var row jobRow
	var seq int64
	var inKeyQueue bool
	err = s.store.readers.forEachRow(`SELECT coalesce(first_seq, seq), `+jobColumns+`, seq,
			?3 AND EXISTS (SELECT 1 FROM parked WHERE queue = ?4 AND line = pending_jobs.key)
		FROM pending_jobs WHERE seq > ?1 AND seq <= ?2 AND NOT (?5 AND EXISTS (SELECT 1 FROM parked WHERE seq = pending_jobs.seq))
		ORDER BY seq`,
		args{int64(after), int64(s.id.maxSeq()), p.hasKeyQueues, int64(s.id), p.hasJobs},
		row.scanTargets(&seq, &inKeyQueue),
		func() bool {
			entries = append(entries, row.toEntry(store.Seq(seq), inKeyQueue))
			budget.Consume(row.job.Size())
			return !budget.IsExhausted()
		})
	return entries, err
}

var (
	// Only the due time of the first job that is not due is needed, so its payload is omitted.
	selectIndexed = `SELECT coalesce(first_seq, seq), ` + jobColumnsWithPayloadIf("due <= ?3") + `, attempts, failures, metadata, seq, line IS NOT NULL, due, reason
		FROM parked CROSS JOIN pending_jobs USING (seq)
		WHERE queue = ?1 AND list = ?2 AND (?4 IS NULL OR seq NOT IN (SELECT value FROM json_each(?4)))`
	selectAscending  = selectIndexed + ` AND due >= ?5 ORDER BY due, parked.seq`
	selectDescending = selectIndexed + ` AND due <= ?3 ORDER BY due DESC, parked.seq DESC`
)

func (s *shard) scanIndex(scan store.IndexScan, budget *store.Budget) (store.Page, error) {
	if budget.IsExhausted() {
		return store.Page{}, nil
	}
	query, from := selectAscending, cmp.Or(scan.From, math.MinInt64)
	if scan.Descending {
		query = selectDescending
	}
	page := store.Page{NextDue: store.Never}
	var row jobRow
	var seq, due int64
	var inKeyQueue bool
	var reason store.ParkReason
	err := s.store.readers.forEachRow(query, args{int64(s.id), scan.Index, int64(scan.Until), encodeJSONArray(scan.Exclude), int64(from)},
		row.scanTargets(&row.attempts, &row.failures, &row.metadata, &seq, &inKeyQueue, &due, (*string)(&reason)),
		func() bool {
			dueAt := store.Instant(due)
			added := page.AddEntry(budget, dueAt, dueAt <= scan.Until, func() store.Entry {
				entry := row.toEntry(store.Seq(seq), inKeyQueue)
				entry.Reason, entry.Due = reason, dueAt
				return entry
			})
			if added && budget.IsExhausted() { // stopping here saves reading the next payload
				page.NextDue = dueAt
				return false
			}
			return added
		})
	return page, err
}
