// File is the minimal example: an action that reads a file is retried until
// the file exists.
//
//	go run ./examples/file greeting.txt
//
// Then, in another terminal:
//
//	echo hello > greeting.txt
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/later-queue/later"
)

func main() {
	path := "greeting.txt"
	if len(os.Args) > 1 {
		path = os.Args[1]
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := printFileWhenReadable(ctx, path, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func printFileWhenReadable(ctx context.Context, path string, out io.Writer) error {
	box := later.InMemory()
	actions := later.Actions(box, "files", later.RetryEvery(time.Second))

	log.Printf("waiting for someone to write %q", path)
	_, err := actions.Push(ctx, func(context.Context) error {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(out, "read %q\n", text)
		return err
	})

	// With no deadline, this waits for the action or for Ctrl-C.
	return errors.Join(err, box.Shutdown(ctx))
}
