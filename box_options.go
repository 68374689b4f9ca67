package later

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// A BoxOption configures a box.
type BoxOption func(*boxConfig) error

type boxConfig struct {
	log        *slog.Logger
	grace      time.Duration
	noSync     bool
	middleware func(context.Context, func(context.Context) error) error
	wallClock  func() time.Time
	err        error

	observers []func(Event)
	tracer    Tracer
}

func newBoxConfig(opts []BoxOption) boxConfig {
	cfg := boxConfig{log: slog.Default(), grace: 10 * time.Second, wallClock: time.Now}
	if err := applyOptions(&cfg, opts); err != nil {
		cfg.err = fmt.Errorf("box: %w", err)
	}
	return cfg
}

// Logger sets the logger for failures and outages. The default is
// [slog.Default].
func Logger(log *slog.Logger) BoxOption {
	return func(c *boxConfig) error {
		if log == nil {
			return invalidErrorf("Logger is nil")
		}
		c.log = log
		return nil
	}
}

// Grace sets how long [Box.Close] drains. The default is 10 seconds.
func Grace(d time.Duration) BoxOption {
	return func(c *boxConfig) error { return setDuration(&c.grace, "Grace", d, 0) }
}

// NoSync makes a push return without waiting for fsync. Jobs still survive a
// crash of the program. A power failure may lose the most recently pushed jobs,
// and repeat the most recently completed ones.
func NoSync() BoxOption {
	return func(c *boxConfig) error {
		c.noSync = true
		return nil
	}
}

// Around adds middleware around every call of the box's handlers, for example to
// time or trace them. The wrapper should call handler and return its error;
// [JobFrom] returns the job for ctx. Of several wrappers, the first is
// outermost.
func Around(wrapper func(ctx context.Context, handler func(context.Context) error) error) BoxOption {
	return func(c *boxConfig) error {
		switch outer := c.middleware; {
		case wrapper == nil:
			return invalidErrorf("the wrapper of Around is nil")
		case outer == nil:
			c.middleware = wrapper
		default:
			c.middleware = func(ctx context.Context, handler func(context.Context) error) error {
				return outer(ctx, func(ctx context.Context) error { return wrapper(ctx, handler) })
			}
		}
		return nil
	}
}
