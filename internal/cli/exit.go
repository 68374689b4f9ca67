package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/terminal"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/store/sqlite"
)

// The exit codes are a public interface, which docs/operate.md documents.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitStuck       = 3
	exitNotFound    = 4
	exitRefused     = 5
	exitDamaged     = 6
	exitInterrupted = 130
)

var exitCodes = []struct {
	err  error
	code int
}{
	{context.Canceled, exitInterrupted},
	{admin.ErrNoQueue, exitNotFound},
	{later.ErrNotFound, exitNotFound},
	{later.ErrInvalid, exitUsage},
	{later.ErrTooLarge, exitUsage},
	{admin.ErrState, exitRefused},
	{later.ErrFull, exitRefused},
	{later.ErrConflict, exitRefused},
	{os.ErrExist, exitRefused},
	{sqlite.ErrInUse, exitRefused},
}

// An exitError sets the exit code. The message is empty if the command's output already explains it.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

// NewUsageError returns an error with the code exitUsage, for invalid arguments or flags.
func NewUsageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...).Error()}
}

// WithExitCode converts the error of an operator command to one with an exit code and a redacted message.
func WithExitCode(err error) error {
	if err == nil {
		return nil
	}
	coded := exitError{findExitCode(err), redact.MaskText(err.Error())} // err may quote a URL that was passed as another argument
	if p, ok := errors.AsType[*admin.Problem](err); ok && p.Status == http.StatusUnauthorized {
		coded.message += "\nGive the server's token in LATER_TOKEN, or with --token."
	}
	if coded.message == context.Canceled.Error() {
		coded.message = "interrupted"
	}
	return coded
}

func findExitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if sqlite.IsDamage(err) {
		return exitDamaged
	}
	for _, kind := range exitCodes {
		if errors.Is(err, kind.err) {
			return kind.code
		}
	}
	return exitFailed
}

// ReportError prints err to standard error, and returns its exit code.
func ReportError(err error) int {
	if message := err.Error(); message != "" {
		terminal.NewConsole(os.Stdin, os.Stderr).PrintMessage("later: " + message)
	}
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	return exitFailed
}

// appendErrorDetail appends a line to err's message, such as a hint or the progress before the failure.
func appendErrorDetail(err error, format string, args ...any) error {
	if errors.Is(err, context.Canceled) {
		return exitError{exitInterrupted, "interrupted\n" + fmt.Sprintf(format, args...)}
	}
	return fmt.Errorf("%w\n%s", err, fmt.Sprintf(format, args...))
}
