package reload

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/serve/config"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/relay"
)

// A managedQueue keeps the handler of one queue consistent with its latest settings.
type managedQueue struct {
	box          *later.Box
	log          *slog.Logger
	latest       atomic.Pointer[config.Queue]
	removed      atomic.Bool
	needsRestart atomic.Bool // the handler must be replaced even if its options are unchanged

	retrier           jobRetrier
	lastFailedAttempt atomic.Pointer[failedAttempt]
	cancelRetries     context.CancelFunc // ends the retries of the previous reload; used only by updateSettings

	mu              sync.Mutex           // held while the handler is replaced
	handler         *later.Queue[[]byte] // nil while there is no handler
	handlerSettings *config.Queue        // the settings with which the last handler was started
}

func startQueue(ctx context.Context, box *later.Box, log *slog.Logger, settings *config.Queue) *managedQueue {
	q := &managedQueue{box: box, log: log, retrier: jobRetrier{bridge.GetStore(box), settings.Name}, cancelRetries: func() {}}
	q.latest.Store(settings)
	q.reconcileHandler(ctx)
	return q
}

func (q *managedQueue) updateSettings(ctx context.Context, settings *config.Queue) {
	previous := q.latest.Swap(settings)
	q.removed.Store(false)
	go closeIdleConnections(previous)
	go q.reconcileHandler(ctx)
	if !previous.HasSameSender(*settings) {
		q.cancelRetries()
		retryCtx, cancel := context.WithCancel(ctx)
		q.cancelRetries = cancel
		go func() {
			if q.retryWithNewSender(retryCtx) {
				q.needsRestart.Store(true)
				q.reconcileHandler(ctx)
			}
		}()
	}
}

// retryWithNewSender reports whether an outage remains because the jobs that declared it were
// skipped or have expired. With no job to retry, only a new handler ends its Retry-After delay.
func (q *managedQueue) retryWithNewSender(ctx context.Context) (outageRemains bool) {
	retriedCount, err := q.retrier.retryFailingJobs(ctx, q.lastFailedAttempt.Load())
	if err == nil && retriedCount == 0 {
		outageRemains, err = q.retrier.hasOutage(ctx)
	}
	q.log.Info("the next attempt uses the new receiver settings", "retried", retriedCount)
	q.logRetryError(ctx, err)
	return outageRemains
}

func (q *managedQueue) logRetryError(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		q.log.Warn("some failed jobs will wait out their backoff", "error", err.Error())
	}
}

// recordFailure is called when an attempt at jobID has failed with usedSettings.
func (q *managedQueue) recordFailure(ctx context.Context, jobID later.ID, usedSettings *config.Queue) {
	attempt := failedAttempt{jobID, time.Now()}
	// Stored before latest is read, so that either this call or a concurrent reload retries the job.
	q.lastFailedAttempt.Store(&attempt)
	if latest := q.latest.Load(); latest != usedSettings && !latest.HasSameSender(*usedSettings) {
		go func() { q.logRetryError(ctx, q.retrier.retryAttempt(ctx, attempt)) }()
	}
}

func (q *managedQueue) markRemoved(ctx context.Context) {
	if !q.removed.Swap(true) {
		go q.reconcileHandler(ctx)
	}
}

// reconcileHandler stops, starts or replaces the handler to match latest and removed. It reads
// both while it holds mu, so concurrent calls converge on the last change.
func (q *managedQueue) reconcileHandler(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	previous, needsRestart := q.handler, q.needsRestart.Swap(false)
	if previous != nil {
		if !needsRestart && !q.removed.Load() && q.handlerSettings.HasSameOptions(*q.latest.Load()) {
			return
		}
		q.log.Info("waiting for the jobs in flight before the queue changes")
		// The queue's timeout bounds this wait, and closing the box ends it.
		if err := previous.Stop(context.WithoutCancel(ctx)); err != nil {
			q.log.Error("the former handler did not stop cleanly", "error", err.Error())
		}
		q.handler = nil
	}
	switch {
	case ctx.Err() != nil: // the box is closing
	case !q.removed.Load():
		isRestart := q.handlerSettings != nil
		if q.startHandler(ctx); isRestart {
			q.log.Info("the queue runs with its new settings")
		}
	case previous != nil:
		closeIdleConnections(q.latest.Load())
		q.log.Warn("the queue was removed; any jobs stay stored until it is served again")
	}
}

func (q *managedQueue) startHandler(ctx context.Context) {
	q.handlerSettings = q.latest.Load()
	sender := latestSender{&q.latest, func(jobID later.ID, usedSettings *config.Queue) { q.recordFailure(ctx, jobID, usedSettings) }}
	if q.handlerSettings.Mail != nil {
		q.handler = mail.Handle(q.box, q.handlerSettings.Name, sender, q.handlerSettings.Options...).Jobs()
		return
	}
	q.handler = later.Handle(q.box, q.handlerSettings.Name, sender.relayRequest, append([]later.QueueOption{later.Format(relay.Format)}, q.handlerSettings.Options...)...)
}

// A latestSender delegates each call to the relay or the mail transport of the latest settings.
type latestSender struct {
	settings  *atomic.Pointer[config.Queue]
	onFailure func(jobID later.ID, usedSettings *config.Queue)
}

func (s latestSender) Limits() mail.Limits { return s.settings.Load().Mail.Limits() }

func (s latestSender) Send(ctx context.Context, e mail.Envelope) error {
	return s.runAttempt(ctx, func(settings *config.Queue) error { return settings.Mail.Send(ctx, e) })
}

func (s latestSender) relayRequest(ctx context.Context, payload []byte) error {
	return s.runAttempt(ctx, func(settings *config.Queue) error { return settings.Relay.Send(ctx, payload) })
}

func (s latestSender) runAttempt(ctx context.Context, send func(*config.Queue) error) error {
	settings := s.settings.Load()
	err := send(settings)
	if err != nil {
		s.onFailure(later.JobFrom(ctx).ID, settings)
	}
	return err
}

// closeIdleConnections closes the sender's idle connections. Those in use close after their idle timeout.
func closeIdleConnections(settings *config.Queue) {
	if settings.Relay != nil {
		settings.Relay.CloseIdleConnections()
	}
	if smtp, ok := settings.Mail.(*mail.SMTP); ok {
		smtp.CloseIdleConnections()
	}
}
