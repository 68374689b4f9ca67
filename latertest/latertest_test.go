package latertest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/latertest"
)

func mustPush(t *testing.T, q *later.Queue[string], value string, opts ...later.PushOption) later.ID {
	t.Helper()
	id, err := q.Push(t.Context(), value, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestPushedReturnsEachStoredJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := latertest.New(t)
		q := later.Producer[string](box.Box, "mail")
		id := mustPush(t, q, "ada", later.Key("k"), later.Target("smtp"), later.Once("t"), later.After(time.Minute), later.TTL(time.Hour))
		mustPush(t, q, "a repeat", later.Once("t"))
		box.RunUntilIdle() // there is no handler to wait for

		expected := latertest.Job[string]{ID: id, Value: "ada", Key: "k", Target: "smtp", Token: "t", After: time.Minute, TTL: time.Hour, State: later.Pending}
		if got := latertest.Pushed[string](box, "mail"); len(got) != 1 || got[0] != expected {
			t.Fatalf("got %+v, expected only %+v", got, expected)
		}
	})
}

func TestRunUntilIdleWaitsForDelaysRetriesAndChainedJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := latertest.New(t)
		var sent []string
		second := later.Handle(box.Box, "second", func(_ context.Context, s string) error {
			sent = append(sent, s)
			return nil
		})
		first := later.Handle(box.Box, "first", func(ctx context.Context, s string) error {
			if later.JobFrom(ctx).Attempt == 1 {
				return errors.New("not yet")
			}
			_, err := second.Push(ctx, s, later.After(time.Hour))
			return err
		}, later.RetryEvery(time.Minute))

		start := time.Now()
		mustPush(t, first, "ada", later.After(72*time.Hour))
		box.RunUntilIdle()
		if took := time.Since(start); took != 73*time.Hour+time.Minute || !slices.Equal(sent, []string{"ada"}) {
			t.Fatalf("sent %q after %v", sent, took)
		}
	})
}

func TestOutageHoldsJobsUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wrapped []string
		wrapper := func(name string) later.BoxOption {
			return later.Around(func(ctx context.Context, handler func(context.Context) error) error {
				if later.JobFrom(ctx).Target == "up" {
					wrapped = append(wrapped, name)
				}
				return handler(ctx)
			})
		}
		box := latertest.New(t, wrapper("outer"), wrapper("inner"))
		q := later.Handle(box.Box, "hooks", func(context.Context, string) error { return nil }, later.MaxAttempts(1))
		assertStates := func(expected ...later.State) {
			t.Helper()
			var got []later.State
			for _, job := range latertest.Pushed[string](box, "hooks") {
				got = append(got, job.State)
			}
			if !slices.Equal(got, expected) {
				t.Fatalf("states are %v, expected %v", got, expected)
			}
		}

		box.TargetOutage("hooks", "down", time.Hour)
		mustPush(t, q, "a", later.Target("down"))
		mustPush(t, q, "b", later.Target("up"))
		box.Run(0)
		assertStates(later.Pending, later.Done)

		box.Outage("hooks", 3*time.Hour)
		mustPush(t, q, "c")
		box.Run(2 * time.Hour)
		assertStates(later.Pending, later.Done, later.Pending)
		box.RunUntilIdle()
		assertStates(later.Done, later.Done, later.Done)
		if !slices.Equal(wrapped, []string{"outer", "inner"}) {
			t.Fatalf("the box's own wrappers ran as %q", wrapped)
		}
	})
}

// A fatalRecorder sends the message of Fatalf to a channel instead of failing
// the test.
type fatalRecorder struct {
	testing.TB
	message chan string
}

func (f fatalRecorder) Output() io.Writer { return io.Discard }

func (f fatalRecorder) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestBoxFailsTestOnIdleTimeoutAndDecodeError(t *testing.T) {
	for cause, operation := range map[string]func(*latertest.Box){
		`"mail" has 1 pending, and the first fails with: bad template`: (*latertest.Box).RunUntilIdle,
		"does not decode as int": func(box *latertest.Box) { latertest.Pushed[int](box, "mail") },
	} {
		synctest.Test(t, func(t *testing.T) {
			recorder := fatalRecorder{t, make(chan string)}
			box := latertest.New(recorder)
			mustPush(t, later.Handle(box.Box, "mail", func(context.Context, string) error { return errors.New("bad template") }), "ada")
			go operation(box)
			if got := <-recorder.message; !strings.Contains(got, cause) {
				t.Fatalf("failed with %q, expected it to contain %q", got, cause)
			}
		})
	}
}

func TestExamplePasses(t *testing.T) {
	testWelcomeMailDuringOutage(t)
}
