package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/pushinput"
	"github.com/later-queue/later/internal/cli/terminal"
)

// PushOptions holds the arguments and flags of "later push".
type PushOptions struct {
	Job     pushinput.Job // the single job, or the defaults for the lines of File
	Headers []string      // as "Name: value"
	Format  string

	// At most one of these is set. The path "-" means standard input, which is the default for File.
	Data     *string
	DataFile string
	File     string // JSON Lines

	Bare     bool
	FromLine int
}

func (options *PushOptions) validateAndParseHeaders() error {
	isSingleJob := options.Data != nil || options.DataFile != ""
	switch {
	case options.Data != nil && options.DataFile != "" || isSingleJob && options.File != "":
		return NewUsageError("give one of --data, --data-file and a file of JSON Lines")
	case isSingleJob && (options.Bare || options.FromLine > 0):
		return NewUsageError("--bare and --from-line are for a file of JSON Lines")
	case !isSingleJob && options.Job.Token != "":
		return NewUsageError(`--once would keep one job of the whole file: give each line its own "token"`)
	}
	options.Job.Header = http.Header{}
	for _, header := range options.Headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return NewUsageError(`write a header as "Name: value"`)
		}
		options.Job.Header.Add(name, strings.TrimSpace(value))
	}
	return nil
}

// RunPush pushes a single job, or the jobs of a JSON Lines file.
func (s *Session) RunPush(ctx context.Context, queue string, options PushOptions) error {
	if err := options.validateAndParseHeaders(); err != nil {
		return err
	}
	q, _, err := s.findQueue(ctx, queue)
	if err != nil {
		return err
	}
	encoder, err := pushinput.NewEncoder(q, options.Format)
	if err != nil {
		return err
	}
	defer func() { _ = encoder.Close() }() // the encoder stores no job

	switch {
	case options.Data != nil:
		options.Job.Payload = []byte(*options.Data)
	case options.DataFile != "":
		if options.Job.Payload, err = s.readPayload(ctx, options.DataFile, encoder.MaxInputBytes()); err != nil {
			return err
		}
	default:
		return s.pushFile(ctx, queue, encoder, options)
	}
	return s.pushSingleJob(ctx, queue, encoder, options.Job)
}

func (s *Session) pushSingleJob(ctx context.Context, queue string, encoder *pushinput.Encoder, job pushinput.Job) error {
	jobs, err := encoder.Encode(ctx, job)
	if err != nil {
		return err
	}
	pushed, err := s.operator.Push(context.WithoutCancel(ctx), queue, admin.Batch{Format: encoder.Format(), Jobs: jobs})
	if err != nil && pushinput.MayBeStored(err) {
		return appendErrorDetail(err, "The job may have been stored all the same. --once makes a repeat safe.")
	}
	if err != nil {
		return err
	}
	return printResult(s, pushed, func() {
		for _, id := range pushed.IDs {
			s.printf("%s\n", id)
		}
		if pushed.Repeats > 0 {
			s.console.PrintMessage("Nothing new was stored: this token was pushed before.")
		}
	})
}

// A pushFileResult is the output of "later push --json" for a file, also after an error.
type pushFileResult struct {
	pushinput.Outcome
	InvalidLines []pushinput.InvalidLine `json:"bad_lines,omitempty"`
}

// pushFile validates the whole file before it pushes, so that an invalid line causes no partial push.
func (s *Session) pushFile(ctx context.Context, queue string, encoder *pushinput.Encoder, options PushOptions) error {
	content, release, err := s.openSeekableInput(ctx, options.File)
	if err != nil {
		return err
	}
	defer release()
	file := pushinput.File{Content: content, Defaults: options.Job, Bare: options.Bare, FromLine: options.FromLine}

	validation, err := encoder.ValidateFile(ctx, file, func(line int) { s.console.ShowProgress("Checking line " + formatNumber(line)) })
	switch {
	case err == nil && validation.InvalidCount > 0:
		err = newInvalidLinesError(validation)
	case err == nil && validation.ValidCount == 0 && options.FromLine > 1:
		err = NewUsageError("there is no job from line %d on", options.FromLine)
	}
	if err != nil {
		return errors.Join(appendErrorDetail(err, "Nothing was pushed."), printResult(s, pushFileResult{InvalidLines: validation.FirstInvalid}, func() {}))
	}

	outcome, err := encoder.PushFile(ctx, s.operator, file, func(lines int) {
		s.console.ShowProgress("Pushed " + formatNumber(lines) + " of " + formatCount(validation.ValidCount, "line"))
	})
	if err != nil {
		return errors.Join(appendErrorDetail(err, "%s", formatPushProgress(outcome)), printResult(s, pushFileResult{Outcome: outcome}, func() {}))
	}
	return printResult(s, pushFileResult{Outcome: outcome}, func() {
		s.printf("Pushed %s to queue %q.\n", formatCount(outcome.Jobs, "job"), queue)
		if outcome.Repeats > 0 {
			s.printf("Left out %s whose token was pushed before.\n", formatCount(outcome.Repeats, "job"))
		}
	})
}

func newInvalidLinesError(validation pushinput.ValidationResult) error {
	text := fmt.Sprintf("%s of %s cannot be pushed:", formatNumber(validation.InvalidCount), formatCount(validation.ValidCount+validation.InvalidCount, "line"))
	for _, invalid := range validation.FirstInvalid {
		text += fmt.Sprintf("\nline %d: %s", invalid.Line, terminal.EscapeLine(invalid.Error))
	}
	if more := validation.InvalidCount - len(validation.FirstInvalid); more > 0 {
		text += "\nand " + formatNumber(more) + " more"
	}
	return NewUsageError("%s", text)
}

func formatPushProgress(outcome pushinput.Outcome) string {
	text := fmt.Sprintf("Pushed %s, all before line %d.", formatCount(outcome.Lines, "line"), outcome.NextLine)
	if outcome.Lines == 0 {
		text = fmt.Sprintf("No line before line %d was pushed.", outcome.NextLine)
	}
	if outcome.LastUncertainLine == 0 {
		return fmt.Sprintf("%s That line and those after it were not.\nTo go on from there, add --from-line %d.", text, outcome.NextLine)
	}
	return fmt.Sprintf("%s Lines %d to %d were either all pushed or none was. Those after them were not.\n"+
		"To go on, add --from-line %d, which repeats no line that has a token, or --from-line %d.", text, outcome.NextLine, outcome.LastUncertainLine, outcome.NextLine, outcome.LastUncertainLine+1)
}
