package config

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"regexp"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/relay"
)

// A Queue is the validated configuration of one queue.
type Queue struct {
	Name    string
	Options []later.QueueOption

	// Exactly one of Relay and Mail is set.
	Relay *relay.Relay
	Mail  mail.Transport

	settings queueSettings
}

// HasSameOptions reports whether q and other have the same queue options.
func (q Queue) HasSameOptions(other Queue) bool {
	return reflect.DeepEqual(q.settings.optionSettings, other.settings.optionSettings)
}

// HasSameSender reports whether q and other have the same destination and transport settings.
func (q Queue) HasSameSender(other Queue) bool {
	return reflect.DeepEqual(q.settings.senderSettings, other.settings.senderSettings)
}

// A queue name must be valid in /to/NAME/ without escaping.
var queueNamePattern = regexp.MustCompile(`^\w[\w.-]*$`)

func validateQueueName(name string) error {
	if !queueNamePattern.MatchString(name) {
		return errors.New(`a queue name is one or more ASCII letters, digits, "_", "-" and ".", and starts with neither of the last two`)
	}
	return nil
}

func newQueue(ctx context.Context, name string, settings queueSettings) (Queue, error) {
	queue := Queue{Name: name, settings: settings}
	err := validateQueueName(name)
	if err == nil {
		err = queue.initSender(ctx)
	}
	if err == nil {
		queue.Options, err = settings.buildOptions()
	}
	if err != nil {
		return Queue{}, fmt.Errorf("queue %q: %w", name, err)
	}
	return queue, validateInScratchBox(name, nil, queue.Options...)
}

// validateInScratchBox applies the library's validation of name and the options, by declaring the
// queue in a temporary in-memory box.
func validateInScratchBox(name string, boxOptions []later.BoxOption, options ...later.QueueOption) error {
	scratch := later.InMemory(append(boxOptions, later.Logger(slog.New(slog.DiscardHandler)))...)
	err := later.Producer[[]byte](scratch, name, options...).Err()
	return errors.Join(err, scratch.Close())
}

func (s queueSettings) isOrdered() bool {
	if s.Ordered == nil {
		return s.isHTTP()
	}
	return *s.Ordered
}

func (s queueSettings) buildOptions() ([]later.QueueOption, error) {
	opts := []later.QueueOption{later.NeverHold()} // the handlers are Later's senders, not user code
	if s.isOrdered() {
		opts = append(opts, later.Ordered())
	}
	if s.Workers != nil {
		opts = append(opts, later.Workers(*s.Workers))
	}
	if s.Timeout != nil {
		opts = append(opts, later.Timeout(s.Timeout.Duration))
	}
	if s.Capacity != nil {
		opts = append(opts, later.Capacity(*s.Capacity))
	}
	if s.CapacityBytes != nil {
		opts = append(opts, later.CapacityBytes(s.CapacityBytes.bytes))
	}
	if s.MaxSize != nil {
		opts = append(opts, later.MaxJobSize(int(min(s.MaxSize.bytes, math.MaxInt))))
	}
	if s.RetryEvery != nil {
		opts = append(opts, later.RetryEvery(s.RetryEvery.Duration))
	}
	switch b := s.Backoff; {
	case b == nil:
	case s.RetryEvery != nil:
		return nil, errors.New("retry_every replaces backoff: keep one of them")
	case b.First == nil || b.Limit == nil:
		return nil, errors.New(`backoff needs both of its keys, as in { first = "200ms", limit = "5m" }`)
	default:
		opts = append(opts, later.Backoff(b.First.Duration, b.Limit.Duration))
	}
	if s.MaxAttempts != nil {
		opts = append(opts, later.MaxAttempts(*s.MaxAttempts))
	}
	if s.RateLimit != nil {
		opts = append(opts, later.RateLimit(s.RateLimit.count, s.RateLimit.period))
	}
	if s.KeepReceipts != nil {
		opts = append(opts, later.KeepReceipts(s.KeepReceipts.Duration))
	}
	return opts, nil
}
