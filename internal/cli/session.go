// Package cli implements the operator commands of "later": their calls to the
// admin layer, and their output. Session.RunX is "later x"; cmd/later parses the flags.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/apiclient"
	"github.com/later-queue/later/internal/cli/terminal"
	"github.com/later-queue/later/internal/store"
)

// A Session is one run of a command.
type Session struct {
	endpoint   Endpoint
	jsonOutput bool
	stdin      *os.File
	stdout     *bufio.Writer // retains its first write error, which Close returns
	console    *terminal.Console

	operator admin.Operator // nil until connect
	box      *later.Box     // nil if the endpoint is a server

	suggestionOmitsSecret bool // if true, Close prints endpoint.omittedSecretHint
}

// NewSession returns a session on the standard streams. It connects to endpoint on first use.
func NewSession(endpoint Endpoint, jsonOutput bool) *Session {
	return &Session{endpoint: endpoint, jsonOutput: jsonOutput, stdin: os.Stdin, stdout: bufio.NewWriter(os.Stdout), console: terminal.NewConsole(os.Stdin, os.Stderr)}
}

// Close flushes the output, and closes the store.
func (s *Session) Close() (err error) {
	if s.suggestionOmitsSecret && !s.jsonOutput {
		s.printf("\n%s\n", s.endpoint.omittedSecretHint)
	}
	if err = s.flush(); s.box != nil {
		err = errors.Join(err, s.box.Close())
	}
	return err
}

func (s *Session) connect(ctx context.Context) (err error) {
	if s.operator != nil {
		return nil
	}
	if s.endpoint.url != "" {
		s.operator, err = apiclient.New(s.endpoint.url, s.endpoint.token)
		return err
	}
	if s.box, err = s.endpoint.store.OpenExisting(ctx, later.Logger(slog.New(slog.DiscardHandler))); err != nil {
		return s.addOpenErrorHint(err)
	}
	s.operator = admin.New(s.box)
	return nil
}

func (s *Session) addOpenErrorHint(err error) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return appendErrorDetail(err, "A store is its owner's alone: run this as that user, or reach the server with --url.")
	case errors.Is(err, store.ErrNoStore) && len(s.endpoint.flags) == 0:
		return appendErrorDetail(err, "Say where it is with --store DIR, --store postgres://…, --store kafka://…, --config later.toml or --url http://HOST:7070.")
	}
	return err
}

// findQueue connects and returns the named queue. If it does not exist, the error lists the existing queues.
func (s *Session) findQueue(ctx context.Context, name string) (admin.Queue, admin.Status, error) {
	status, err := s.fetchStatus(ctx)
	if err != nil {
		return admin.Queue{}, status, err
	}
	if i := slices.IndexFunc(status.Queues, func(q admin.Queue) bool { return q.Name == name }); i >= 0 {
		return status.Queues[i], status, nil
	}
	const maxListedNames = 10
	var names []string
	for _, q := range status.Queues[:min(len(status.Queues), maxListedNames)] {
		names = append(names, fmt.Sprintf("%q", q.Name))
	}
	if more := len(status.Queues) - maxListedNames; more > 0 {
		names = append(names, formatNumber(more)+" more")
	}
	if names == nil {
		return admin.Queue{}, status, fmt.Errorf("%w: %.200q, and the store has no other", admin.ErrNoQueue, name)
	}
	return admin.Queue{}, status, fmt.Errorf("%w: %.200q. The store has %s", admin.ErrNoQueue, name, formatList(names))
}

func (s *Session) fetchStatus(ctx context.Context) (admin.Status, error) {
	if err := s.connect(ctx); err != nil {
		return admin.Status{}, err
	}
	return s.operator.Status(ctx)
}

// ListCompletableQueues returns the queue names for shell completion: those that need no quoting.
func (s *Session) ListCompletableQueues(ctx context.Context) (names []string, err error) {
	status, err := s.fetchStatus(ctx)
	for _, q := range status.Queues {
		if terminal.QuoteForShell(q.Name) == q.Name && !strings.Contains(q.Name, ":") { // completion scripts split at ":"
			names = append(names, q.Name)
		}
	}
	return names, err
}

// printf writes to stdout, and applies [terminal.EscapeLine] to each string in args.
func (s *Session) printf(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = terminal.EscapeLine(text)
		}
	}
	s.console.ClearProgress()
	_, _ = fmt.Fprintf(s.stdout, format, args...)
}

func (s *Session) flush() error {
	s.console.ClearProgress()
	return s.stdout.Flush()
}

// printResult prints result as JSON if --json is set, and otherwise calls printText.
func printResult[T any](s *Session, result T, printText func()) error {
	if !s.jsonOutput {
		printText()
		return nil
	}
	text, err := terminal.EncodeJSON(result)
	s.printf("%s\n", text)
	return err
}

// suggestCommand returns a command line for the session's endpoint, to be printed as a suggestion.
func (s *Session) suggestCommand(verb, arg string, flags ...string) string {
	s.suggestionOmitsSecret = s.endpoint.omittedSecretHint != ""
	return s.endpoint.formatCommand(verb, arg, flags...)
}
