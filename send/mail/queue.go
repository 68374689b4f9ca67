package mail

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/later-queue/later"
)

const (
	// DefaultTimeout replaces the default of [later.Timeout], which would expire
	// before [SMTPConfig.AcceptTimeout].
	DefaultTimeout = 15 * time.Minute

	// MaxTotalSize bounds a message's encoded size times its recipients, since
	// each of them has their own copy.
	MaxTotalSize = 128 << 20
)

// A Transport submits mail to a provider. It must be safe for concurrent use.
type Transport interface {
	// Limits returns the provider's known limits, without contacting it.
	Limits() Limits
	// Send makes one attempt, and returns a handler's result.
	Send(ctx context.Context, e Envelope) error
}

// A Queue accepts messages. It is safe for concurrent use.
type Queue struct {
	jobs          *later.Queue[[]byte]
	transport     Transport
	inFlightBytes *semaphore.Weighted // bounds the total payload size of concurrent pushes
}

// Handle is [later.Handle] for mail.
func Handle(box *later.Box, name string, transport Transport, opts ...later.QueueOption) *Queue {
	send := func(ctx context.Context, payload []byte) error {
		envelope, err := Decode(payload)
		if err != nil {
			return err
		}
		return transport.Send(ctx, envelope)
	}
	opts = append([]later.QueueOption{later.Timeout(DefaultTimeout), later.Format(Format)}, opts...)
	return newQueue(later.Handle(box, name, send, opts...), transport)
}

// Producer is [later.Producer] for mail. It uses transport only for its limits.
func Producer(box *later.Box, name string, transport Transport, opts ...later.QueueOption) *Queue {
	return newQueue(later.Producer[[]byte](box, name, opts...), transport)
}

func newQueue(jobs *later.Queue[[]byte], transport Transport) *Queue {
	return &Queue{jobs: jobs, transport: transport, inFlightBytes: semaphore.NewWeighted(MaxTotalSize)}
}

// Jobs returns the underlying queue, for its Stats, Find, Dead and Replay.
// [Decode] reads its payloads.
func (q *Queue) Jobs() *later.Queue[[]byte] { return q.jobs }

// A Recipient is an address, and the ID of the job that sends to it.
type Recipient struct {
	Address string   `json:"address"`
	ID      later.ID `json:"id"`
}

// Push atomically stores a job for each recipient of m, and returns them in the
// order of [Message.Envelopes]. A message that could never be sent is rejected
// with [later.ErrInvalid] or [later.ErrTooLarge].
//
// The options apply to each job, so [later.Once] is rejected if there are several
// recipients: use [Queue.PushOnce].
func (q *Queue) Push(ctx context.Context, m Message, opts ...later.PushOption) ([]Recipient, error) {
	return q.pushMessage(ctx, m, func(_ []Envelope, payloads [][]byte) ([]later.ID, error) {
		return q.jobs.PushMany(ctx, payloads, opts...)
	})
}

// PushOnce is [Queue.Push] with [later.Once]. A duplicate returns the first push's
// jobs, or [later.ErrConflict] if its recipients differ. The first recipient's job
// has token itself as its token.
func (q *Queue) PushOnce(ctx context.Context, token string, m Message, opts ...later.PushOption) ([]Recipient, error) {
	return q.pushMessage(ctx, m, func(envelopes []Envelope, payloads [][]byte) ([]later.ID, error) {
		fingerprintOption := []later.PushOption{later.Fingerprint(computeFingerprint(envelopes))}
		items := make([]later.Item[[]byte], len(payloads))
		for i, payload := range payloads {
			once := []later.PushOption{later.Once(deriveRecipientToken(token, i))}
			items[i] = later.Item[[]byte]{Value: payload, Options: slices.Concat(fingerprintOption, opts, once)}
		}
		return q.jobs.PushEach(ctx, items)
	})
}

func (q *Queue) pushMessage(ctx context.Context, m Message, pushPayloads func([]Envelope, [][]byte) ([]later.ID, error)) ([]Recipient, error) {
	envelopes, err := q.prepareEnvelopes(m)
	if err != nil {
		return nil, err
	}
	size := computeTotalSize(envelopes)
	if err := q.inFlightBytes.Acquire(ctx, size); err != nil {
		return nil, err
	}
	defer q.inFlightBytes.Release(size)

	payloads := make([][]byte, len(envelopes))
	for i, envelope := range envelopes {
		payloads[i] = envelope.encode()
	}
	ids, err := pushPayloads(envelopes, payloads)
	if err != nil {
		return nil, err
	}
	recipients := make([]Recipient, len(ids))
	for i, id := range ids {
		recipients[i] = Recipient{Address: envelopes[i].To, ID: id}
	}
	return recipients, nil
}

func (q *Queue) prepareEnvelopes(m Message) ([]Envelope, error) {
	envelopes, err := m.Envelopes()
	if err != nil {
		return nil, err
	}
	if size := computeTotalSize(envelopes); size > MaxTotalSize {
		return nil, fmt.Errorf("%w: the copies for %d recipients have %d bytes in all, and the limit is %d",
			later.ErrTooLarge, len(envelopes), size, MaxTotalSize)
	}
	limits := q.transport.Limits()
	for _, envelope := range envelopes {
		if err := limits.Check(envelope); err != nil {
			return nil, err
		}
	}
	return envelopes, nil
}

func computeTotalSize(envelopes []Envelope) int64 {
	return int64(len(envelopes)) * int64(len(envelopes[0].Data))
}

// deriveRecipientToken returns the token of one recipient's job. It hashes token,
// so that the result stays within the maximum token length.
func deriveRecipientToken(token string, recipientIndex int) string {
	if recipientIndex == 0 {
		return token
	}
	return fmt.Sprintf("%x/%d", sha256.Sum256([]byte(token)), recipientIndex)
}

func computeFingerprint(envelopes []Envelope) []byte {
	hash := sha256.New()
	for _, envelope := range envelopes {
		hash.Write([]byte(strings.ToLower(envelope.To) + "\n"))
	}
	return hash.Sum(nil)
}
