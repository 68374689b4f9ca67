package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/otel/propagation"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/httputil"
	"github.com/later-queue/later/send/mail"
)

// A Queue converts requests into jobs. See [NewRelayQueue] and [NewMailQueue].
type Queue interface {
	push(ctx context.Context, req pushRequest, opts []later.PushOption) (pushResponse, error)
}

// A pushRequest is a request to /to/NAME whose body has been read.
type pushRequest struct {
	*http.Request
	path string // the path after /to/NAME, with the client's escaping
	body []byte
}

// A pushResponse is the body of a response with status 202.
type pushResponse struct {
	ID         later.ID         `json:"id"`
	Recipients []mail.Recipient `json:"recipients,omitempty"`
}

func (s *Server) servePush(w http.ResponseWriter, r *http.Request, queues map[string]Queue, name, path string) *problem {
	queue, ok := queues[name]
	if !ok {
		return newProblem(http.StatusNotFound, fmt.Sprintf("there is no queue %q: add one with --to NAME=URL", name))
	}
	opts, err := parsePushOptions(r.Header)
	if err != nil {
		return newProblem(http.StatusBadRequest, err.Error())
	}
	body, release, refusal := s.bodies.readBody(w, r, maxBodySize)
	if refusal != nil {
		return refusal
	}
	defer release()

	// net/http cancels the context when a client half-closes its connection, although that client
	// still waits for the response.
	ctx := context.WithoutCancel(r.Context())
	if s.PropagateTraces {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	response, err := queue.push(ctx, pushRequest{r, path, body}, opts)
	if err != nil {
		return s.mapPushError(name, err)
	}
	httputil.WriteJSON(w, http.StatusAccepted, "application/json", response)
	return nil
}

// mapPushError returns the response for a failed push to queue. The text of a
// store error is logged, and not sent to the client.
func (s *Server) mapPushError(queue string, err error) *problem {
	if refusal, ok := errors.AsType[*problem](err); ok {
		return refusal
	}
	if kind, ok := httputil.Rejections.FindByError(err); ok {
		if errors.Is(kind.Err, later.ErrConflict) {
			return newProblem(kind.Status, "this Idempotency-Key was already used with a different method, path, query or body")
		}
		return newProblem(kind.Status, err.Error())
	}
	s.storeErrorLogLimiter.Do(func() { s.log.Error("cannot store pushes", "queue", queue, "error", err) })
	if errors.Is(err, later.ErrMaybeStored) {
		return newProblem(httputil.MaybeStored.Status, "the store failed, and may or may not have kept the request: an Idempotency-Key makes a repeat safe")
	}
	return newProblem(http.StatusServiceUnavailable, "the request could not be stored: see the server's log")
}
