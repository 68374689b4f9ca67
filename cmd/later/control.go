package main

import (
	"context"
	"strings"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later/internal/cli"
)

const controlCategory = "2. Fix it"

func newRetryCommand() operatorCommand {
	return operatorCommand{
		name: "retry", argsUsage: "ID", category: controlCategory, usage: "try a job now, or again if it has ended unsent",
		run: bindFirstArgument((*cli.Session).RunRetry),
	}
}

func newSkipCommand() operatorCommand {
	return operatorCommand{
		name: "skip", argsUsage: "ID", category: controlCategory, usage: "set a job aside unsent, so that its key moves on",
		run: bindFirstArgument((*cli.Session).RunSkip),
	}
}

func newPauseCommand() operatorCommand {
	return operatorCommand{
		name: "pause", argsUsage: "QUEUE", category: controlCategory, usage: "start no more of a queue's jobs",
		run: bindFirstArgument((*cli.Session).RunPause),
	}
}

func newResumeCommand() operatorCommand {
	return operatorCommand{
		name: "resume", argsUsage: "QUEUE", category: controlCategory, usage: "let a paused queue run",
		run: bindFirstArgument((*cli.Session).RunResume),
	}
}

// newReplayCommand defaults to the state dead: skipped and expired jobs were dropped on purpose, so they need --state.
func newReplayCommand() operatorCommand {
	return newDeadLetterCommand("replay", "send a queue's dead jobs again; asks first", "dead", (*cli.Session).RunReplay)
}

func newPurgeCommand() operatorCommand {
	return newDeadLetterCommand("purge", "delete a queue's jobs that ended unsent; asks first", "all", (*cli.Session).RunPurge)
}

func newDeadLetterCommand(name, usage, defaultStates string, method func(*cli.Session, context.Context, string, cli.DeadLetterOptions) error) operatorCommand {
	var selection cli.DeadLetterOptions
	var states string
	return operatorCommand{
		name: name, argsUsage: "QUEUE", category: controlCategory, usage: usage,
		flags: append(newFilterFlags(&selection.Filter),
			&urfave.StringFlag{
				Name: "state", Destination: &states, Value: defaultStates, OnlyOnce: true,
				Usage: "take jobs in these `STATES`, with commas between: dead, expired, skipped or all",
			},
			&urfave.IntFlag{Name: "limit", Destination: &selection.Limit, Validator: validatePositive[int], HideDefault: true, Usage: "take only the oldest `N`"},
			&urfave.BoolFlag{Name: "dry-run", Destination: &selection.DryRun, Usage: "only count them"},
			&urfave.BoolFlag{Name: "yes", Aliases: []string{"y"}, Destination: &selection.SkipConfirmation, Usage: "do not ask"}),
		run: func(ctx context.Context, s *cli.Session, args []string) error {
			selection.States = strings.Split(states, ",")
			return method(s, ctx, args[0], selection)
		},
	}
}
