package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

var txMeasure = measure{name: "tx", isScenario: true, supports: matchOnly(laterPostgresSystem, riverSystem), run: measureTxPush}

// A txPusher is a queue that can store a job in the app's transaction.
type txPusher interface {
	PushTx(ctx context.Context, tx pgx.Tx, payload []byte) error
}

// measureTxPush runs sequential transactions that insert a row and push a job. It measures the
// push call, the transaction, and the latency from the transaction's start to the handler.
func measureTxPush(ctx context.Context, t trial) (metricValues, error) {
	app, err := pgxpool.New(ctx, formatPostgresURL(t.Addr))
	if err != nil {
		return nil, err
	}
	defer app.Close()
	if _, err := app.Exec(ctx, `create table users (id int primary key)`); err != nil {
		return nil, err
	}

	var calls, transactions, arrivals []float64
	probe := newLatencyProbe(t.Load.Payloads)
	err = t.withQueue(ctx, queueConfig{}, func(q queue) error {
		if err := q.Start(ctx, probe.handleJob); err != nil {
			return err
		}
		signUp := func(job int, payload []byte) error {
			startTime := time.Now()
			err := pgx.BeginFunc(ctx, app, func(tx pgx.Tx) error {
				if _, err := tx.Exec(ctx, `insert into users values ($1)`, job); err != nil {
					return err
				}
				called := time.Now()
				err := q.(txPusher).PushTx(ctx, tx, payload)
				calls = append(calls, time.Since(called).Seconds())
				return err
			})
			transactions = append(transactions, time.Since(startTime).Seconds())
			return err
		}
		_, err := t.measureTime(func() (err error) {
			arrivals, err = probe.measureSeries(t.Load.Span, signUp)
			return err
		})
		if err != nil {
			return err
		}
		return waitUntilDrained(ctx, q)
	})
	if err != nil {
		return nil, err
	}
	return metricValues{callP50: computeQuantile(calls, 0.5), transactionP50: computeQuantile(transactions, 0.5), p50: computeQuantile(arrivals, 0.5)}, nil
}
