package later_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/later-queue/later"
)

// A job that is still pending when one run ends is handled by the next.
func Example() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	dir, err := os.MkdirTemp("", "later-data")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	box, err := later.Open(dir)
	if err != nil {
		log.Panic(err)
	}
	_, err = later.Producer[string](box, "greet").Push(context.Background(), "hello, Ada")
	if err != nil {
		log.Panic(err)
	}
	if err := box.Close(); err != nil {
		log.Panic(err)
	}

	box, err = later.Open(dir)
	if err != nil {
		log.Panic(err)
	}
	later.Handle(box, "greet", printText)
	if err := box.Close(); err != nil {
		log.Panic(err)
	}
	// Output: hello, Ada
}

func ExampleActions() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	attempts := 0
	_, err := later.Actions(box, "cleanup", later.RetryEvery(time.Millisecond)).Push(context.Background(), func(context.Context) error {
		if attempts++; attempts < 3 {
			return errors.New("not yet")
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("done after", attempts, "attempts")
	// Output: done after 3 attempts
}

func ExampleObserve() {
	var tally later.Tally
	box := later.InMemory(later.Observe(tally.Add))
	q := later.Handle(box, "greet", func(context.Context, string) error { return nil })
	for range 2 {
		if _, err := q.Push(context.Background(), "Ada"); err != nil {
			log.Fatal(err)
		}
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tally.Counts()["greet"].Done, "done")
	// Output: 2 done
}

func ExampleAround() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory(later.Around(func(ctx context.Context, handler func(context.Context) error) error {
		fmt.Println("a job of", later.JobFrom(ctx).Queue, "starts")
		return handler(ctx)
	}))
	_, err := later.Handle(box, "greet", printText).Push(context.Background(), "hello, Ada")
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// a job of greet starts
	// hello, Ada
}

func ExampleBox_Shutdown() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	q := later.Handle(box, "uploads", func(ctx context.Context, _ string) error {
		<-ctx.Done() // too slow for the deadline below
		return ctx.Err()
	})
	_, err := q.Push(context.Background(), "film.mp4")
	if err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	if left, ok := errors.AsType[*later.UnfinishedError](box.Shutdown(ctx)); ok {
		fmt.Println(left.Jobs, "unfinished") // on disk it would stay for the next run
	}
	// Output: 1 unfinished
}

func ExamplePermanent() {
	printDeadJob := func(e later.Event) {
		if e.Kind == later.JobDead || e.Kind == later.JobExpired {
			fmt.Println("the job is", e.Kind)
		}
	}
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)), later.Observe(printDeadJob))
	q := later.Handle(box, "mail", func(context.Context, string) error {
		return later.Permanent(errors.New("no such mailbox"))
	})
	_, err := q.Push(context.Background(), "nobody@example.com")
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: the job is dead
}

func ExampleUnavailable() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	probes := 0
	q := later.Handle(box, "hooks", func(ctx context.Context, _ string) error {
		if probes++; probes < 5 {
			return later.Unavailable(errors.New("connection refused"))
		}
		fmt.Println("sent on attempt", later.JobFrom(ctx).Attempt)
		return nil
	}, later.MaxAttempts(1), later.RetryEvery(time.Millisecond))
	_, err := q.Push(context.Background(), "order 7 is paid", later.Target("shop.example"))
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: sent on attempt 1
}

func ExampleRetryAfter() {
	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	throttled := true
	q := later.Handle(box, "sync", func(ctx context.Context, _ string) error {
		if throttled {
			throttled = false
			return later.RetryAfter(50*time.Millisecond, errors.New("429 Too Many Requests"))
		}
		fmt.Println("sent on attempt", later.JobFrom(ctx).Attempt)
		return nil
	})
	_, err := q.Push(context.Background(), "contact 7")
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: sent on attempt 1
}
