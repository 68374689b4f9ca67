package postgres

import (
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/later-queue/later/internal/store"
)

// A jobRow receives the columns that the types entry_row and record_row share.
type jobRow struct {
	job                store.Job
	seq, pushed        int64
	attempts           int32
	failures, metadata pgtype.Text
	reason             store.ParkReason
}

func (r *jobRow) scanTargets(more ...any) []any {
	j := &r.job
	return append([]any{
		&r.seq, (*int64)(&j.ID.Seq), (*int64)(&j.ID.Origin), &r.pushed, (*int64)(&j.Delay), (*int64)(&j.TTL),
		&j.Key, &j.Target, &j.Token, &j.Trace, &j.Payload, &r.attempts, &r.failures, &r.metadata, (*string)(&r.reason),
	}, more...)
}

func (r *jobRow) decode() (job store.Job, history store.History) {
	job, history.Attempts = r.job, int(r.attempts)
	job.Pushed = time.Unix(0, r.pushed)
	history.Failures = store.DecodeFailures(r.failures.String)
	history.Metadata = store.DecodeMetadata(r.metadata.String)
	return job, history
}

type entryRow struct {
	jobRow
	inKeyQueue, isIncluded bool
	due                    int64
	scanIndex              int32 // in [store.PollRequest.Scans]
}

func (r *entryRow) decodeEntry() store.Entry {
	job, history := r.decode()
	return store.Entry{Job: job, History: history, Seq: store.Seq(r.seq), Reason: r.reason, Due: store.Instant(r.due), InKeyQueue: r.inKeyQueue}
}

func encodeFailures(failures []store.Failure) pgtype.Text {
	return nullIfEmpty(store.EncodeFailures(failures))
}

func nullIfEmpty(text string) pgtype.Text { return pgtype.Text{String: text, Valid: text != ""} }

// stateColumns holds state records as column arrays.
type stateColumns struct {
	names, values []string
	expiries      []int64
}

func (c *stateColumns) add(state store.StateRecord) {
	c.names, c.values, c.expiries = append(c.names, state.Name), append(c.values, state.Value), append(c.expiries, state.Expires.UnixNano())
}

func (c *stateColumns) decode() (states []store.StateRecord) {
	for i, name := range c.names {
		states = append(states, store.StateRecord{Name: name, Value: c.values[i], Expires: time.Unix(0, c.expiries[i])})
	}
	return states
}
