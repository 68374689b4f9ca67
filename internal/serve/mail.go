package serve

import (
	"context"
	"net/http"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/serve/mailjson"
	"github.com/later-queue/later/send/mail"
)

// NewMailQueue returns a [Queue] that decodes each request body as a [mail.Message] in JSON.
func NewMailQueue(queue *mail.Queue) Queue { return mailQueue{queue} }

type mailQueue struct{ queue *mail.Queue }

func (q mailQueue) push(ctx context.Context, r pushRequest, opts []later.PushOption) (pushResponse, error) {
	if r.Method != http.MethodPost {
		return pushResponse{}, newMethodProblem(http.MethodPost, "a mail queue takes POST")
	}
	if r.path != "" && r.path != "/" || r.URL.RawQuery != "" {
		return pushResponse{}, newProblem(http.StatusBadRequest, "a mail queue takes no path or query: post the message to /to/NAME")
	}
	message, err := mailjson.Decode(r.body)
	if err != nil {
		return pushResponse{}, newProblem(http.StatusBadRequest, err.Error())
	}
	var recipients []mail.Recipient
	switch keys := r.Header.Values("Idempotency-Key"); {
	case len(keys) == 0:
		recipients, err = q.queue.Push(ctx, message, opts...)
	case len(keys) == 1 && keys[0] != "":
		recipients, err = q.queue.PushOnce(ctx, keys[0], message, append(opts, mailjson.NewFingerprintOption(r.body))...)
	default:
		err = newProblem(http.StatusBadRequest, "an Idempotency-Key must be given once and must not be empty")
	}
	if err != nil {
		return pushResponse{}, err
	}
	return pushResponse{ID: recipients[0].ID, Recipients: recipients}, nil
}
