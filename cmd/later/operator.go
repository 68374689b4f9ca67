package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later/internal/cli"
	"github.com/later-queue/later/internal/serve/config"
)

// An operatorCommand defines a subcommand that runs in a [cli.Session], against a store or a server.
type operatorCommand struct {
	name, usage, description string
	category                 string
	argsUsage                string // such as "QUEUE [KEY]"
	flags                    []urfave.Flag
	storeOnly                bool // hides --url and --token

	// run receives one element of args for each word of argsUsage; an omitted optional argument is "".
	run func(ctx context.Context, s *cli.Session, args []string) error
}

func (c operatorCommand) buildCommand() *urfave.Command {
	var endpointFlags cli.EndpointFlags
	var jsonOutput bool
	// No Sources: cli.ResolveEndpoint reads the environment itself, to distinguish variables from flags.
	const endpointCategory = "where to work:"
	flags := append(slices.Clone(c.flags),
		&urfave.BoolFlag{Name: "json", Destination: &jsonOutput, Usage: "print JSON"},
		&urfave.StringFlag{
			Name: "store", Category: endpointCategory, Destination: &endpointFlags.Store, Validator: validateNotEmpty, TakesFile: true,
			Usage: "the store at `WHERE`, running or not: a directory or a URL (default: " + config.DefaultStore + ") [$LATER_STORE]",
		},
		&urfave.StringFlag{
			Name: "config", Category: endpointCategory, Destination: &endpointFlags.Config, Validator: validateNotEmpty, TakesFile: true,
			Usage: "the store that this TOML `FILE` names [$LATER_CONFIG]",
		},
		&urfave.StringFlag{
			Name: "url", Category: endpointCategory, Destination: &endpointFlags.URL, Validator: validateNotEmpty, Hidden: c.storeOnly,
			Usage: "the server whose dashboard is at `URL` [$LATER_URL]",
		},
		&urfave.StringFlag{
			Name: "token", Category: endpointCategory, Destination: &endpointFlags.Token, Hidden: c.storeOnly,
			Usage: "that server's `SECRET` [$LATER_TOKEN]",
		})
	runInSession := func(action func(*cli.Session) error) error {
		endpoint, err := cli.ResolveEndpoint(endpointFlags)
		if err != nil {
			return err
		}
		s := cli.NewSession(endpoint, jsonOutput)
		return errors.Join(action(s), s.Close())
	}
	return &urfave.Command{
		Name: c.name, Usage: c.usage, Description: c.description, Category: c.category, Flags: flags,
		UsageText:                 strings.Join(strings.Fields("later "+c.name+" "+c.argsUsage+" [options]"), " "),
		HideHelpCommand:           true, // a queue may be named "help"
		DisableSliceFlagSeparator: true, // a header may contain commas
		OnUsageError: func(ctx context.Context, cmd *urfave.Command, err error, isSubcommand bool) error {
			return cli.NewUsageError("%w", addHelpHint(ctx, cmd, err, isSubcommand))
		},
		Action: func(ctx context.Context, cmd *urfave.Command) error {
			args, err := c.parseArguments(cmd.Args().Slice())
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // restores the default handler, so that a second signal terminates the process
			return cli.WithExitCode(runInSession(func(s *cli.Session) error { return c.run(ctx, s, args) }))
		},
		ShellComplete: func(ctx context.Context, cmd *urfave.Command) {
			if !strings.Contains(c.argsUsage, "QUEUE") || cmd.Args().Present() || strings.HasPrefix(os.Args[len(os.Args)-2], "-") {
				urfave.DefaultCompleteWithFlags(ctx, cmd)
				return
			}
			_ = runInSession(func(s *cli.Session) error { return printQueueCompletions(ctx, s) }) // on error there are no completions
		},
	}
}

func (c operatorCommand) parseArguments(given []string) ([]string, error) {
	names := strings.Fields(c.argsUsage)
	if len(given) > len(names) {
		return nil, cli.NewUsageError(`too many arguments: see "later %s --help"`, c.name)
	}
	args := make([]string, len(names))
	copy(args, given)
	for i, name := range names {
		if args[i] == "" && (i < len(given) || name[0] != '[') { // an unset shell variable must not select all queues or keys
			return nil, cli.NewUsageError("%s is missing: later %s %s", strings.Trim(name, "[]"), c.name, c.argsUsage)
		}
		if name == "ID" && strings.Contains(args[i], "://") { // the invalid-ID error would quote a prefix, which redaction does not recognize as a URL
			return nil, cli.NewUsageError("that is a URL, and not a job ID: put --store or --url before it")
		}
	}
	return args, nil
}

func printQueueCompletions(ctx context.Context, s *cli.Session) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	names, err := s.ListCompletableQueues(ctx)
	for _, name := range names {
		fmt.Println(name)
	}
	return err
}

// validateNotEmpty rejects "", so that an unset shell variable selects neither a default nor every job.
func validateNotEmpty(value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	return nil
}

func validatePositive[N int | time.Duration](n N) error {
	if n <= 0 {
		return errors.New("it must be above zero")
	}
	return nil
}

// bindFirstArgument adapts method, which takes one argument, to operatorCommand.run.
func bindFirstArgument(method func(*cli.Session, context.Context, string) error) func(context.Context, *cli.Session, []string) error {
	return func(ctx context.Context, s *cli.Session, args []string) error { return method(s, ctx, args[0]) }
}
