package pushinput

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/later-queue/later"
)

// A File is JSON Lines, with a job in each line that is not blank.
type File struct {
	Content  *io.SectionReader
	Defaults Job
	Bare     bool // each line is only a payload
	FromLine int  // earlier lines are skipped; line numbers start at 1
}

// An InvalidLine is a line that cannot be encoded as a job.
type InvalidLine struct {
	Line  int    `json:"line"`
	Error string `json:"error"`
}

// A ValidationResult counts a file's lines, and lists the first maxReportedLines invalid ones.
type ValidationResult struct {
	ValidCount, InvalidCount int
	FirstInvalid             []InvalidLine
}

const maxReportedLines = 20

// ValidateFile encodes every line of f, and pushes nothing.
func (e *Encoder) ValidateFile(ctx context.Context, f File, progress func(lines int)) (result ValidationResult, err error) {
	err = e.forEachLine(ctx, f, func(line inputLine) error {
		if progress(line.number); line.err == nil {
			result.ValidCount++
		} else if result.InvalidCount++; result.InvalidCount <= maxReportedLines {
			result.FirstInvalid = append(result.FirstInvalid, InvalidLine{line.number, e.formatLineError(line.err)})
		}
		return nil
	})
	return result, err
}

// formatLineError returns err on one line, without the prefixes that all lines' errors share.
func (e *Encoder) formatLineError(err error) string {
	text := strings.TrimPrefix(err.Error(), fmt.Sprintf("queue %q: ", e.queue.Name()))
	return strings.ReplaceAll(strings.TrimPrefix(text, later.ErrInvalid.Error()+": "), "\n", "; ")
}
