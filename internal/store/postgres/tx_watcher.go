package postgres

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later/internal/syncutil"
)

// A txWatcher detects the end of user transactions in which this process staged jobs, and sweeps
// those jobs into the inbox. It polls, because a NOTIFY in each transaction would serialize all
// such commits in the cluster. If the process exits first, the queue's owners sweep the jobs.
type txWatcher struct {
	store *pgStore
	wake  chan struct{}

	mu           sync.Mutex
	open         map[string][]*queue // by transaction ID
	lastPushTime time.Time           // of a push
}

// The poll interval is a quarter of the time since lastPushTime, within these bounds.
const (
	minTxPollInterval = time.Millisecond
	maxTxPollInterval = 250 * time.Millisecond

	// firstTxPollDelay is roughly the minimum duration of a commit.
	firstTxPollDelay = 200 * time.Microsecond

	// maxWatchedTransactions bounds memory while the pool cannot reach the server.
	maxWatchedTransactions = 10_000
)

func newTxWatcher(s *pgStore) *txWatcher {
	return &txWatcher{store: s, wake: make(chan struct{}, 1), open: map[string][]*queue{}}
}

func (w *txWatcher) watchTransaction(xid string, q *queue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.open[xid], q) && len(w.open) < maxWatchedTransactions {
		w.open[xid] = append(w.open[xid], q)
	}
	w.lastPushTime = time.Now()
	syncutil.Notify(w.wake)
}

func (w *txWatcher) run() {
	ctx := w.store.ctx
	var nextPoll <-chan time.Time
	var checked time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-nextPoll:
		case <-w.wake:
			time.Sleep(max(firstTxPollDelay, minTxPollInterval-time.Since(checked)))
		}
		w.sweepFinished(ctx)
		checked = time.Now()

		w.mu.Lock()
		if nextPoll = nil; len(w.open) > 0 {
			nextPoll = time.After(min(max(time.Since(w.lastPushTime)/4, minTxPollInterval), maxTxPollInterval))
		}
		w.mu.Unlock()
	}
}

// sweepFinished sweeps the queues of the transactions that have ended. It ignores errors,
// because the owners also sweep, and log theirs.
func (w *txWatcher) sweepFinished(ctx context.Context) {
	w.mu.Lock()
	open := slices.Collect(maps.Keys(w.open))
	w.mu.Unlock()
	if len(open) == 0 {
		return
	}
	var finished []string
	_ = execRead(ctx, w.store.db.pool, call{
		sql:  `SELECT array_agg(xid) FROM unnest($1::text[]) AS xid WHERE pg_visible_in_snapshot(xid::xid8, pg_current_snapshot())`,
		args: []any{open},
	}.scanInto(&finished))

	queues := map[*queue]bool{}
	w.mu.Lock()
	for _, xid := range finished {
		for _, q := range w.open[xid] {
			queues[q] = true
		}
		delete(w.open, xid)
	}
	w.mu.Unlock()
	for q := range queues {
		for errors.Is(q.sweepStaged(ctx, w.store.db.pool), errRetryAppend) {
		}
	}
}

// sweepStaged moves committed staged jobs to the inbox, and returns errRetryAppend if more remain.
func (q *queue) sweepStaged(ctx context.Context, pool *pgxpool.Pool) error {
	return q.insertJobs(ctx, pool, singleLockTimeout, nil, nil)
}
