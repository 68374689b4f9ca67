package serve

import (
	"context"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/relay"
)

// NewRelayQueue returns a [Queue] that stores each request unchanged, as a job for a [relay.Relay].
func NewRelayQueue(jobs *later.Queue[[]byte]) Queue { return relayQueue{jobs} }

type relayQueue struct{ jobs *later.Queue[[]byte] }

func (q relayQueue) push(ctx context.Context, r pushRequest, opts []later.PushOption) (pushResponse, error) {
	req := relay.Request{Method: r.Method, Path: r.path, Header: r.Header, Body: r.body}
	if r.URL.RawQuery != "" || r.URL.ForceQuery {
		req.Query = "?" + r.URL.RawQuery
	}
	id, err := relay.Push(ctx, q.jobs, req, opts...)
	return pushResponse{ID: id}, err
}
