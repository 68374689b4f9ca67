package kafka_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/later-queue/later"
	"github.com/later-queue/later/kafka"
)

// Every process that runs this takes a share of the queue's partitions.
func ExampleOpen() {
	box, err := kafka.Open(os.Getenv("KAFKA_URL")) // kafka://broker-1:9092,broker-2:9092
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = box.Close() }()
	welcome := later.Handle(box, "welcome", func(_ context.Context, name string) error {
		fmt.Println("welcome,", name)
		return nil
	})
	if _, err := welcome.Push(context.Background(), "Ada", later.Key("user 42")); err != nil {
		log.Print(err)
	}
}
