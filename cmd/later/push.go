package main

import (
	"context"
	"time"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later/internal/cli"
)

func newPushCommand() operatorCommand {
	var options cli.PushOptions
	const jobCategory, requestCategory, fileCategory = "the job, or defaults for a file:", "for HTTP queues:", "for a file:"
	return operatorCommand{
		name: "push", argsUsage: "QUEUE [FILE]", category: maintenanceCategory, usage: "push one job, or a file of JSON Lines",
		description: `later push laps --path /laps --data '{"lap":41}'
later push laps jobs.jsonl

Without a FILE the lines come from standard input. Each is one job:
  {"payload": {"lap":41}, "key": "team-7", "token": "lap-41", "delay": "5m", "ttl": "24h"}
For an HTTP queue it may have "method", "path" and "headers".
If any line is bad, nothing is pushed.`,
		flags: []urfave.Flag{
			&urfave.StringFlag{Name: "data", Aliases: []string{"d"}, Action: newPointerSetter(&options.Data), OnlyOnce: true, Usage: "push one job, with this `PAYLOAD`"},
			&urfave.StringFlag{Name: "data-file", Destination: &options.DataFile, Validator: validateNotEmpty, TakesFile: true, Usage: "push one job, whose payload is this `FILE`, or - for standard input"},
			&urfave.StringFlag{Name: "format", Destination: &options.Format, Usage: "for a queue that never had a handler: its `FORMAT`, of json, bytes, http and mail"},
			&urfave.StringFlag{Name: "key", Category: jobCategory, Destination: &options.Job.Key, Usage: "run it after the earlier jobs of this `KEY`"},
			&urfave.StringFlag{Name: "once", Category: jobCategory, Destination: &options.Job.Token, Validator: validateNotEmpty, Usage: "store one job for this `TOKEN`, however often it is pushed"},
			&urfave.StringFlag{Name: "target", Category: jobCategory, Destination: &options.Job.Target, Usage: "the `NAME` of what it is sent to"},
			&urfave.DurationFlag{Name: "delay", Category: jobCategory, Action: newPointerSetter(&options.Job.Delay), HideDefault: true, Usage: "wait for `DURATION` first, such as 5m"},
			&urfave.DurationFlag{Name: "ttl", Category: jobCategory, Action: newPointerSetter(&options.Job.TTL), HideDefault: true, Usage: "do not start it once `DURATION` has passed"},
			&urfave.StringFlag{Name: "method", Aliases: []string{"X"}, Category: requestCategory, Destination: &options.Job.Method, DefaultText: "POST", Usage: "the request's `METHOD`"},
			&urfave.StringFlag{Name: "path", Category: requestCategory, Destination: &options.Job.Path, Usage: "the `PATH` and query to add to the queue's URL"},
			&urfave.StringSliceFlag{Name: "header", Aliases: []string{"H"}, Category: requestCategory, Destination: &options.Headers, Usage: "a `LINE` such as 'X-Track: 3'"},
			&urfave.BoolFlag{Name: "bare", Category: fileCategory, Destination: &options.Bare, Usage: "each line is a payload alone"},
			&urfave.IntFlag{Name: "from-line", Category: fileCategory, Destination: &options.FromLine, Validator: validatePositive[int], HideDefault: true, Usage: "leave out the lines before line `N`"},
		},
		run: func(ctx context.Context, s *cli.Session, args []string) error {
			options.File = args[1]
			return s.RunPush(ctx, args[0], options)
		},
	}
}

// newPointerSetter returns a flag action that sets *field, so that nil distinguishes an absent flag from a zero value.
func newPointerSetter[T string | time.Duration](field **T) func(context.Context, *urfave.Command, T) error {
	return func(_ context.Context, _ *urfave.Command, value T) error {
		*field = &value
		return nil
	}
}
