package metrics

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/later-queue/later"
)

// Events is a collector of the events in this process. Pass its Observe method
// to [later.Observe].
type Events struct {
	pushed, repeated, refusals, attempts, completed, stuck, outages *prometheus.CounterVec
	pushDuration, attemptDuration, latency                          *prometheus.HistogramVec

	collectors    []prometheus.Collector
	seriesByQueue sync.Map // queue name -> *queueSeries
}

// NewEvents returns a collector without any series.
func NewEvents() *Events {
	m := &Events{}
	m.pushed = m.addCounter("later_jobs_pushed_total", "Jobs that were stored.")
	m.repeated = m.addCounter("later_pushes_repeated_total", "Pushes whose token an earlier job held.")
	m.refusals = m.addCounter("later_pushes_refused_total", "Pushes that failed, by reason.", "reason")
	m.attempts = m.addCounter("later_attempts_total", "Runs of a handler, probes included, by outcome.", "outcome")
	m.completed = m.addCounter("later_jobs_ended_total", "Jobs that ended, by state.", "state")
	m.stuck = m.addCounter("later_handlers_stuck_total", "Handlers that ran on past their timeout.")
	m.outages = m.addCounter("later_outages_total", "Times that a target went down.")
	m.pushDuration = m.addHistogram("later_push_duration_seconds", "How long each stored job's push took.",
		.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .25, 1, 5)
	m.attemptDuration = m.addHistogram("later_attempt_duration_seconds", "How long a handler ran.",
		.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)
	m.latency = m.addHistogram("later_job_latency_seconds", "From a job's push to its success, any delay included.",
		.005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 3600, 6*3600, 24*3600)
	return m
}

func (m *Events) addCounter(name, help string, labels ...string) *prometheus.CounterVec {
	c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"queue"}, labels...))
	m.collectors = append(m.collectors, c)
	return c
}

func (m *Events) addHistogram(name, help string, buckets ...float64) *prometheus.HistogramVec {
	h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"queue"})
	m.collectors = append(m.collectors, h)
	return h
}

// Describe implements [prometheus.Collector].
func (m *Events) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range m.collectors {
		c.Describe(ch)
	}
}

// Collect implements [prometheus.Collector].
func (m *Events) Collect(ch chan<- prometheus.Metric) {
	for _, c := range m.collectors {
		c.Collect(ch)
	}
}

// Expect initializes the series of queue to zero. Without it, Prometheus does
// not see the queue's first event as an increase.
func (m *Events) Expect(queue string) { m.getSeries(queue) }

// Observe counts an event.
func (m *Events) Observe(e later.Event) {
	s := m.getSeries(e.Queue)
	switch e.Kind {
	case later.JobPushed:
		s.pushDuration.Observe(e.Duration.Seconds())
	case later.PushRefused:
		s.refusals[classifyRefusal(e.Err)].Inc()
	case later.AttemptEnded:
		s.attempts[e.Outcome].Inc()
		s.attemptDuration.Observe(e.Duration.Seconds())
		if e.Outcome == later.Succeeded {
			s.done.Inc()
			s.latency.Observe(e.Age.Seconds())
		}
	default:
	}
	if counter := s.byKind[e.Kind]; counter != nil {
		counter.Inc()
	}
}

// queueSeries caches the series of one queue, to avoid a label lookup for each
// event.
type queueSeries struct {
	byKind                                 map[later.EventKind]prometheus.Counter
	attempts                               map[later.Outcome]prometheus.Counter
	refusals                               map[string]prometheus.Counter
	done                                   prometheus.Counter
	pushDuration, attemptDuration, latency prometheus.Observer
}

func (m *Events) getSeries(queue string) *queueSeries {
	s, ok := m.seriesByQueue.Load(queue)
	if !ok {
		// A queue with an invalid name emits PushRefused, and a label must be valid UTF-8.
		s, _ = m.seriesByQueue.LoadOrStore(queue, m.newSeries(strings.ToValidUTF8(queue, "\uFFFD")))
	}
	return s.(*queueSeries)
}

func (m *Events) newSeries(queue string) *queueSeries {
	s := &queueSeries{
		byKind: map[later.EventKind]prometheus.Counter{
			later.JobPushed:     m.pushed.WithLabelValues(queue),
			later.PushRepeated:  m.repeated.WithLabelValues(queue),
			later.JobStuck:      m.stuck.WithLabelValues(queue),
			later.JobDead:       m.completed.WithLabelValues(queue, "dead"),
			later.JobExpired:    m.completed.WithLabelValues(queue, "expired"),
			later.JobSkipped:    m.completed.WithLabelValues(queue, "skipped"),
			later.OutageStarted: m.outages.WithLabelValues(queue),
		},
		attempts:        map[later.Outcome]prometheus.Counter{},
		refusals:        map[string]prometheus.Counter{storeFailureReason: m.refusals.WithLabelValues(queue, storeFailureReason)},
		done:            m.completed.WithLabelValues(queue, "done"),
		pushDuration:    m.pushDuration.WithLabelValues(queue),
		attemptDuration: m.attemptDuration.WithLabelValues(queue),
		latency:         m.latency.WithLabelValues(queue),
	}
	for _, outcome := range []later.Outcome{later.Succeeded, later.Failed, later.Rejected, later.Postponed, later.Interrupted} {
		s.attempts[outcome] = m.attempts.WithLabelValues(queue, string(outcome))
	}
	for _, r := range refusalReasons {
		s.refusals[r.label] = m.refusals.WithLabelValues(queue, r.label)
	}
	return s
}

const storeFailureReason = "store"

var refusalReasons = []struct {
	err   error
	label string
}{
	{later.ErrMaybeStored, storeFailureReason},
	{later.ErrFull, "full"},
	{later.ErrTooLarge, "too_large"},
	{later.ErrInvalid, "invalid"},
	{later.ErrConflict, "conflict"},
	{later.ErrClosed, "closed"},
	{context.Canceled, "cancelled"},
}

func classifyRefusal(err error) string {
	for _, r := range refusalReasons {
		if errors.Is(err, r.err) {
			return r.label
		}
	}
	return storeFailureReason
}
