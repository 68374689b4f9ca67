package main

import (
	"context"
	"errors"
	"fmt"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later/postgres"
)

func newSchemaCommand() *urfave.Command {
	var name string
	return &urfave.Command{
		Name:            "schema",
		Usage:           "print the SQL that creates or upgrades a store in PostgreSQL, to be run in one transaction",
		OnUsageError:    addHelpHint,
		HideHelpCommand: true,
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "name", Value: postgres.DefaultSchema, Destination: &name, Usage: "call the schema `NAME`"},
		},
		Action: func(_ context.Context, cmd *urfave.Command) error {
			if cmd.Args().Present() {
				return errors.New("schema takes only flags: put --name before the schema's name")
			}
			script, err := postgres.SQL(name)
			if err != nil {
				return err
			}
			_, err = fmt.Print(script)
			return err
		},
	}
}
