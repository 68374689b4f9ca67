package main

import (
	"context"
	"time"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli"
)

const inspectCategory = "1. See what is stuck"

func newStatusCommand() operatorCommand {
	var exitCode bool
	return operatorCommand{
		name: "status", argsUsage: "[QUEUE]", category: inspectCategory, usage: "how each queue stands: start here",
		flags: []urfave.Flag{newExitCodeFlag(&exitCode)},
		run: func(ctx context.Context, s *cli.Session, args []string) error {
			return s.RunStatus(ctx, args[0], exitCode)
		},
	}
}

func newWhyCommand() operatorCommand {
	var exitCode bool
	return operatorCommand{
		name: "why", argsUsage: "QUEUE [KEY]", category: inspectCategory, usage: "what holds up a queue or a key, and the command that fixes it",
		flags: []urfave.Flag{newExitCodeFlag(&exitCode)},
		run: func(ctx context.Context, s *cli.Session, args []string) error {
			return s.RunWhy(ctx, args[0], args[1], exitCode)
		},
	}
}

func newJobsCommand() operatorCommand {
	var options cli.ListOptions
	var all bool
	return operatorCommand{
		name: "jobs", argsUsage: "[QUEUE]", category: inspectCategory, usage: "list jobs",
		flags: append(newFilterFlags(&options.Filter),
			&urfave.StringFlag{
				Name: "state", Destination: &options.State, DefaultText: "pending",
				Usage: "`STATE` is pending, failing, done, expired, skipped, or dead for all that ended unsent",
			},
			&urfave.StringFlag{Name: "once", Destination: &options.Token, Validator: validateNotEmpty, Usage: "find the job with this `TOKEN` or Idempotency-Key"},
			&urfave.IntFlag{Name: "limit", Destination: &options.Limit, Value: admin.DefaultLimit, Validator: validatePositive[int], Usage: "list at most `N`"},
			&urfave.BoolFlag{Name: "all", Destination: &all, Usage: "list them all"}),
		run: func(ctx context.Context, s *cli.Session, args []string) error {
			if all {
				options.Limit = 0
			}
			return s.RunJobs(ctx, args[0], options)
		},
	}
}

func newShowCommand() operatorCommand {
	return operatorCommand{
		name: "show", argsUsage: "ID", category: inspectCategory, usage: "one job, with its failures and its payload",
		run: bindFirstArgument((*cli.Session).RunShow),
	}
}

func newExitCodeFlag(destination *bool) urfave.Flag {
	return &urfave.BoolFlag{Name: "exit-code", Destination: destination, Usage: "exit with 3 if something is stuck"}
}

// newFilterFlags sets OnlyOnce, because a repeated flag would silently replace the first value.
func newFilterFlags(f *cli.Filter) []urfave.Flag {
	const category = "filters:"
	return []urfave.Flag{
		&urfave.StringFlag{Name: "key", Category: category, OnlyOnce: true, Destination: &f.Key, Validator: validateNotEmpty, Usage: "only jobs of this `KEY`"},
		&urfave.StringFlag{Name: "target", Category: category, OnlyOnce: true, Destination: &f.Target, Validator: validateNotEmpty, Usage: "only jobs for this `TARGET`"},
		&urfave.StringFlag{Name: "error", Category: category, OnlyOnce: true, Destination: &f.Error, Validator: validateNotEmpty, Usage: "only jobs with `TEXT` in a recent failure"},
		&urfave.DurationFlag{
			Name: "since", Category: category, OnlyOnce: true, Destination: &f.Since, Validator: validatePositive[time.Duration], HideDefault: true,
			Usage: "only jobs that ended, or if pending were pushed, in the last `DURATION`, such as 2h",
		},
		&urfave.DurationFlag{
			Name: "older-than", Category: category, OnlyOnce: true, Destination: &f.OlderThan, Validator: validatePositive[time.Duration], HideDefault: true,
			Usage: "only jobs that ended, or if pending were pushed, over `DURATION` ago",
		},
	}
}
