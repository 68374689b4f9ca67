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

func ExampleQueue_PushEach() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory()
	ids, err := later.Handle(box, "greet", printText, later.Ordered()).PushEach(context.Background(), []later.Item[string]{
		{Value: "hello, Ada", Options: []later.PushOption{later.Once("ada")}},
		{Value: "hello, Bob", Options: []later.PushOption{later.Once("bob")}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(ids), "jobs")
	// Output:
	// hello, Ada
	// hello, Bob
	// 2 jobs
}

func ExampleQueue_Find() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	ctx := context.Background()
	box := later.InMemory()
	q := later.Producer[string](box, "greet")
	id, err := q.Push(ctx, "hello, Ada", later.Key("ada"))
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := q.Find(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(receipt.Key, "is", receipt.State)

	later.Handle(box, "greet", printText)
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// ada is pending
	// hello, Ada
}

func ExampleQueue_Dead() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	dir, err := os.MkdirTemp("", "later-data")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	box, err := later.Open(dir, later.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Panic(err)
	}
	_, err = later.Handle(box, "mail", func(context.Context, string) error {
		return later.Permanent(errors.New("no such template"))
	}).Push(context.Background(), "hello, Ada")
	if err != nil {
		log.Panic(err)
	}
	if err := box.Close(); err != nil {
		log.Panic(err)
	}

	// After the fix:
	box, err = later.Open(dir)
	if err != nil {
		log.Panic(err)
	}
	q := later.Handle(box, "mail", printText)
	for job, err := range q.Dead(context.Background()) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%q is %s: %s\n", job.Value, job.State, job.Failures[0].Error)
	}
	_, err = q.ReplayAll(context.Background())
	if err != nil {
		log.Panic(err)
	}
	if err := box.Close(); err != nil {
		log.Panic(err)
	}
	// Output:
	// "hello, Ada" is dead: no such template
	// hello, Ada
}

func ExampleQueue_Backfill() {
	printText := func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	}
	box := later.InMemory()
	welcome := later.Handle(box, "welcome", printText, later.Ordered())

	// Both users are saved, but only one push is made.
	users, signedUp := []string{"ada", "bob"}, time.Now()
	_, err := welcome.Push(context.Background(), "ada", later.Once("welcome/ada"))
	if err != nil {
		log.Fatal(err)
	}

	counts, err := welcome.Backfill(context.Background(), func(yield func(later.Row[string], error) bool) {
		for _, user := range users {
			if !yield(later.Row[string]{Token: "welcome/" + user, Created: signedUp, Value: user}, nil) {
				return
			}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(counts.Known, "known,", counts.Pushed, "pushed")
	// Output:
	// ada
	// bob
	// 1 known, 1 pushed
}

func ExampleQueue_Stop() {
	ctx := context.Background()
	box := later.InMemory()
	greet := func(word string) func(context.Context, string) error {
		return func(_ context.Context, name string) error {
			fmt.Println(word, name)
			return nil
		}
	}
	q := later.Handle(box, "greet", greet("Hello"))
	if err := q.Stop(ctx); err != nil {
		log.Fatal(err)
	}
	if _, err := q.Push(ctx, "Ada"); err != nil { // stored, and waits for a handler
		log.Fatal(err)
	}
	later.Handle(box, "greet", greet("Welcome"), later.Workers(4))
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: Welcome Ada
}
