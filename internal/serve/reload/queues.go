// Package reload runs the queues of "later serve", and applies configuration changes to them.
//
// Producers are separate from handlers, so a push never waits for a reload. A new sender is used
// from the next attempt on. New queue options need a new handler, which starts after the jobs in
// flight have completed.
package reload

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/serve"
	"github.com/later-queue/later/internal/serve/config"
	"github.com/later-queue/later/send/mail"
)

// Queues are the queues that a box serves. They are not safe for concurrent use.
type Queues struct {
	box    *later.Box
	log    *slog.Logger
	byName map[string]*managedQueue // includes removed queues, whose jobs may still be in flight
}

// New returns a set with no queues.
func New(box *later.Box, log *slog.Logger) *Queues {
	return &Queues{box: box, log: log, byName: map[string]*managedQueue{}}
}

// Apply starts, updates and removes handlers to match desired, and returns the producer of each
// queue by name. If it returns an error, nothing has changed.
func (qs *Queues) Apply(ctx context.Context, desired []config.Queue) (map[string]serve.Queue, error) {
	producers := map[string]serve.Queue{}
	for _, settings := range desired {
		if q := qs.byName[settings.Name]; q != nil && (q.latest.Load().Mail == nil) != (settings.Mail == nil) {
			return nil, fmt.Errorf("queue %q cannot change between HTTP and mail, as its jobs could not be sent: give the new one another name", settings.Name)
		}
		producers[settings.Name] = qs.newProducer(settings)
	}
	for name, q := range qs.byName {
		if producers[name] == nil {
			q.markRemoved(ctx)
		}
	}
	for _, settings := range desired {
		if q := qs.byName[settings.Name]; q != nil {
			q.updateSettings(ctx, &settings)
		} else {
			qs.byName[settings.Name] = startQueue(ctx, qs.box, qs.log.With("queue", settings.Name), &settings)
		}
	}
	return producers, nil
}

func (qs *Queues) newProducer(settings config.Queue) serve.Queue {
	if settings.Mail != nil {
		return serve.NewMailQueue(mail.Producer(qs.box, settings.Name, settings.Mail, settings.Options...))
	}
	return serve.NewRelayQueue(later.Producer[[]byte](qs.box, settings.Name, settings.Options...))
}
