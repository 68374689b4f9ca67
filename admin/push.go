package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/codec"
	"github.com/later-queue/later/internal/store"
)

// A Batch is up to MaxBatch jobs, with payloads as the queue stores them.
type Batch struct {
	// Format must be that of the queue's [Settings], if it has one.
	Format string   `json:"format"`
	Jobs   []NewJob `json:"jobs"`
}

// MaxBatch bounds the jobs of a [Batch].
const MaxBatch = 5000

// A NewJob is a payload and the options of its push.
type NewJob struct {
	Payload     []byte        `json:"payload"`
	Key         string        `json:"key,omitempty"`
	Target      string        `json:"target,omitempty"`
	Token       string        `json:"token,omitempty"`
	Fingerprint []byte        `json:"fingerprint,omitempty"`
	Delay       time.Duration `json:"delay_ns,omitempty"`
	TTL         time.Duration `json:"ttl_ns,omitempty"`
}

// Pushed is the result of pushing a [Batch].
type Pushed struct {
	IDs []string `json:"ids"`

	// Repeats counts the jobs that were not stored because their tokens were
	// already used. The ID of each is that of the original job.
	Repeats int `json:"repeats"`
}

func (l *localOperator) Push(ctx context.Context, name string, batch Batch) (Pushed, error) {
	q, err := l.findQueue(ctx, name)
	if err != nil {
		return Pushed{}, err
	}
	if err := batch.validate(q.Profile); err != nil {
		return Pushed{}, fmt.Errorf("%w: %w", later.ErrInvalid, err)
	}
	items, pushes := make([]later.Item[[]byte], len(batch.Jobs)), make([]*store.Push, len(batch.Jobs))
	for i, job := range batch.Jobs {
		capturePush := bridge.NewPushOption(func(p *store.Push) error { pushes[i] = p; return nil })
		items[i] = later.Item[[]byte]{Value: job.Payload, Options: append(job.buildPushOptions(), capturePush)}
	}
	ids, err := later.Producer[[]byte](l.box, name, buildLimitOptions(q.Profile)...).PushEach(ctx, items)
	pushed := Pushed{IDs: make([]string, len(ids))}
	for i, id := range ids {
		if pushed.IDs[i] = string(id); pushes[i].Result == store.Duplicate {
			pushed.Repeats++
		}
	}
	return pushed, err
}

func (b Batch) validate(profile store.Profile) error {
	switch format := cmp.Or(profile.Format, b.Format); {
	case len(b.Jobs) > MaxBatch:
		return fmt.Errorf("one call takes %d jobs at most, and this has %d", MaxBatch, len(b.Jobs))
	case format == codec.FormatAction:
		return errors.New("the queue's jobs are functions, which only its own program can push")
	case format != b.Format:
		return fmt.Errorf("the queue's format is %q, and not %.40q", format, b.Format)
	}
	isValid := payloadValidators[b.Format]
	for i, job := range b.Jobs {
		if isValid != nil && !isValid(job.Payload) {
			return fmt.Errorf("job %d of %d: the payload is not in the stored form of format %q", i+1, len(b.Jobs), b.Format)
		}
	}
	return nil
}

var payloadValidators = map[string]func(payload []byte) bool{
	codec.FormatJSON: json.Valid,
	codec.FormatHTTP: func(payload []byte) bool { return bytes.HasPrefix(payload, []byte(codec.HTTPPrefix)) },
	codec.FormatMail: func(payload []byte) bool { return bytes.HasPrefix(payload, []byte(codec.MailPrefix)) },
}

func (j NewJob) buildPushOptions() []later.PushOption {
	opts := []later.PushOption{later.Key(j.Key), later.Target(j.Target), later.After(j.Delay)}
	if j.Token != "" {
		opts = append(opts, later.Once(j.Token), later.Fingerprint(j.Fingerprint))
	}
	if j.TTL != 0 {
		opts = append(opts, later.TTL(j.TTL))
	}
	return opts
}

// buildLimitOptions returns no options for a queue that never had a handler, so the defaults apply.
func buildLimitOptions(p store.Profile) []later.QueueOption {
	if p.Capacity == 0 {
		return nil
	}
	return []later.QueueOption{later.Capacity(p.Capacity), later.CapacityBytes(p.MaxBytes), later.MaxJobSize(p.MaxJobSize)}
}
