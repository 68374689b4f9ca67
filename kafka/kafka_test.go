package kafka_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/kafka"
)

func TestOpenSharesJobsBetweenBoxes(t *testing.T) {
	storeURL := testserver.StartKafka(t).URL() + "?partitions=1&dir=" + url.QueryEscape(t.TempDir())
	openBox := func() *later.Box {
		box, err := kafka.Open(storeURL)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = box.Close() })
		return box
	}
	if _, err := later.Producer[string](openBox(), "welcome").Push(t.Context(), "Ada"); err != nil {
		t.Fatal(err)
	}
	handled := make(chan string, 1)
	later.Handle(openBox(), "welcome", func(_ context.Context, name string) error {
		handled <- name
		return nil
	})
	if actual := testutil.Receive(t, "the job", handled); actual != "Ada" {
		t.Errorf("the handler got %q, expected %q", actual, "Ada")
	}
}

func TestOpenRejectsInvalidURL(t *testing.T) {
	const expected = "cannot open the store in Kafka: the URL must be kafka://"
	if _, err := kafka.Open("kafka://"); err == nil || !strings.HasPrefix(err.Error(), expected) {
		t.Errorf("got %v, expected an error that starts with %q", err, expected)
	}
}

func TestConfigOpenWithExistingRejectsMissingStore(t *testing.T) {
	config := kafka.Config{URL: testserver.StartKafka(t).URL(), Dir: t.TempDir(), Existing: true}
	if _, err := config.Open(t.Context()); !errors.Is(err, store.ErrNoStore) {
		t.Errorf("got %v, expected ErrNoStore", err)
	}
}
