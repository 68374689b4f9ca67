package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/syncutil"
	"github.com/later-queue/later/send/internal/httpsend"
)

const estimatedHeaderSize = 512

// A Request is an HTTP request without its destination.
type Request struct {
	Method string
	// Path is appended to the receiver's path. It is percent-encoded as on the wire,
	// and is empty or starts with a slash.
	Path string
	// Query is percent-encoded as on the wire, and is empty or starts with "?".
	Query  string
	Header http.Header
	Body   []byte
}

// Push stores req in q, keeping only its end-to-end headers. A request that could
// never be sent is rejected with [later.ErrInvalid].
//
// An Idempotency-Key header acts as [later.Once]. Using the key again with
// another method, path, query or body fails with [later.ErrConflict].
func Push(ctx context.Context, q *later.Queue[[]byte], req Request, opts ...later.PushOption) (later.ID, error) {
	req.Header = filterEndToEndHeaders(req.Header)
	if err := req.validate(); err != nil {
		return "", fmt.Errorf("%w: %w", later.ErrInvalid, err)
	}
	buffer := syncutil.GetBuffer(estimatedHeaderSize + len(req.Body))
	defer syncutil.PutBuffer(buffer) // the queue keeps a copy
	payload := req.encode(buffer)
	token := req.Header.Get(httpsend.IdempotencyKey)
	if token == "" {
		return q.Push(ctx, payload, opts...)
	}
	once := []later.PushOption{later.Once(token), later.Fingerprint(req.computeFingerprint())}
	id, err := q.Push(ctx, payload, append(once, opts...)...)
	if errors.Is(err, later.ErrInvalid) {
		err = fmt.Errorf("%w (a request's token is its Idempotency-Key)", err)
	}
	return id, err
}

// validate rejects a request that would fail on every attempt.
func (r Request) validate() error {
	// Methods and header names share one grammar.
	if !httpguts.ValidHeaderFieldName(r.Method) {
		return errors.New("the method is not an HTTP method")
	}
	if r.Method == http.MethodConnect {
		return errors.New("CONNECT opens a tunnel, which cannot be stored")
	}
	if keys := r.Header[httpsend.IdempotencyKey]; len(keys) > 1 || len(keys) == 1 && keys[0] == "" {
		return errors.New("an Idempotency-Key must be given once and must not be empty")
	}
	if err := validatePath(r.Path); err != nil {
		return err
	}
	if err := validateQuery(r.Query); err != nil {
		return err
	}
	return httpsend.ValidateHeader(r.Header)
}

// computeFingerprint excludes the headers, because a client's retry may have a new
// date, trace ID or access token.
func (r Request) computeFingerprint() []byte {
	hash := sha256.New()
	hash.Write([]byte(r.Method + " " + r.Path + r.Query + "\n"))
	hash.Write(r.Body)
	return hash.Sum(nil)
}
