package later

import (
	"context"
	"time"

	"github.com/later-queue/later/internal/engine"
	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// This file reports pushes and attempts to observers and tracers. In a box that
// has neither, each hook costs only a nil check.

// startTimer reads the clock only if there is an observer to report a duration to.
func (b *Box) startTimer() (started time.Time) {
	if b.observers != nil {
		started = time.Now()
	}
	return started
}

// emitPushEvents emits an event for each push that has an ID.
func (q *Queue[T]) emitPushEvents(pushes []store.Push, started time.Time) {
	if q.box.observers == nil {
		return
	}
	elapsed := time.Since(started)
	for i := range pushes {
		p, kind := &pushes[i], JobPushed
		if p.Result == store.Duplicate {
			kind = PushRepeated
		}
		if p.Result != store.OutsideRetention {
			q.box.emitEvent(Event{Kind: kind, Queue: q.name, ID: ID(p.ID.String()), Target: p.Target, Duration: elapsed})
		}
	}
}

// startPushTrace sets the Trace of each push, and returns the function that ends the span.
func (q *Queue[T]) startPushTrace(ctx context.Context, pushes []store.Push) (end func(error)) {
	if q.box.tracer == nil {
		return func(error) {}
	}
	trace, endSpan := q.box.tracer.Push(ctx, q.name)
	for i := range pushes {
		_ = setLabel(&pushes[i].Trace, "trace", trace) // an invalid trace must not fail the push
	}
	return func(err error) {
		var ids []ID
		for i := range pushes {
			if err == nil && pushes[i].Result != store.OutsideRetention {
				ids = append(ids, ID(pushes[i].ID.String()))
			}
		}
		endSpan(ids, err)
	}
}

// emitRefusal emits PushRefused if err is not nil, and returns err.
func (q *Queue[T]) emitRefusal(err error) error {
	if err != nil {
		q.box.emitEvent(Event{Kind: PushRefused, Queue: q.name, Err: err})
	}
	return err
}

// newQueueObserver returns the receiver of the engine's events for queue, or nil
// if the box has no observer or tracer.
func (b *Box) newQueueObserver(queue string) engine.Observer {
	if b.observers == nil && b.tracer == nil {
		return nil
	}
	return &queueObserver{box: b, queue: queue}
}

type queueObserver struct {
	box   *Box
	queue string
}

func (w *queueObserver) BeginAttempt(ctx context.Context, attempt engine.AttemptInfo) (context.Context, func(scheduler.Outcome)) {
	job, startTime := newJob(attempt), time.Now()
	endSpan := func(Event) {}
	if w.box.tracer != nil {
		ctx, endSpan = w.box.tracer.Attempt(ctx, job)
	}
	return ctx, func(o scheduler.Outcome) {
		e := Event{
			Kind: AttemptEnded, Queue: w.queue, ID: job.ID, Target: job.Target, Attempt: job.Attempt,
			Outcome: publicOutcomes[o.Kind], Duration: time.Since(startTime), Age: max(w.box.wallClock().Sub(job.Pushed), 0), Err: newMaskedError(o.Error),
		}
		endSpan(e)
		w.box.emitEvent(e)
	}
}

func (w *queueObserver) ObserveEvent(e scheduler.Event) {
	kind, ok := publicEventKinds[e.Kind]
	if !ok {
		return
	}
	event := Event{Kind: kind, Queue: w.queue, Target: e.Target, Attempt: e.Attempts, Duration: e.Duration, Err: newMaskedError(e.Error)}
	if e.Job != (store.ID{}) {
		event.ID = ID(e.Job.String())
	}
	w.box.emitEvent(event)
}
