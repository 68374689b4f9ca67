package admintest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

var (
	// LargeCapacity are queue limits that no test reaches.
	LargeCapacity = []later.QueueOption{later.Capacity(1 << 30), later.CapacityBytes(1 << 40)}

	// SmallPayload is the payload of the backlog's jobs.
	SmallPayload = make([]byte, 256)
)

// backlogQueues has one queue for each way in which jobs accumulate.
var backlogQueues = []struct {
	name       string
	handlerErr error
	keyCount   int
}{
	{"blocked", errors.New("422"), 8}, // few keys, so that each key queue exceeds the limit of admin.Job.Behind
	{"dead", later.Permanent(errors.New("410")), 1 << 30},
	{"done", nil, 1 << 30},
	{"down", later.RetryAfter(time.Hour, errors.New("503")), 1 << 30},
	{"failing", errors.New("shop.example answered 500 Internal Server Error"), 1 << 30},
}

// formatKey returns keys that sort in push order. Otherwise the key lookups of a fixed
// sample would touch more index pages as the backlog grows, up to one for each job.
func formatKey(number int) string { return fmt.Sprintf("k%07d", number) }

// FillBacklog registers handlers for the queues "blocked", "dead", "done", "down" and
// "failing", fills each up to jobCount jobs, and waits until their inboxes are empty.
func FillBacklog(tb testing.TB, box *later.Box, jobCount int) {
	const batchSize, inboxTimeout = 5000, 10 * time.Minute
	for _, spec := range backlogQueues {
		queue := later.Handle(box, spec.name, func(context.Context, []byte) error { return spec.handlerErr },
			append([]later.QueueOption{later.RetryEvery(time.Hour)}, LargeCapacity...)...)
		getStatus := func() admin.Queue {
			explanation, err := admin.New(box).Why(tb.Context(), spec.name, "")
			if err != nil && !errors.Is(err, admin.ErrNoQueue) { // the handler creates the queue asynchronously
				tb.Fatal(err)
			}
			return explanation.Queue
		}
		status := getStatus()
		for pushed := status.Pending + status.Dead + int(status.Done); pushed < jobCount; pushed += batchSize {
			items := make([]later.Item[[]byte], min(batchSize, jobCount-pushed))
			for i := range items {
				key := formatKey((pushed + i) % spec.keyCount)
				items[i] = later.Item[[]byte]{Value: SmallPayload, Options: []later.PushOption{later.Key(key)}}
			}
			Must(queue.PushEach(tb.Context(), items))
		}
		isInboxEmpty := func() bool {
			inbox := store.Query{Set: store.InboxJobs, Budget: store.Budget{Jobs: 1, Bytes: 1}}
			return getStatus().Handled && len(Must(bridge.GetStore(box).ListJobs(tb.Context(), spec.name, inbox))) == 0
		}
		if !testutil.PollUntil(inboxTimeout, isInboxEmpty) {
			tb.Fatalf("the inbox is not empty after %v: %+v", inboxTimeout, getStatus())
		}
	}
}
