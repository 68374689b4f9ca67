package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/later-queue/later"
)

// A statusHistory holds downsampled statuses of the last 24 hours.
type statusHistory struct {
	mu     sync.Mutex
	queues map[string]*[len(spans)][]sample
}

// A span is a time range of the given length, with at most one sample per step.
type span struct {
	name         string
	length, step time.Duration
}

var spans = [...]span{
	{"5m", 5 * time.Minute, time.Second},
	{"1h", time.Hour, 20 * time.Second},
	{"24h", 24 * time.Hour, 5 * time.Minute},
}

type sample struct {
	At      time.Time `json:"at"`
	Pending int       `json:"pending"`
	Done    int64     `json:"done"`
	Age     float64   `json:"age"` // of the oldest job, in seconds
}

type timeline struct {
	Seconds int      `json:"seconds"`
	Step    int      `json:"step"`
	Queues  []series `json:"queues"`
}

type series struct {
	Name    string   `json:"name"`
	Samples []sample `json:"samples"`
}

const statusPollInterval = 5 * time.Second

func (h *statusHistory) pollStatus(ctx context.Context, op Operator) {
	for {
		switch status, err := op.Status(ctx); {
		case err == nil:
			h.recordStatus(status)
		case errors.Is(err, later.ErrClosed): // any other error leaves a gap
			return
		}
		select {
		case <-time.After(statusPollInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (h *statusHistory) recordStatus(status Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	queues := make(map[string]*[len(spans)][]sample, len(status.Queues))
	for _, q := range status.Queues {
		latest := sample{At: status.At.Round(0), Pending: q.Pending, Done: q.Done}
		if !q.Oldest.IsZero() {
			latest.Age = max(0, status.At.Sub(q.Oldest)).Round(time.Millisecond).Seconds()
		}
		samplesBySpan := cmp.Or(h.queues[q.Name], new([len(spans)][]sample))
		for i, s := range spans {
			samplesBySpan[i] = s.appendSample(samplesBySpan[i], latest)
		}
		queues[q.Name] = samplesBySpan
	}
	h.queues = queues
}

func (s span) appendSample(samples []sample, latest sample) []sample {
	if len(samples) > 0 {
		switch last := samples[len(samples)-1].At; {
		case last.Sub(latest.At) > time.Minute: // the clock was set back
			samples = nil
		case !latest.At.Truncate(s.step).After(last):
			return samples
		}
	}
	return append(filterSamplesAfter(samples, latest.At.Add(-s.length)), latest)
}

func filterSamplesAfter(samples []sample, t time.Time) []sample {
	for len(samples) > 0 && !samples[0].At.After(t) {
		samples = samples[1:]
	}
	return samples
}

// readTimeline returns the samples of queue, or of all queues if queue is empty.
func (h *statusHistory) readTimeline(spanName, queue string, after time.Time) (timeline, error) {
	i := slices.IndexFunc(spans[:], func(s span) bool { return s.name == cmp.Or(spanName, spans[0].name) })
	if i < 0 {
		return timeline{}, newInvalidError("parameter span must be 5m, 1h or 24h")
	}
	t := timeline{Seconds: int(spans[i].length.Seconds()), Step: int(spans[i].step.Seconds()), Queues: []series{}}
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, samplesBySpan := range h.queues {
		if queue == "" || queue == name {
			t.Queues = append(t.Queues, series{name, append([]sample{}, filterSamplesAfter(samplesBySpan[i], after)...)})
		}
	}
	slices.SortFunc(t.Queues, func(a, b series) int { return strings.Compare(a.Name, b.Name) })
	return t, nil
}
