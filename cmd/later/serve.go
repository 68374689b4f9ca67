package main

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	urfave "github.com/urfave/cli/v3"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/serve"
	"github.com/later-queue/later/internal/serve/config"
	"github.com/later-queue/later/internal/serve/reload"
	"github.com/later-queue/later/tracing"
)

func newServeCommand() *urfave.Command {
	var flags config.Flags
	return &urfave.Command{
		Name:                      "serve",
		Usage:                     "take HTTP requests and mail at /to/NAME/... and see that they arrive",
		OnUsageError:              addHelpHint,
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true, // a URL may contain commas
		Flags: []urfave.Flag{
			&urfave.StringSliceFlag{
				Name: "to", Sources: urfave.EnvVars("LATER_TO"), Destination: &flags.To,
				Usage: "a queue and its http, https, smtp, smtps or ses receiver, as `NAME=URL`",
			},
			&urfave.StringFlag{
				Name: "store", Sources: urfave.EnvVars("LATER_STORE"), Destination: &flags.Store,
				Usage: "keep jobs in `WHERE`: a directory, or a postgres:// or kafka:// URL", DefaultText: config.DefaultStore,
			},
			&urfave.StringFlag{
				Name: "listen", Sources: urfave.EnvVars("LATER_LISTEN"), Destination: &flags.Listen,
				Usage: "listen on `HOST:PORT`", DefaultText: config.DefaultListen,
			},
			&urfave.StringFlag{
				Name: "token", Sources: urfave.EnvVars("LATER_TOKEN"), Destination: &flags.Token,
				Usage: "require `SECRET` in the Later-Token header; needed beyond loopback", HideDefault: true,
			},
			&urfave.StringFlag{
				Name: "config", Sources: urfave.EnvVars("LATER_CONFIG"), Destination: &flags.Config,
				Usage: "read settings from a TOML `FILE`, and again on SIGHUP; flags win over it",
			},
		},
		Action: func(ctx context.Context, cmd *urfave.Command) error {
			if cmd.Args().Present() {
				return errors.New("serve takes only flags: put --to before each NAME=URL")
			}
			return runServe(ctx, flags)
		},
	}
}

// runServe opens the store last, so that a configuration error does not create or modify it.
func runServe(ctx context.Context, flags config.Flags) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	// net/http's client writes a receiver's unsolicited bytes to the standard logger, and they may echo a secret.
	log.SetOutput(io.Discard)
	ctx = cancelOnSignal(ctx, logger)
	reloadSignals := make(chan os.Signal, 1)
	signal.Notify(reloadSignals, syscall.SIGHUP)

	settings, err := config.Load(ctx, flags)
	if err != nil {
		return err
	}
	listener, err := serve.Listen(settings.Listen, settings.Tokens != nil)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	serveMetrics := newServerMetrics()
	options := append(settings.BoxOptions(), later.Logger(logger), later.Observe(serveMetrics.events.Observe))
	tracerProvider, err := newTracerProvider(ctx, logger)
	if err != nil {
		return err
	}
	if tracerProvider != nil {
		defer flushTraces(tracerProvider)
		options = append(options, later.Trace(tracing.New(tracerProvider)))
	}
	box, err := settings.Store.Open(ctx, options...)
	if err != nil {
		return err
	}

	server := serve.New(serve.Settings{}, logger)
	server.Admin = admin.Handler(admin.New(box), admin.KeepHistory(ctx))
	server.PropagateTraces = tracerProvider != nil
	serveMetrics.registerWithServer(server, box)
	reloader := &configReloader{flags: flags, queues: reload.New(box, logger), server: server, metrics: serveMetrics, logger: logger}
	if err := reloader.applySettings(ctx, settings); err != nil {
		return errors.Join(err, box.Close())
	}
	go reloader.reloadOnSignal(ctx, reloadSignals)

	logger.Info("listening", "address", listener.Addr().String(), "tls", settings.Certificate != nil, "store", settings.Store, "queues", len(settings.Queues))
	err = server.Serve(ctx, listener)
	return errors.Join(err, box.Close())
}

// cancelOnSignal returns a context that the first SIGINT or SIGTERM cancels. The
// second exits the process, which loses no job: every accepted job is stored.
func cancelOnSignal(ctx context.Context, logger *slog.Logger) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		logger.Info("draining; a second signal stops at once", "signal", (<-signals).String())
		cancel()
		logger.Warn("stopping at once", "signal", (<-signals).String())
		os.Exit(1)
	}()
	return ctx
}
