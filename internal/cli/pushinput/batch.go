package pushinput

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

// A batch is pushed when it reaches either limit. It blocks the store's other
// writers, so the limits are no larger than throughput requires.
const (
	maxBatchJobs  = 2000
	maxBatchBytes = 2 << 20
)

// An Outcome is the progress of pushing a file. The JSON keys are those of "later push --json".
type Outcome struct {
	Lines   int `json:"lines"`   // lines pushed
	Jobs    int `json:"jobs"`    // jobs added by those lines
	Repeats int `json:"repeats"` // jobs deduplicated by their token

	// NextLine, after an error, is the first line that is not known to be pushed. If
	// LastUncertainLine is not 0, the lines from NextLine to it were all pushed, or none was.
	NextLine          int `json:"next_line,omitempty"`
	LastUncertainLine int `json:"unsure_to_line,omitempty"`
}

type batchWriter struct {
	operator      admin.Operator
	queue, format string

	pending                   []inputLine
	pendingJobs, pendingBytes int
	Outcome
}

// PushFile pushes the lines of f in order, and stops at the first that fails.
func (e *Encoder) PushFile(ctx context.Context, operator admin.Operator, f File, progress func(lines int)) (Outcome, error) {
	b := &batchWriter{operator: operator, queue: e.queue.Name(), format: e.format, Outcome: Outcome{NextLine: max(f.FromLine, 1)}}
	err := e.forEachLine(ctx, f, func(line inputLine) error {
		if line.err != nil {
			return newInvalidInputError("line %d has changed since it was checked: %s", line.number, e.formatLineError(line.err))
		}
		progress(b.Lines)
		return b.addLine(ctx, line)
	})
	if err == nil {
		err = b.flush(ctx)
	}
	if err == nil {
		b.NextLine = 0
	}
	return b.Outcome, err
}

func (b *batchWriter) addLine(ctx context.Context, line inputLine) error {
	b.pending, b.pendingJobs = append(b.pending, line), b.pendingJobs+len(line.jobs)
	for _, job := range line.jobs {
		b.pendingBytes += len(job.Payload) + len(job.Key) + len(job.Target) + len(job.Token)
	}
	if b.pendingJobs < maxBatchJobs && b.pendingBytes < maxBatchBytes {
		return nil
	}
	return b.flush(ctx)
}

// flush ignores the cancellation of ctx, which would leave it unknown whether the batch was stored.
func (b *batchWriter) flush(ctx context.Context) error {
	lines := b.pending
	b.pending, b.pendingJobs, b.pendingBytes = nil, 0, 0
	return b.pushBatch(context.WithoutCancel(ctx), lines)
}

// pushBatch bisects a refused batch, to push every line before the one that is refused.
func (b *batchWriter) pushBatch(ctx context.Context, lines []inputLine) error {
	if len(lines) == 0 {
		return nil
	}
	batch := admin.Batch{Format: b.format}
	for _, line := range lines {
		batch.Jobs = append(batch.Jobs, line.jobs...)
	}
	last := lines[len(lines)-1].number
	b.NextLine = lines[0].number
	pushed, err := b.operator.Push(ctx, b.queue, batch)
	switch {
	case err == nil:
		b.Lines, b.Jobs, b.Repeats = b.Lines+len(lines), b.Jobs+len(batch.Jobs)-pushed.Repeats, b.Repeats+pushed.Repeats
		b.NextLine = last + 1
	case MayBeStored(err):
		b.LastUncertainLine = last
	case len(lines) > 1:
		if err := b.pushBatch(ctx, lines[:len(lines)/2]); err != nil {
			return err
		}
		return b.pushBatch(ctx, lines[len(lines)/2:])
	}
	return err
}

// MayBeStored reports whether a push that failed with err may nevertheless have stored its jobs.
func MayBeStored(err error) bool {
	if errors.Is(err, later.ErrMaybeStored) { // takes precedence over a refusal in the same error tree
		return true
	}
	if p, ok := errors.AsType[*admin.Problem](err); ok && p.Status < http.StatusInternalServerError {
		return false
	}
	refusals := []error{later.ErrFull, later.ErrInvalid, later.ErrConflict, later.ErrTooLarge, later.ErrClosed, admin.ErrNoQueue}
	return !slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
