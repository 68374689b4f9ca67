package main

import (
	"context"

	"github.com/later-queue/later/internal/cli"
)

const maintenanceCategory = "3. Run it"

func newCheckCommand() operatorCommand {
	return operatorCommand{
		name: "check", category: maintenanceCategory, storeOnly: true, usage: "verify a store, without changing it",
		run: func(ctx context.Context, s *cli.Session, _ []string) error { return s.RunCheck(ctx) },
	}
}

func newBackupCommand() operatorCommand {
	return operatorCommand{
		name: "backup", argsUsage: "DIR", category: maintenanceCategory, storeOnly: true, usage: "copy a store, even while it runs, to a new directory",
		run: bindFirstArgument((*cli.Session).RunBackup),
	}
}

func newRescueCommand() operatorCommand {
	return operatorCommand{
		name: "rescue", argsUsage: "DIR", category: maintenanceCategory, storeOnly: true, usage: "copy what can be read of a damaged, stopped store to a new directory",
		run: bindFirstArgument((*cli.Session).RunRescue),
	}
}
