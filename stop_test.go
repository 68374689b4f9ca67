package later_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func TestStopFinishesRunningJobsAndLeavesOthersPending(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		var before, after recorder[int]
		q := later.Handle(box, "q", func(ctx context.Context, n int) error {
			time.Sleep(time.Duration(n) * time.Second)
			before.add(n)
			return ctx.Err()
		})
		quick := mustPush(t, q, 1, later.Key("a"))
		mustPush(t, q, 2, later.Key("a"))
		mustPush(t, q, 30, later.Key("b"))
		advanceTime(0)

		stopped := make(chan error, 1)
		go func() { stopped <- q.Stop(t.Context()) }()
		advanceTime(5 * time.Second)
		assertEqual(t, "the quick job, while the slow one runs", mustFind(t, q, quick).State, later.Done)
		assertError(t, later.Handle(box, "q", after.handle).Err(), later.ErrInvalid, "already has a handler")
		mustPush(t, q, 3, later.Key("a"))
		assertEqual(t, "Stop", <-stopped, nil)
		mustPush(t, q, 4, later.Key("a"))
		advanceTime(time.Minute)
		assertSlice(t, before.snapshot(), 1, 30)

		later.Handle(box, "q", after.handle)
		advanceTime(0)
		assertSlice(t, after.snapshot(), 2, 3, 4)
		assertEqual(t, "a second Stop", q.Stop(t.Context()), nil)
		assertError(t, later.Handle(box, "q", after.handle).Err(), later.ErrInvalid, "already has a handler")
	})
}

func TestStopCancelsAtDeadlineWithoutCountingAttempt(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		q := later.Handle(box, "q", func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		}, later.MaxAttempts(1))
		id := mustPush(t, q, 1)
		advanceTime(0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assertEqual(t, "Stop", q.Stop(ctx), nil)

		later.Handle(box, "q", new(recorder[int]).handle)
		advanceTime(time.Second)
		if got := mustFind(t, q, id); got.State != later.Done || got.Attempts != 1 {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestStopPreventsConcurrentRunOfStuckJob(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		q := later.Handle(box, "q", func(context.Context, int) error {
			time.Sleep(30 * time.Second)
			return errFailed
		})
		mustPush(t, q, 1)
		advanceTime(0)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assertError(t, q.Stop(ctx), nil, "still running")

		var next recorder[int]
		later.Handle(box, "q", next.handle)
		advanceTime(20 * time.Second)
		assertSlice(t, next.snapshot())
		advanceTime(20 * time.Second)
		assertSlice(t, next.snapshot(), 1)
	})
}

func TestCloseDuringStopWaitsOnlyForRunningJobs(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		for _, handlerDuration := range []time.Duration{time.Second, time.Hour} {
			box := open(t)
			q := later.Handle(box, "q", func(ctx context.Context, _ int) error {
				select {
				case <-time.After(handlerDuration):
				case <-ctx.Done():
				}
				return ctx.Err()
			}, later.Ordered())
			mustPushMany(t, q, makeSequence(2))
			advanceTime(0)
			stopped := make(chan error, 1)
			go func() { stopped <- q.Stop(context.Background()) }()
			advanceTime(0)

			start := time.Now()
			if _, inMemory := errors.AsType[*later.UnfinishedError](box.Close()); !inMemory {
				assertEqual(t, "Close", box.Close(), nil)
			}
			assertEqual(t, "Stop", <-stopped, nil)
			assertEqual(t, "the time to close", time.Since(start), min(handlerDuration, 10*time.Second))
		}
	})
}

func TestStopAndHandleCyclesNeverRepeatOrReorderJobs(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		const keys = 5
		rounds := testutil.SelectByTier(12, 40)
		box := open(t)
		var seen [keys]recorder[int]
		handler := func(ctx context.Context, n int) error {
			key, _ := strconv.Atoi(later.JobFrom(ctx).Key)
			time.Sleep(time.Duration(1+key) * time.Millisecond)
			return seen[key].handle(ctx, n)
		}
		for round := range rounds {
			q := later.Handle(box, "q", handler, later.Workers(1+round%keys))
			for key := range keys {
				mustPush(t, q, round+1, later.Key(strconv.Itoa(key)))
			}
			time.Sleep(time.Duration(round%4) * time.Millisecond)
			assertEqual(t, "Stop", q.Stop(t.Context()), nil)
		}
		later.Handle(box, "q", handler)
		advanceTime(time.Second)
		for key := range keys {
			assertSlice(t, seen[key].snapshot(), makeSequence(rounds)...)
		}
	})
}
