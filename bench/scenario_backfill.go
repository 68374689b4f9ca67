package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/later-queue/later"
)

var backfillMeasure = measure{name: "backfill", isScenario: true, supports: matchOnly(laterSystem), run: measureBackfill}

// measureBackfill measures Backfill over rows whose jobs have all completed.
func measureBackfill(ctx context.Context, t trial) (result metricValues, err error) {
	rows := t.Load.Backlog
	token := func(row int) string { return "row-" + strconv.Itoa(row) }
	checker := newDeliveryChecker(t.Load.Payloads, rows, 0)
	err = t.withLargeQueue(func(q *laterQueue) error {
		if err := q.Start(ctx, checker.recordDelivery); err != nil {
			return err
		}
		created := time.Now()
		err := t.pushBacklog(ctx, q, func(row int) []later.PushOption {
			return []later.PushOption{later.Once(token(row))}
		})
		if err != nil {
			return err
		}
		if err := checker.waitForCompletion(ctx, q); err != nil {
			return err
		}
		source := func(yield func(later.Row[[]byte], error) bool) {
			for row := range rows {
				if !yield(later.Row[[]byte]{Token: token(row), Created: created, Value: t.Load.Payloads.buildPayload(row)}, nil) {
					return
				}
			}
		}
		result, err = t.measureTimeAndMemory(func() error {
			counts, err := q.ensureDeclared().Backfill(ctx, source)
			if err == nil && counts != (later.Backfilled{Checked: rows, Known: rows}) {
				return fmt.Errorf("all %d rows were done, but the backfill counted %+v", rows, counts)
			}
			return err
		})
		result[rate] = float64(rows) / result[elapsed]
		return err
	})
	return result, err
}
