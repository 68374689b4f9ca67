package main

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/serve"
	"github.com/later-queue/later/metrics"
)

// serverMetrics holds the Prometheus collectors of "later serve".
type serverMetrics struct {
	events      *metrics.Events
	refusals    *prometheus.CounterVec
	configStale prometheus.Gauge
}

func newServerMetrics() *serverMetrics {
	m := &serverMetrics{
		events: metrics.NewEvents(),
		// No queue label: clients choose the name, so its cardinality is unbounded.
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "later_http_refusals_total",
			Help: "Requests to /to/ that were not answered with 202, by status.",
		}, []string{"code"}),
		configStale: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "later_config_stale",
			Help: "Whether the last reload failed, or left out a setting that needs a restart.",
		}),
	}
	// Initialize the series to 0: Prometheus computes no increase for one that starts at 1.
	for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusNotFound, http.StatusServiceUnavailable} {
		m.refusals.WithLabelValues(strconv.Itoa(status))
	}
	return m
}

func (m *serverMetrics) registerWithServer(server *serve.Server, box *later.Box) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.events, metrics.Backlog(admin.New(box)), m.refusals, m.configStale,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	server.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	server.OnRefused = func(status int) { m.refusals.WithLabelValues(strconv.Itoa(status)).Inc() }
}

func (m *serverMetrics) recordReload(fullyApplied bool) {
	if fullyApplied {
		m.configStale.Set(0)
	} else {
		m.configStale.Set(1)
	}
}
