package later

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/later-queue/later/internal/store"
)

// backfillBatchBudget bounds the memory of a backfill, and how long it blocks
// live pushes.
var backfillBatchBudget = store.Budget{Jobs: 256, Bytes: 4 << 20}

// A Row is a record of the application's own data for which a job should exist.
type Row[T any] struct {
	// Token is the token that the live push passes to [Once].
	Token string

	// Created is when the row was saved, which is no later than any push for it.
	// Later uses it to decide whether the receipt of such a push would still exist.
	Created time.Time

	Value   T
	Options []PushOption
}

// Backfilled counts what a backfill did with the rows that it checked.
type Backfilled struct {
	Checked int
	Pushed  int // had no job or receipt
	Known   int // were already pending, done or dead
	TooOld  int // not pushed: their receipts might have expired
	TooNew  int // left for the next run: created after this run started
}

// Backfill pushes the rows for which the queue has no job or receipt, such as a
// row whose process crashed between saving it and pushing. It streams rows, and
// is safe to run concurrently with live pushes and other backfills.
//
// It never pushes a job again because its receipt has expired. A row is not
// pushed if it is older than 90% of [KeepReceipts] (the other 10% allow for
// clock skew), or if the store has deleted the receipt of any job that completed
// after the row was created. For an in-memory box, that includes all rows
// created before the box.
//
// It stops at the first invalid row or error from rows. The rows before that one
// are pushed and counted, and running it again completes the work.
func (q *Queue[T]) Backfill(ctx context.Context, rows iter.Seq2[Row[T], error]) (Backfilled, error) {
	if q.err != nil {
		return Backfilled{}, q.err
	}
	if rows == nil {
		return Backfilled{}, q.wrapError(invalidErrorf("the rows of Backfill are nil"))
	}
	b := backfillRun[T]{queue: q, startTime: q.box.wallClock(), remaining: backfillBatchBudget}
	rowNumber := 0
	for row, err := range rows {
		rowNumber++
		if err == nil {
			err = b.addRow(&row)
		}
		if err != nil {
			err = errors.Join(fmt.Errorf("backfill stopped at row %d: %w", rowNumber, err), b.flush(ctx))
			return b.counts, err
		}
		if b.remaining.IsExhausted() || ctx.Err() != nil {
			if err := b.flush(ctx); err != nil {
				return b.counts, err
			}
		}
	}
	err := b.flush(ctx)
	return b.counts, err
}

// BackfillEvery runs [Queue.Backfill] now, and again interval after each run.
// It logs the runs that pushed jobs or failed. It returns nil once ctx is done or
// the box closes, so it is usually called in its own goroutine.
func (q *Queue[T]) BackfillEvery(ctx context.Context, interval time.Duration, rows iter.Seq2[Row[T], error]) error {
	if q.err != nil {
		return q.err
	}
	if err := setDuration(&interval, "the interval of BackfillEvery", interval, time.Millisecond); err != nil {
		return q.wrapError(err)
	}
	if maxAge := q.maxBackfillAge(); interval >= maxAge {
		return q.wrapError(invalidErrorf("the interval of BackfillEvery is %v, but rows are too old after %v: see KeepReceipts", interval, maxAge))
	}
	for {
		counts, err := q.Backfill(ctx, rows)
		log := q.box.log.With("queue", q.name, "checked", counts.Checked, "pushed", counts.Pushed, "known", counts.Known, "too_old", counts.TooOld, "too_new", counts.TooNew)
		switch {
		case ctx.Err() != nil || errors.Is(err, ErrClosed): // stopping is not a failure
		case err != nil:
			log.Error("backfill failed and will run again", "error", err.Error())
		case counts.Pushed > 0:
			log.Info("backfill pushed missing jobs")
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return nil
		case <-q.box.closing:
			return nil
		}
	}
}

// maxBackfillAge is the age above which a row counts as [Backfilled.TooOld].
func (q *Queue[T]) maxBackfillAge() time.Duration { return q.keepReceipts - q.keepReceipts/10 }

// A backfillRun is the state of one call of [Queue.Backfill].
type backfillRun[T any] struct {
	queue     *Queue[T]
	startTime time.Time
	batch     []store.Push
	remaining store.Budget
	counts    Backfilled
}

func (b *backfillRun[T]) addRow(row *Row[T]) error {
	q := b.queue
	switch {
	case row.Created.IsZero():
		return q.wrapError(invalidErrorf("the row's Created time is not set"))
	case row.Created.After(b.startTime): // also a row that was wrongly given time.Now()
		b.counts.Checked++
		b.counts.TooNew++
		return nil
	case q.box.wallClock().Sub(row.Created) > q.maxBackfillAge():
		b.counts.Checked++
		b.counts.TooOld++
		return nil
	}
	p := store.Push{Since: row.Created}
	if err := q.preparePush(&p, row.Value, row.Options); err != nil {
		return err
	}
	if err := Once(row.Token)((*pushConfig)(&p)); err != nil {
		return q.wrapError(err)
	}
	if b.batch == nil {
		b.batch = make([]store.Push, 0, backfillBatchBudget.Jobs)
	}
	b.batch = append(b.batch, p)
	b.remaining.Consume(p.Size())
	return nil
}

func (b *backfillRun[T]) flush(ctx context.Context) error {
	batch := b.batch
	b.batch, b.remaining = nil, backfillBatchBudget
	if len(batch) == 0 {
		return b.queue.wrapError(ctx.Err())
	}
	return b.pushBatch(ctx, batch)
}

func (b *backfillRun[T]) pushBatch(ctx context.Context, batch []store.Push) error {
	err := b.queue.appendJobs(ctx, batch)
	if half := len(batch) / 2; half > 0 && (errors.Is(err, ErrFull) || errors.Is(err, ErrConflict)) {
		// Bisect the batch: a queue with less capacity than one batch would otherwise accept no row.
		if err := b.pushBatch(ctx, batch[:half]); err != nil {
			return err
		}
		return b.pushBatch(ctx, batch[half:])
	}
	if err != nil {
		return b.queue.emitRefusal(err)
	}
	b.counts.Checked += len(batch)
	for i := range batch {
		switch batch[i].Result {
		case store.Stored:
			b.counts.Pushed++
		case store.Duplicate:
			b.counts.Known++
		case store.OutsideRetention:
			b.counts.TooOld++
		}
	}
	return nil
}
