package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/later-queue/later"
)

// The defaults of [Handle], in place of those of [later.Handle].
const (
	// DefaultTimeout is the shortest timeout that Standard Webhooks recommends.
	DefaultTimeout = 15 * time.Second
	// DefaultWorkers is high because an endpoint that hangs occupies a worker for a
	// whole timeout before it is detected.
	DefaultWorkers = 128
)

// A Queue accepts events for any number of endpoints. It is safe for concurrent use.
type Queue struct {
	jobs   *later.Queue[[]byte]
	sender *Sender
}

// Handle is [later.Handle] for webhooks.
func Handle(box *later.Box, name string, sender *Sender, opts ...later.QueueOption) *Queue {
	defaults := []later.QueueOption{later.Timeout(DefaultTimeout), later.Workers(DefaultWorkers)}
	return &Queue{later.Handle(box, name, sender.Send, append(defaults, opts...)...), sender}
}

// Producer is [later.Producer] for webhooks. It uses sender only to validate pushes.
func Producer(box *later.Box, name string, sender *Sender, opts ...later.QueueOption) *Queue {
	return &Queue{later.Producer[[]byte](box, name, opts...), sender}
}

// Jobs returns the underlying queue, for its Stats, Find, Dead and Replay. A
// job's payload is the event's body, and its target is the endpoint's name.
func (q *Queue) Jobs() *later.Queue[[]byte] { return q.jobs }

// Push stores an event for one endpoint. The body must be JSON, and is sent
// unchanged. The returned ID is the webhook-id of every attempt.
//
// Push looks up the endpoint, and returns [later.ErrInvalid] if it is gone or
// fails [Sender.Check]. If the lookup itself fails, the event is stored.
//
// Keys and tokens are shared by all endpoints, so put the endpoint's name in
// those given to [later.Key] and [later.Once].
func (q *Queue) Push(ctx context.Context, endpoint string, body []byte, opts ...later.PushOption) (later.ID, error) {
	if err := q.validateEvent(ctx, endpoint, body); err != nil {
		return "", fmt.Errorf("%w: endpoint %q: %w", later.ErrInvalid, endpoint, err)
	}
	return q.jobs.Push(ctx, body, append(slices.Clip(opts), later.Target(endpoint))...)
}

func (q *Queue) validateEvent(ctx context.Context, name string, body []byte) error {
	if name == "" {
		return errors.New("its name is empty")
	}
	if !json.Valid(body) {
		return errors.New("the body is not JSON")
	}
	switch endpoint, err := q.sender.lookup(ctx, name); {
	case err == nil:
		return q.sender.Check(endpoint)
	case errors.Is(err, ErrGone):
		return err
	}
	return nil
}
