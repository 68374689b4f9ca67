package admin_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/admintest"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func TestRetryEndsRetryAfterInEveryProcess(t *testing.T) {
	t.Parallel()
	open := newPostgresOpener(testserver.StartPostgres(t).URL)
	var (
		isUp      atomic.Bool
		hasFailed [2]atomic.Bool
		queue     *later.Queue[int]
		operator  admin.Operator
	)
	for i := range hasFailed {
		box := open("probes")
		defer func() { _ = box.Close() }()
		operator = admin.New(box)
		queue = later.Handle(box, "q", func(context.Context, int) error {
			if isUp.Load() {
				return nil
			}
			hasFailed[i].Store(true)
			return later.RetryAfter(time.Hour, errors.New("503"))
		})
	}
	pushedCount := 0
	testutil.WaitUntil(t, "both circuit breakers to open", func() bool {
		for range 8 {
			pushedCount++
			admintest.Must(queue.Push(t.Context(), pushedCount, later.Key(strconv.Itoa(pushedCount))))
		}
		return hasFailed[0].Load() && hasFailed[1].Load()
	})
	testutil.WaitUntil(t, "every job to be parked for its target", func() bool {
		page := admintest.Must(operator.Jobs(t.Context(), "q", admin.Filter{Limit: admin.MaxLimit}))
		for _, job := range page.Jobs {
			if job.Waits != admin.WaitTarget {
				return false
			}
		}
		return true
	})

	isUp.Store(true)
	first := admintest.Must(operator.Jobs(t.Context(), "q", admin.Filter{Limit: 1})).Jobs[0]
	admintest.Must(operator.Retry(t.Context(), first.ID))
	testutil.WaitUntil(t, "the backlog to be done", func() bool {
		return admintest.Must(operator.Status(t.Context())).Queues[0].Pending == 0
	})
}
