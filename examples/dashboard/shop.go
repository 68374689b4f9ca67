package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"time"

	"github.com/later-queue/later"
)

type order struct {
	Number   int    `json:"number"`
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
	Currency string `json:"currency"`
}

var partners = []string{"hooks.carrier.example", "erp.warehouse.example", "api.loyalty.example"}

// startShop generates orders until ctx is done. One partner is down for two
// minutes in every three, some orders block their customer's ledger, and some
// mail bounces.
func startShop(ctx context.Context, box *later.Box) {
	startTime := time.Now()
	webhooks := later.Handle(box, "webhooks", func(ctx context.Context, _ order) error {
		if later.JobFrom(ctx).Target == partners[1] && time.Since(startTime)%(3*time.Minute) > time.Minute {
			return later.Unavailable(errors.New("POST /v2/orders: 503 Service Unavailable"))
		}
		return simulateWork(80 * time.Millisecond)
	})
	ledger := later.Handle(box, "ledger", func(_ context.Context, o order) error {
		if o.Currency != "EUR" {
			return fmt.Errorf("422 Unprocessable Entity: unknown currency %q", o.Currency)
		}
		return simulateWork(30 * time.Millisecond)
	})
	mail := later.Handle(box, "order-mail", func(_ context.Context, o order) error {
		if o.Number%900 == 7 {
			return later.Permanent(errors.New("550 5.1.1 no such mailbox"))
		}
		return simulateWork(200 * time.Millisecond)
	})
	index := later.Handle(box, "search-index", func(context.Context, order) error { return nil }, later.RateLimit(27, time.Second))

	go func() {
		for n := 1; ctx.Err() == nil; n++ {
			o := order{Number: n, Customer: fmt.Sprint("customer-", 1040+n%40), Cents: 500 + rand.N(20_000), Currency: "EUR"}
			if n%20_000 == 242 {
				o.Currency = "EURO"
			}
			_, err1 := webhooks.Push(ctx, o, later.Target(partners[n%len(partners)]))
			_, err2 := ledger.Push(ctx, o, later.Key(o.Customer))
			_, err3 := mail.Push(ctx, o, later.Once(fmt.Sprint("order/", n)))
			_, err4 := index.Push(ctx, o)
			if err := errors.Join(err1, err2, err3, err4); err != nil {
				log.Print("cannot push the order's jobs: ", err)
				return
			}
			perSecond := 25 + 9*math.Sin(time.Since(startTime).Seconds()/20)
			time.Sleep(time.Duration(rand.ExpFloat64() / perSecond * float64(time.Second)))
		}
	}()
}

func simulateWork(meanDuration time.Duration) error {
	time.Sleep(meanDuration/2 + rand.N(meanDuration))
	return nil
}
