package admintest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/later-queue/later"
)

// StartProblemQueues registers three queues, and pushes their jobs. No attempt is
// repeated or times out within an hour.
//
//   - "down": 5 jobs for the target "bank", which declares an outage.
//   - "failing": 30 jobs for three targets fail with status 500, and 10 with status 404.
//   - "hanging": 4 jobs for the target "crm", whose attempts never end.
func StartProblemQueues(tb testing.TB, box *later.Box) {
	startQueue := func(name string, jobCount int, getTarget func(int) string, handle func(context.Context, int) error) {
		queue := later.Handle(box, name, handle, later.RetryEvery(time.Hour), later.Timeout(time.Hour))
		for i := range jobCount {
			Must(queue.Push(tb.Context(), i, later.Target(getTarget(i))))
		}
	}
	startQueue("down", 5, func(int) string { return "bank" }, func(context.Context, int) error {
		return later.RetryAfter(time.Hour, errors.New("bank.example answered 503 Service Unavailable"))
	})
	startQueue("failing", 40, func(i int) string { return fmt.Sprint("shop-", i%3) }, func(_ context.Context, i int) error {
		if i%4 == 0 {
			return fmt.Errorf("order %d: Post \"https://shop.example/%[1]d?key=s3cret\": status 404", i)
		}
		return fmt.Errorf("order %d: Post \"https://shop.example/%[1]d?key=s3cret\": status 500", i)
	})
	startQueue("hanging", 4, func(int) string { return "crm" }, func(ctx context.Context, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	})
}
