package mail

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/later-queue/later"
)

// Backfill is [later.Queue.Backfill] for messages. A row's token must be the one
// that the live push passes to [Queue.PushOnce]. The result counts recipients.
func (q *Queue) Backfill(ctx context.Context, rows iter.Seq2[later.Row[Message], error]) (later.Backfilled, error) {
	return q.jobs.Backfill(ctx, q.expandRows(rows))
}

// BackfillEvery is [later.Queue.BackfillEvery] for messages.
func (q *Queue) BackfillEvery(ctx context.Context, interval time.Duration, rows iter.Seq2[later.Row[Message], error]) error {
	return q.jobs.BackfillEvery(ctx, interval, q.expandRows(rows))
}

func (q *Queue) expandRows(rows iter.Seq2[later.Row[Message], error]) iter.Seq2[later.Row[[]byte], error] {
	return func(yield func(later.Row[[]byte], error) bool) {
		for row, err := range rows {
			if err != nil {
				yield(later.Row[[]byte]{}, err)
				return
			}
			envelopes, err := q.prepareEnvelopes(row.Value)
			if err != nil {
				yield(later.Row[[]byte]{}, fmt.Errorf("the row with token %q: %w", row.Token, err))
				return
			}
			for i, envelope := range envelopes {
				job := later.Row[[]byte]{Token: deriveRecipientToken(row.Token, i), Created: row.Created, Value: envelope.encode(), Options: row.Options}
				if !yield(job, nil) {
					return
				}
			}
		}
	}
}
