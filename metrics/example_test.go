package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/metrics"
)

func Example() {
	events := metrics.NewEvents()
	box := later.InMemory(later.Observe(events.Observe))
	defer func() { _ = box.Close() }()
	registry := prometheus.NewRegistry() // to serve with promhttp.HandlerFor
	registry.MustRegister(events, metrics.Backlog(admin.New(box)))

	if _, err := later.Producer[string](box, "mail").Push(context.Background(), "hello, Ada"); err != nil {
		log.Print(err)
	}

	families, err := registry.Gather()
	if err != nil {
		log.Print(err)
	}
	for _, family := range families {
		if family.GetName() == "later_jobs_pushed_total" {
			fmt.Println(family.GetName(), family.Metric[0].Counter.GetValue())
		}
	}
	// Output: later_jobs_pushed_total 1
}
