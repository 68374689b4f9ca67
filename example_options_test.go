package later_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/later-queue/later"
)

func ExampleKey() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	laps := later.Handle(box, "laps", func(ctx context.Context, lap int) error {
		if lap == 2 && later.JobFrom(ctx).Attempt == 1 {
			fmt.Println("lap 2 fails")
			return errors.New("no link")
		}
		fmt.Println("lap", lap)
		return nil
	})
	_, err := laps.PushMany(context.Background(), []int{1, 2, 3}, later.Key("team 7"))
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// lap 1
	// lap 2 fails
	// lap 2
	// lap 3
}

// One host's outage holds only that host's jobs.
func ExampleTarget() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	repaired := make(chan struct{})
	q := later.Handle(box, "hooks", func(ctx context.Context, event string) error {
		host := later.JobFrom(ctx).Target
		if host == "down.example" {
			select {
			case <-repaired:
			default:
				return later.Unavailable(errors.New("connection refused"))
			}
		} else {
			defer close(repaired)
		}
		fmt.Println(host, "gets", event)
		return nil
	})
	for _, host := range []string{"down.example", "up.example"} {
		_, err := q.Push(context.Background(), "order.paid", later.Target(host))
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// up.example gets order.paid
	// down.example gets order.paid
}

func ExampleOnce() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory()
	q := later.Handle(box, "welcome", printText)
	for range 3 {
		_, err := q.Push(context.Background(), "welcome, Ada", later.Once("welcome/42"))
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: welcome, Ada
}

func ExampleFingerprint() {
	box := later.InMemory()
	q := later.Handle(box, "refunds", func(context.Context, string) error { return nil })
	for _, amount := range []string{"10.00", "10.00", "99.00"} {
		_, err := q.Push(context.Background(), amount, later.Once("refund/7"), later.Fingerprint([]byte(amount)))
		fmt.Println(amount, "conflicts:", errors.Is(err, later.ErrConflict))
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 10.00 conflicts: false
	// 10.00 conflicts: false
	// 99.00 conflicts: true
}

func ExampleAfter() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory()
	q := later.Handle(box, "notes", printText, later.Ordered())
	_, err := q.Push(context.Background(), "a reminder", later.After(100*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: a reminder
}

func ExampleTTL() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	printDeadJob := func(e later.Event) {
		if e.Kind == later.JobDead || e.Kind == later.JobExpired {
			fmt.Println("the job is", e.Kind)
		}
	}
	ctx := context.Background()
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)), later.Observe(printDeadJob))
	_, err := later.Producer[string](box, "codes").Push(ctx, "your code is 123456", later.TTL(time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}

	time.Sleep(2 * time.Millisecond) // the handler starts after the TTL
	later.Handle(box, "codes", printText)
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: the job is expired
}

func ExampleOrdered() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory()
	q := later.Handle(box, "steps", printText, later.Ordered())
	_, err := q.PushMany(context.Background(), []string{"reserve", "charge", "ship"})
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// reserve
	// charge
	// ship
}

func ExampleCapacity() {
	box := later.InMemory()
	q := later.Producer[string](box, "mail", later.Capacity(1))
	_, err := q.Push(context.Background(), "first")
	if err != nil {
		log.Fatal(err)
	}
	_, err = q.Push(context.Background(), "second")
	fmt.Println(errors.Is(err, later.ErrFull))
	fmt.Println(box.Close())
	// Output:
	// true
	// 1 job in memory could not be finished, and is lost
}

func ExampleMaxAttempts() {
	printDeadJob := func(e later.Event) {
		if e.Kind == later.JobDead || e.Kind == later.JobExpired {
			fmt.Println("the job is", e.Kind)
		}
	}
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)), later.Observe(printDeadJob))
	q := later.Handle(box, "thumbnails", func(ctx context.Context, _ string) error {
		fmt.Println("attempt", later.JobFrom(ctx).Attempt)
		return errors.New("cannot decode the image")
	}, later.MaxAttempts(2), later.Backoff(time.Millisecond, time.Second))
	_, err := q.Push(context.Background(), "cat.jpg")
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// attempt 1
	// attempt 2
	// the job is dead
}

func ExampleRateLimit() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory()
	q := later.Handle(box, "texts", printText, later.RateLimit(20, time.Second), later.Ordered())
	_, err := q.PushMany(context.Background(), []string{"at once", "50 ms later"})
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// at once
	// 50 ms later
}

func ExampleTimeout() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	q := later.Handle(box, "reports", func(ctx context.Context, _ string) error {
		<-ctx.Done() // a call that never returns
		fmt.Println(ctx.Err())
		return ctx.Err()
	}, later.Timeout(10*time.Millisecond), later.MaxAttempts(1))
	_, err := q.Push(context.Background(), "March")
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: context deadline exceeded
}
