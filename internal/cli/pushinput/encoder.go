// Package pushinput converts the input of "later push", one job or a JSON Lines
// file, to the jobs that the queue's own producer would store.
package pushinput

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/serve/mailjson"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/relay"
)

// A Job is a job as the user specifies it, before encoding.
type Job struct {
	Payload            []byte
	Key, Target, Token string
	Delay, TTL         *time.Duration

	// Only for HTTP queues. Path may include a query.
	Method, Path string
	Header       http.Header

	isJSON        bool // Payload is a JSON value from an input line
	payloadAbsent bool
}

// An Encoder validates jobs and converts them to their stored form. To share the
// producers' code, it pushes each through the public API to a recordingStore.
// It is safe for concurrent use.
type Encoder struct {
	format     string
	maxJobSize int
	push       func(context.Context, Job, []later.PushOption) error

	box       *later.Box
	queue     *later.Queue[[]byte]
	mailQueue *mail.Queue
}

// NewEncoder returns the encoder for queue. The argument format is required only if queue never had a handler.
func NewEncoder(queue admin.Queue, format string) (*Encoder, error) {
	e := &Encoder{format: cmp.Or(queue.Settings.Format, format), maxJobSize: cmp.Or(queue.Settings.MaxJobSize, later.DefaultMaxJobSize)}
	e.push = map[string]func(context.Context, Job, []later.PushOption) error{
		"json": e.pushJSON, "bytes": e.pushBytes, relay.Format: e.pushRequest, mail.Format: e.pushMail,
	}[e.format]
	switch {
	case e.format == "":
		return nil, newInvalidInputError("queue %q never had a handler, so say what it takes: add --format json, bytes, http or mail", queue.Name)
	case format != "" && format != e.format:
		return nil, newInvalidInputError("queue %q has the format %q, and not %q", queue.Name, e.format, format)
	case e.push == nil:
		return nil, newInvalidInputError("jobs of the format %q can only be pushed by their own program: later push knows json, bytes, http and mail", e.format)
	}
	e.box = bridge.NewBox(recordingStore{memory.New()})
	e.queue = later.Producer[[]byte](e.box, queue.Name, later.MaxJobSize(e.maxJobSize))
	e.mailQueue = mail.Producer(e.box, queue.Name, unlimitedProvider{}, later.MaxJobSize(e.maxJobSize))
	return e, nil
}

// Format returns the payload format of the jobs that Encode returns.
func (e *Encoder) Format() string { return e.format }

// MaxInputBytes limits the input for one job. It allows for a payload in base64
// or with many escape sequences, and for a line's other fields.
func (e *Encoder) MaxInputBytes() int { return 2*e.maxJobSize + 1<<20 }

// Close releases the encoder's resources.
func (e *Encoder) Close() error { return e.box.Close() }

// Encode returns the jobs to store: one per recipient for a mail, and otherwise one.
func (e *Encoder) Encode(ctx context.Context, job Job) ([]admin.NewJob, error) {
	if e.format != relay.Format && (job.Method != "" || job.Path != "" || len(job.Header) > 0) {
		return nil, newInvalidInputError("a method, a path and headers are for HTTP queues, and this one has the format %q", e.format)
	}
	if job.payloadAbsent && job.Method == "" && job.Path == "" {
		return nil, newInvalidInputError("it has no payload: %s", lineSyntaxHint)
	}
	opts := []later.PushOption{later.Key(job.Key), later.Target(job.Target)}
	if job.Delay != nil {
		opts = append(opts, later.After(*job.Delay))
	}
	if job.TTL != nil {
		opts = append(opts, later.TTL(*job.TTL))
	}
	var recorded []admin.NewJob
	err := e.push(context.WithValue(ctx, recordedJobsKey{}, &recorded), job, opts)
	return recorded, err
}

func (e *Encoder) pushJSON(ctx context.Context, job Job, opts []later.PushOption) error {
	if !job.isJSON {
		job.Payload = []byte(strings.TrimSpace(strings.TrimPrefix(string(job.Payload), byteOrderMark)))
		if !json.Valid(job.Payload) || !utf8.Valid(job.Payload) {
			return newInvalidInputError("the queue takes JSON, and the payload is none: a string needs its quotes")
		}
	}
	return e.pushRawPayload(ctx, job.Payload, job.Token, opts)
}

func (e *Encoder) pushBytes(ctx context.Context, job Job, opts []later.PushOption) error {
	body, _ := job.decodeBody()
	return e.pushRawPayload(ctx, body, job.Token, opts)
}

func (e *Encoder) pushRawPayload(ctx context.Context, payload []byte, token string, opts []later.PushOption) error {
	if token != "" {
		opts = append(opts, later.Once(token))
	}
	_, err := e.queue.Push(ctx, payload, opts...)
	return err
}

// decodeBody returns the payload, unquoted if it is a JSON string from an input line.
func (j Job) decodeBody() (body []byte, isJSON bool) {
	var text string
	if j.isJSON && j.Payload[0] == '"' && json.Unmarshal(j.Payload, &text) == nil {
		return []byte(text), false
	}
	return j.Payload, j.isJSON || json.Valid(j.Payload) && strings.ContainsAny(string(j.Payload[:1]), "{[")
}

func (e *Encoder) pushRequest(ctx context.Context, job Job, opts []later.PushOption) error {
	req := relay.Request{Method: strings.ToUpper(cmp.Or(strings.TrimSpace(job.Method), http.MethodPost)), Path: job.Path, Header: http.Header{}}
	// HTTP's syntax allows "PUT.", but receivers reject it, so the job would block its key.
	if strings.Trim(req.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return newInvalidInputError("the method %+.20q is not one such as POST or PUT", job.Method)
	}
	if i := strings.IndexByte(req.Path, '?'); i >= 0 {
		req.Path, req.Query = req.Path[:i], req.Path[i:]
	}
	for name, values := range job.Header {
		if strings.HasPrefix(name, relay.OwnHeaderPrefix) {
			return newInvalidInputError("the header %s would be dropped: give a key, a delay or a TTL by itself", name)
		}
		req.Header[name] = values
	}
	var isJSON bool
	if req.Body, isJSON = job.decodeBody(); isJSON && req.Header["Content-Type"] == nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if job.Token != "" {
		req.Header.Add("Idempotency-Key", job.Token)
	}
	_, err := relay.Push(ctx, e.queue, req, opts...)
	return err
}

func (e *Encoder) pushMail(ctx context.Context, job Job, opts []later.PushOption) error {
	message, err := mailjson.Decode(job.Payload)
	switch {
	case err != nil:
		return newInvalidInputError("%w", err)
	case job.Token == "":
		_, err = e.mailQueue.Push(ctx, message, opts...)
	default:
		_, err = e.mailQueue.PushOnce(ctx, job.Token, message, append(opts, mailjson.NewFingerprintOption(job.Payload))...)
	}
	return err
}

const byteOrderMark = "\ufeff"

// An invalidInputError matches [later.ErrInvalid], without that error's text as a prefix.
type invalidInputError struct{ error }

func (invalidInputError) Unwrap() error { return later.ErrInvalid }

func newInvalidInputError(format string, args ...any) error {
	return invalidInputError{fmt.Errorf(format, args...)}
}

// A recordingStore stores nothing: it appends pushed jobs to the slice at recordedJobsKey in the context.
type recordingStore struct{ store.Store }

type recordedJobsKey struct{}

func (recordingStore) AppendJobs(ctx context.Context, _ string, _ store.Limits, pushes []store.Push) error {
	recorded := ctx.Value(recordedJobsKey{}).(*[]admin.NewJob)
	for i := range pushes {
		p := &pushes[i]
		*recorded = append(*recorded, admin.NewJob{
			Payload: append([]byte{}, p.Payload...), Key: p.Key, Target: p.Target, Token: p.Token,
			Fingerprint: []byte(p.Fingerprint), Delay: p.Delay, TTL: p.TTL,
		})
	}
	return nil
}

// unlimitedProvider substitutes for a mail queue's provider, whose limits are not in the store.
type unlimitedProvider struct{}

func (unlimitedProvider) Limits() mail.Limits { return mail.Limits{} }

func (unlimitedProvider) Send(context.Context, mail.Envelope) error { return errors.ErrUnsupported }
