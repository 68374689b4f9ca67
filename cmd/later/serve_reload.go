package main

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/later-queue/later/internal/serve"
	"github.com/later-queue/later/internal/serve/config"
	"github.com/later-queue/later/internal/serve/reload"
)

// A configReloader applies the configuration to the components of "later serve", at startup and on SIGHUP.
type configReloader struct {
	flags    config.Flags
	settings config.Config // currently in effect
	queues   *reload.Queues
	server   *serve.Server
	metrics  *serverMetrics
	logger   *slog.Logger
}

// applySettings changes nothing if it fails.
func (r *configReloader) applySettings(ctx context.Context, settings config.Config) error {
	serverQueues, err := r.queues.Apply(ctx, settings.Queues)
	if err != nil {
		return err
	}
	for name := range serverQueues {
		r.metrics.events.Expect(name)
	}
	r.server.UpdateSettings(serve.Settings{Queues: serverQueues, Tokens: settings.Tokens, Certificate: settings.Certificate})
	r.settings = settings
	return nil
}

func (r *configReloader) reloadOnSignal(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		needRestart, err := r.reloadSettings(ctx)
		r.metrics.recordReload(err == nil && needRestart == nil)
		switch {
		case err != nil:
			r.logger.Error("reload failed; the former settings stay in effect", "error", err.Error())
		case needRestart != nil:
			r.logger.Warn("reloaded, except for settings that need a restart", "unchanged", strings.Join(needRestart, ", "))
		default:
			r.logger.Info("reloaded", "queues", len(r.settings.Queues))
		}
	}
}

func (r *configReloader) reloadSettings(ctx context.Context) (needRestart []string, err error) {
	next, err := config.Load(ctx, r.flags)
	if err != nil {
		return nil, err
	}
	next, needRestart = r.settings.MergeReloadable(next)
	return needRestart, r.applySettings(ctx, next)
}
