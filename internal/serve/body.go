package serve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/later-queue/later/internal/syncutil"
)

// A bodyReader reads request bodies into a bounded amount of memory.
type bodyReader struct {
	budget        *semaphore.Weighted
	budgetTimeout time.Duration
	bodyTimeout   time.Duration
}

func newBodyReader() *bodyReader {
	return &bodyReader{budget: semaphore.NewWeighted(largeBodyBudget), budgetTimeout: budgetTimeout, bodyTimeout: bodyTimeout}
}

// readBody returns the request body, of at most limit bytes. The body is valid until release is
// called, and one over smallBodySize holds part of the budget until then.
func (b *bodyReader) readBody(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, release func(), refusal *problem) {
	if r.ContentLength > limit {
		return nil, nil, newBodyReadProblem(&http.MaxBytesError{Limit: limit})
	}
	source := http.MaxBytesReader(w, r.Body, limit)
	size := r.ContentLength
	if size < 0 {
		size = limit
	}

	// The budget is acquired only after smallBodySize bytes have arrived, so a client cannot reserve
	// it with Content-Length alone.
	prefix := syncutil.GetBuffer(int(min(max(r.ContentLength, 0), smallBodySize+1)) + bytes.MinRead)
	if _, err := prefix.ReadFrom(io.LimitReader(source, smallBodySize+1)); err != nil {
		return nil, nil, newBodyReadProblem(err)
	}
	if prefix.Len() <= smallBodySize {
		return prefix.Bytes(), func() { syncutil.PutBuffer(prefix) }, nil
	}

	acquireCtx, cancel := context.WithTimeout(r.Context(), b.budgetTimeout)
	defer cancel()
	if b.budget.Acquire(acquireCtx, size) != nil {
		return nil, nil, newProblem(http.StatusServiceUnavailable, "too many large requests are arriving at once")
	}
	release = func() { b.budget.Release(size) }
	// Restart the body timeout, so that it excludes the wait for the budget. If this fails, the read fails too.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(b.bodyTimeout))

	fullBody := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	fullBody.Write(prefix.Bytes())
	syncutil.PutBuffer(prefix)
	if _, err := fullBody.ReadFrom(source); err != nil {
		release()
		return nil, nil, newBodyReadProblem(err)
	}
	return fullBody.Bytes(), release, nil
}

func newBodyReadProblem(err error) *problem {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("a request may be at most %d MiB", tooLarge.Limit>>20))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return newProblem(http.StatusRequestTimeout, "the body did not arrive in time, and nothing was stored")
	}
	return newProblem(http.StatusBadRequest, "the body was cut short or malformed, and nothing was stored")
}

// limitUnreadBodyWait shortens the read deadline of a request whose body is not used, because
// net/http discards the body before it sends the response.
func limitUnreadBodyWait(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lingerTimeout)) // fails only if the client has disconnected
	}
}
