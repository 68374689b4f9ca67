// Later stores HTTP requests and sends them on, in order, until they succeed.
// It also shows why a queue is stuck, in any program's store, and fixes it.
//
// Usage:
//
//	later serve --to laps=http://scoreboard.local/api
//	later status
//	later why laps
//
// See docs/serve.md and docs/operate.md for the reference.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later/internal/cli"
)

func main() {
	commands := []*urfave.Command{newServeCommand(), newSchemaCommand()}
	for _, command := range commands {
		command.Category = maintenanceCategory
	}
	for _, operator := range []operatorCommand{
		newStatusCommand(), newWhyCommand(), newJobsCommand(), newShowCommand(),
		newRetryCommand(), newSkipCommand(), newReplayCommand(), newPurgeCommand(), newPauseCommand(), newResumeCommand(),
		newPushCommand(), newCheckCommand(), newBackupCommand(), newRescueCommand(),
	} {
		commands = append(commands, operator.buildCommand())
	}
	root := &urfave.Command{
		Name:                  "later",
		Usage:                 "durable, ordered, retrying side effects",
		Version:               formatVersion(),
		UsageText:             "later COMMAND [arguments] [--store WHERE | --url URL] [--json]",
		Commands:              commands,
		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(command *urfave.Command) {
			command.Hidden, command.Category, command.Usage = false, maintenanceCategory, "print the completion script for bash, zsh, fish or pwsh"
		},
		OnUsageError: func(_ context.Context, _ *urfave.Command, err error, _ bool) error {
			return cli.NewUsageError(`%w: flags go after the command, as in "later status --store DIR"`, err)
		},
		Action: func(_ context.Context, cmd *urfave.Command) error {
			if cmd.Args().Present() {
				suggestion := cmp.Or(urfave.SuggestCommand(commands, cmd.Args().First()), "help")
				return cli.NewUsageError(`unknown command: try "later %s", or see "later --help"`, suggestion)
			}
			return urfave.ShowRootCommandHelp(cmd)
		},
	}
	if err := root.Run(context.Background(), os.Args); err != nil {
		os.Exit(cli.ReportError(err))
	}
}

// addHelpHint is an OnUsageError handler that refers to --help instead of printing the whole help text after err.
func addHelpHint(_ context.Context, cmd *urfave.Command, err error, _ bool) error {
	return fmt.Errorf(`%w: see "%s --help"`, err, cmd.FullName())
}
