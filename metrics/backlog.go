package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/later-queue/later/admin"
)

// statusTimeout is half of the default scrape timeout of Prometheus, so that a
// hung store is reported together with the other metrics.
const statusTimeout = 5 * time.Second

// Backlog returns a collector of the state of every queue in a store. Each
// scrape calls the Status method of operator, which is usually [admin.New] of a
// box.
func Backlog(operator admin.Operator) prometheus.Collector { return backlogCollector{operator} }

type backlogCollector struct{ operator admin.Operator }

var storeUpDesc = prometheus.NewDesc("later_store_up", "Whether the store answered this scrape.", nil, nil)

// A queueSample is the status of a queue at the time sampledAt.
type queueSample struct {
	admin.Queue
	sampledAt time.Time
}

type queueGauge struct {
	desc  *prometheus.Desc
	value func(queueSample) float64
}

func newQueueGauge(name, help string, value func(queueSample) float64) queueGauge {
	return queueGauge{prometheus.NewDesc(name, help, []string{"queue"}, nil), value}
}

var queueGauges = []queueGauge{
	newQueueGauge("later_pending_jobs", "Jobs that have not ended.",
		func(r queueSample) float64 { return float64(r.Pending) }),
	newQueueGauge("later_dead_jobs", "Dead, expired and skipped jobs that are kept.",
		func(r queueSample) float64 { return float64(r.Dead) }),
	newQueueGauge("later_stored_bytes", "What pending and dead jobs count for against the capacity.",
		func(r queueSample) float64 { return float64(r.Bytes) }),
	newQueueGauge("later_capacity_jobs", "How many jobs may be pending, by the latest handler's settings; 0 if unknown.",
		func(r queueSample) float64 { return float64(r.Settings.Capacity) }),
	newQueueGauge("later_capacity_bytes", "How many bytes may be stored, by the latest handler's settings; 0 if unknown.",
		func(r queueSample) float64 { return float64(r.Settings.CapacityBytes) }),
	newQueueGauge("later_oldest_job_age_seconds", "How long the oldest job that is due has waited; 0 if there is none.", computeOldestJobAge),
	newQueueGauge("later_targets_down", "Targets that are in an outage.",
		func(r queueSample) float64 { return float64(r.TargetsDown) }),
	newQueueGauge("later_targets_hanging", "Targets whose attempts run for much longer than usual, without a success; a lower bound.",
		func(r queueSample) float64 { return float64(r.TargetsHanging) }),
	newQueueGauge("later_failing_jobs", "Pending jobs that have failed, and whose target is not down; counted up to 500.",
		func(r queueSample) float64 { return float64(r.Failing) }),
	newQueueGauge("later_paused", "Whether an operator has paused the queue.",
		func(r queueSample) float64 { return boolToFloat(r.Paused) }),
	newQueueGauge("later_handled", "Whether every part of the queue has a running handler.",
		func(r queueSample) float64 { return boolToFloat(r.Handled) }),
}

func computeOldestJobAge(r queueSample) float64 {
	if r.Oldest.IsZero() {
		return 0
	}
	return max(r.sampledAt.Sub(r.Oldest), 0).Seconds()
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (backlogCollector) Describe(ch chan<- *prometheus.Desc) {
	ch <- storeUpDesc
	for _, g := range queueGauges {
		ch <- g.desc
	}
}

// Collect reports a store error as later_store_up 0 instead of failing the
// scrape, because the other collectors' metrics are most needed then.
func (b backlogCollector) Collect(ch chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	status, err := b.operator.Status(ctx)
	ch <- prometheus.MustNewConstMetric(storeUpDesc, prometheus.GaugeValue, boolToFloat(err == nil))
	for _, queue := range status.Queues {
		for _, g := range queueGauges {
			ch <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.value(queueSample{queue, status.At}), queue.Name)
		}
	}
}
