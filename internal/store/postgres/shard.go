package postgres

import (
	"context"
	"math"
	"sync"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/cursor"
	"github.com/later-queue/later/internal/syncutil"
)

// A shard is the owner's handle on one part of a queue.
type shard struct {
	queue        *queue
	number       int
	lease        *memberLease
	fencingToken int64
	revocation   chan struct{}
	inbox        *cursor.Cursor

	version                     int64 // of its row in the table shards, at the time of the claim
	commitSequence              int64 // of the last commit
	parkedCount, keyQueuedCount int64 // as of the last commit

	// commandJobsInInbox is true for each job of a polled command, and each expired job, that is not
	// parked. The next commit clears it.
	commandJobsInInbox map[store.Seq]bool

	// dueFrom is a lower bound of the due index. Scanning from there skips the rows that were
	// deleted but not yet vacuumed.
	dueFrom store.Instant

	// A commands poll can read a job, and the owner complete it, before the call that appended it
	// passes it to inbox. So the jobs up to unbufferedThrough are only read from the database.
	bufferMu          sync.Mutex
	unbufferedThrough store.Seq
}

func (s *shard) Notifications() <-chan store.Notification { return s.inbox.Notifications() }

func (s *shard) RevocationRequested() <-chan struct{} { return s.revocation }

func (s *shard) isRevocationRequested() bool { return syncutil.IsClosed(s.revocation) }

func (s *shard) LeaseLost() <-chan struct{} {
	s.lease.CheckExpired()
	return s.lease.Context().Done()
}

// bufferAppended passes on entries, which are all of the shard's jobs in (after, last].
func (s *shard) bufferAppended(after, last store.Seq, entries []store.Entry) {
	s.bufferMu.Lock()
	defer s.bufferMu.Unlock()
	if after < s.unbufferedThrough {
		s.inbox.NotifyAppended(last)
	} else {
		s.inbox.BufferAppended(after, last, entries)
	}
}

func (s *shard) Release() {
	q, db := s.queue, s.queue.store.db
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if q.store.commits.Submit(ctx, s.newRequest(db.newCall("release", q.name, s.number, s.fencingToken)), 0) != nil {
		s.lease.Revoke() // otherwise the lease on the abandoned shard would still be renewed
	}
	q.mu.Lock()
	delete(q.owned, s.number)
	q.mu.Unlock()
	q.store.notifier.publishNotification(q.name, queueNotification{needsRefresh: true})
	syncutil.Notify(q.store.leases.wake)
}

// A shardRequest is one shard's part of a round trip.
type shardRequest struct {
	queue string
	lease *memberLease
	calls []call
}

func (s *shard) newRequest(calls ...call) *shardRequest {
	return &shardRequest{s.queue.name, s.lease, calls}
}

func (s *pgStore) pollGroup(requests []*shardRequest) error {
	var calls []call
	for i, r := range requests {
		if i == 0 || r.lease != requests[i-1].lease {
			calls = append(calls, s.db.newCall("expect_server", r.lease.serverStartTime))
		}
		calls = append(calls, r.calls...)
	}
	return execRead(s.ctx, s.db.pool, calls...)
}

func (s *shard) Poll(ctx context.Context, request store.PollRequest) (result store.PollResult, err error) {
	if s.lease.CheckExpired() {
		return result, store.ErrLost
	}
	if request.Commands {
		return s.pollCommands(ctx, request)
	}
	if len(request.Scans) > 0 {
		if result.Pages, err = s.scanIndexes(ctx, request); err != nil {
			return store.PollResult{}, err
		}
	}
	// The inbox is read last, so that nothing can fail after its jobs are marked in flight.
	err = s.inbox.Poll(&result, request.Inbox, s.keyQueuedCount > 0, func(after store.Seq, budget store.Budget) ([]store.Entry, error) {
		var rows []entryRow
		c := s.newEntriesCall("scan_inbox", &rows, budget.Bytes, after, min(budget.Jobs, math.MaxInt32), budget.Bytes, s.parkedCount > 0, s.keyQueuedCount > 0)
		if err := s.queue.store.polls.Submit(ctx, s.newRequest(c), 0); err != nil {
			return nil, err
		}
		entries := make([]store.Entry, len(rows))
		for i := range rows {
			entries[i] = rows[i].decodeEntry()
		}
		return entries, nil
	})
	return result, err
}

// newEntriesCall returns a call that appends the result of function to rows.
func (s *shard) newEntriesCall(function string, rows *[]entryRow, bytes int, args ...any) call {
	var row entryRow
	c := s.queue.store.db.newCall(function, append([]any{s.queue.name, s.number}, args...)...).
		scanEach(row.scanTargets(&row.inKeyQueue, &row.due, nil, &row.scanIndex, &row.isIncluded), func() { *rows = append(*rows, row) })
	c.bytes = min(bytes, maxAppendBytes)
	return c
}

func (s *shard) scanIndexes(ctx context.Context, request store.PollRequest) ([]store.Page, error) {
	n := len(request.Scans)
	index, from, until, descending := make([]string, n), make([]int64, n), make([]int64, n), make([]bool, n)
	maxJobs, excluded, excludedBounds := make([]int32, n), []int64{}, make([]int32, n+1)
	for i, scan := range request.Scans {
		index[i], from[i], until[i], descending[i] = scan.Index, math.MinInt64, int64(scan.Until), scan.Descending
		if scan.From != 0 {
			from[i] = int64(scan.From)
		}
		if scan.Index == store.DueIndex {
			from[i] = max(from[i], int64(s.dueFrom))
		}
		excluded = append(excluded, encodeSeqs(scan.Exclude)...)
		maxJobs[i], excludedBounds[i+1] = int32(min(scan.MaxJobs, math.MaxInt32)), int32(len(excluded))
	}
	var rows []entryRow
	c := s.newEntriesCall("scan_indexes", &rows, request.ScanBytes, index, from, until, descending, maxJobs, excluded, excludedBounds, request.ScanBytes)
	if err := s.queue.store.polls.Submit(ctx, s.newRequest(c), 0); err != nil {
		return nil, err
	}

	pages := make([]store.Page, n)
	budget := store.Budget{Bytes: request.ScanBytes}
	for i, scan := range request.Scans {
		rowCount := 0
		for rowCount < len(rows) && int(rows[rowCount].scanIndex) == i {
			rowCount++
		}
		budget.Jobs = scan.MaxJobs
		pages[i] = fillPage(rows[:rowCount], &budget)
		if scan.Index == store.DueIndex && !scan.Descending && from[i] <= int64(s.dueFrom) {
			// Excluded jobs leave the index, or are parked again, before a scan needs them.
			if s.dueFrom = store.Never; rowCount > 0 {
				s.dueFrom = store.Instant(rows[0].due)
			}
		}
		rows = rows[rowCount:]
	}
	return pages, nil
}

// encodeSeqs returns an array that is never NULL, and of a type that pgx can send as text.
func encodeSeqs(seqs []store.Seq) []int64 {
	encoded := make([]int64, len(seqs))
	for i, seq := range seqs {
		encoded[i] = int64(seq)
	}
	return encoded
}

func fillPage(rows []entryRow, budget *store.Budget) store.Page {
	page := store.Page{NextDue: store.Never}
	for i := range rows {
		if row := &rows[i]; !page.AddEntry(budget, store.Instant(row.due), row.isIncluded, row.decodeEntry) {
			break
		}
	}
	return page
}
