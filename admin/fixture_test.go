package admin_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
)

// A fixture is an operator and a SQLite queue, in a synctest bubble. A job's
// payload selects its outcome: see handleJob.
type fixture struct {
	*testing.T
	directory string
	box       *later.Box
	queue     *later.Queue[string]
	operator  admin.Operator

	mu         sync.Mutex
	allSucceed bool
	sent       []string
	release    chan struct{}
}

func runWithFixture(t *testing.T, test func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, directory: t.TempDir(), release: make(chan struct{})}
		f.reopenBox(true)
		defer func() { _ = f.box.Close() }()
		test(f)
	})
}

func (f *fixture) reopenBox(withHandler bool) {
	if f.box != nil {
		_ = f.box.Close()
	}
	f.box = admintest.Must(later.Open(f.directory, admintest.DiscardLogs))
	if f.operator, f.queue = admin.New(f.box), later.Producer[string](f.box, "q"); withHandler {
		f.queue = later.Handle(f.box, "q", f.handleJob)
	}
	synctest.Wait()
}

func (f *fixture) handleJob(ctx context.Context, text string) error {
	switch text {
	case "hangs":
		<-f.release
	case "slow":
		<-ctx.Done()
		return ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.allSucceed:
	case text == "bad":
		return errors.New(`Post "https://ada:s3cret@host/?key=s3cret": no`)
	case text == "also bad":
		return errors.New("another error")
	case text == "down":
		return later.RetryAfter(time.Hour, errors.New("503"))
	case text == "fatal":
		return later.Permanent(errors.New("410"))
	}
	f.sent = append(f.sent, text)
	return nil
}

func (f *fixture) pushJob(text string, opts ...later.PushOption) string {
	defer synctest.Wait()
	return string(admintest.Must(f.queue.Push(f.Context(), text, opts...)))
}

func (f *fixture) makeJobsSucceed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.allSucceed = true
}

func (f *fixture) assertSent(expected ...string) {
	f.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.sent, expected) {
		f.Fatalf("sent %q, expected %q", f.sent, expected)
	}
}

func (f *fixture) assertCauses(key string, health admin.Health, kinds ...admin.CauseKind) []admin.Cause {
	f.Helper()
	e := admintest.Must(f.operator.Why(f.Context(), "q", key))
	if e.Queue.Health != health || !slices.EqualFunc(e.Causes, kinds, func(c admin.Cause, k admin.CauseKind) bool { return c.Kind == k }) {
		f.Fatalf("expected %s with causes %q, got %+v", health, kinds, e)
	}
	return e.Causes
}

func (f *fixture) assertSkip(id string, applied bool) {
	f.Helper()
	if r := admintest.Must(f.operator.Skip(f.Context(), id)); r.Applied != applied || (r.Job.State == admin.StateSkipped) != applied {
		f.Fatalf("skip: %+v", r)
	}
}
