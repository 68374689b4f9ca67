package engine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// A logLimit bounds how often each message is logged, so that a million failing
// jobs neither fill the disk nor hide the other messages.
type logLimit struct {
	interval time.Duration
	burst    int
}

var (
	defaultLogLimit = logLimit{100 * time.Millisecond, 10}
	storeLogLimit   = logLimit{10 * time.Second, 1} // every shard and every retry reports the same error
)

// A rateLimitedLogger is the log of one queue.
type rateLimitedLogger struct {
	log *slog.Logger

	mu       sync.Mutex
	limiters map[string]*messageLimiter // by message
}

type messageLimiter struct {
	*rate.Limiter
	omittedCount int // since the message was last logged
}

func newRateLimitedLogger(log *slog.Logger) *rateLimitedLogger {
	return &rateLimitedLogger{log: log, limiters: map[string]*messageLimiter{}}
}

func (l *rateLimitedLogger) logEvent(e scheduler.Event) {
	var attrs []slog.Attr
	if e.Job != (store.ID{}) {
		attrs = append(attrs, slog.String("job", e.Job.String()), slog.Int("attempts", e.Attempts))
	}
	if e.Target != "" {
		attrs = append(attrs, slog.String("target", redact.MaskText(e.Target)))
	}
	if e.Error != "" {
		attrs = append(attrs, slog.String("error", e.Error))
	}
	duration := e.Duration.Round(time.Millisecond)

	switch e.Kind {
	case scheduler.JobRetrying:
		l.logMessage(slog.LevelWarn, "job failed and will be retried", append(attrs, slog.Duration("in", duration))...)
	case scheduler.JobStuck:
		l.logMessage(slog.LevelError, "job is stuck; its key waits until the handler returns", attrs...)
	case scheduler.JobHeld:
		l.logMessage(slog.LevelError, "job seems to crash the process; it is held, with its key, until it is retried or skipped", attrs...)
	case scheduler.JobDead:
		l.logMessage(slog.LevelError, "job is dead; it is kept until it is replayed or purged", attrs...)
	case scheduler.JobExpired:
		l.logMessage(slog.LevelWarn, "job expired; it is kept until it is replayed or purged", attrs...)
	case scheduler.JobSkipped:
		l.logMessage(slog.LevelWarn, "job was skipped; it is kept until it is replayed or purged", attrs...)
	case scheduler.QueuePaused:
		l.logMessage(slog.LevelWarn, "queue is paused")
	case scheduler.QueueResumed:
		l.logMessage(slog.LevelInfo, "queue was resumed")
	case scheduler.CircuitOpened:
		l.logMessage(slog.LevelWarn, "outage started; jobs are held until a probe succeeds", attrs...)
	case scheduler.CircuitClosed:
		l.logMessage(slog.LevelInfo, "outage ended", append(attrs, slog.Duration("lasted", duration))...)
	}
}

func (l *rateLimitedLogger) logPanic(id store.ID, stack []byte) {
	l.logMessage(slog.LevelError, "handler panicked", slog.String("job", id.String()), slog.String("stack", string(stack)))
}

func (l *rateLimitedLogger) logLeaseLoss() {
	l.logWithLimit(storeLogLimit, slog.LevelWarn, "lost the lease on a shard; its running jobs are cancelled and will run again")
}

func (l *rateLimitedLogger) logStoreError(description string, err error) {
	l.logWithLimit(storeLogLimit, slog.LevelError, "cannot "+description+"; will try again", slog.String("error", err.Error()))
}

func (l *rateLimitedLogger) logMessage(level slog.Level, message string, attrs ...slog.Attr) {
	l.logWithLimit(defaultLogLimit, level, message, attrs...)
}

func (l *rateLimitedLogger) logWithLimit(limit logLimit, level slog.Level, message string, attrs ...slog.Attr) {
	omittedCount, allowed := l.allowMessage(limit, message)
	if !allowed {
		return
	}
	if omittedCount > 0 {
		attrs = append(attrs, slog.Int("similar_omitted", omittedCount))
	}
	l.log.LogAttrs(context.Background(), level, message, attrs...)
}

// allowMessage reports whether message may be logged, and how often it was omitted since it last was.
func (l *rateLimitedLogger) allowMessage(limit logLimit, message string) (omittedCount int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	limiter := l.limiters[message]
	if limiter == nil {
		limiter = &messageLimiter{Limiter: rate.NewLimiter(rate.Every(limit.interval), limit.burst)}
		l.limiters[message] = limiter
	}
	if !limiter.Allow() {
		limiter.omittedCount++
		return 0, false
	}
	omittedCount, limiter.omittedCount = limiter.omittedCount, 0
	return omittedCount, true
}

// logOmittedCounts reports the omissions that no later line has reported.
func (l *rateLimitedLogger) logOmittedCounts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for message, limiter := range l.limiters {
		if limiter.omittedCount > 0 {
			l.log.Warn("log lines were omitted", "message", message, "count", limiter.omittedCount)
		}
	}
}
