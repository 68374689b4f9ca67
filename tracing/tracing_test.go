package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/later-queue/later"
	"github.com/later-queue/later/tracing"
)

// A process simulates an OS process: it shares only the store's directory with
// others.
type process struct {
	box       *later.Box
	appTracer trace.Tracer
	spans     *tracetest.SpanRecorder
}

func startProcess(t *testing.T, dir string, opts ...sdktrace.TracerProviderOption) process {
	t.Helper()
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(append(opts, sdktrace.WithSpanProcessor(spans))...)
	box, err := later.Open(dir, later.Logger(slog.New(slog.DiscardHandler)), later.Trace(tracing.New(provider)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = box.Close() })
	return process{box, provider.Tracer("app"), spans}
}

// requireSpans advances the fake clock, and returns the ended spans called name,
// whose count must be expected.
func (p process) requireSpans(t *testing.T, name string, expected int) []sdktrace.ReadOnlySpan {
	t.Helper()
	time.Sleep(time.Minute)
	spans := slices.DeleteFunc(p.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
	if len(spans) != expected {
		t.Fatalf("%d spans are named %q, expected %d", len(spans), name, expected)
	}
	return spans
}

func getAttribute(span sdktrace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	found, _ := set.Value(key)
	return fmt.Sprint(found.AsInterface())
}

func noopHandler(context.Context, int) error { return nil }

func TestAttemptSpansJoinPushTraceAfterRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first := startProcess(t, dir)
		ctx, request := first.appTracer.Start(t.Context(), "signup")
		id, err := later.Producer[int](first.box, "q").Push(ctx, 1, later.After(time.Second))
		if err := errors.Join(err, first.box.Close()); err != nil {
			t.Fatal(err)
		}
		push := first.requireSpans(t, "push q", 1)[0]
		if !push.Parent().Equal(request.SpanContext()) || push.SpanKind() != trace.SpanKindProducer || getAttribute(push, "messaging.message.id") != string(id) {
			t.Errorf("the push is %+v", tracetest.SpanStubFromReadOnlySpan(push))
		}

		second := startProcess(t, dir)
		later.Handle(second.box, "q", func(ctx context.Context, _ int) error {
			if later.JobFrom(ctx).Attempt == 1 {
				panic("oops")
			}
			_, span := second.appTracer.Start(ctx, "send")
			span.End()
			return nil
		})
		attempts, stored := second.requireSpans(t, "attempt q", 2), push.SpanContext().WithRemote(true)
		for i, expected := range []string{"1 failed Error panic: oops", "2 succeeded Unset "} {
			span := attempts[i]
			got := fmt.Sprintf("%s %s %s %s", getAttribute(span, "later.attempt"), getAttribute(span, "later.outcome"), span.Status().Code, span.Status().Description)
			linked := len(span.Links()) == 1 && span.Links()[0].SpanContext.Equal(stored)
			if got != expected || !linked || !span.Parent().Equal(stored) || getAttribute(span, "messaging.message.id") != string(id) {
				t.Errorf("expected %s as a child of the push span, got %+v", expected, tracetest.SpanStubFromReadOnlySpan(span))
			}
		}
		if !second.requireSpans(t, "send", 1)[0].Parent().Equal(attempts[1].SpanContext()) {
			t.Error("the handler's span is not a child of its attempt")
		}
	})
}

func TestAttemptSpansInheritSamplingDecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		unsampled := startProcess(t, dir, sdktrace.WithSampler(sdktrace.NeverSample()))
		untraced, err := later.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		_, unsampledErr := later.Producer[int](unsampled.box, "q").Push(t.Context(), 1)
		id, untracedErr := later.Producer[int](untraced, "q").Push(t.Context(), 2)
		if err := errors.Join(unsampledErr, untracedErr, untraced.Close()); err != nil {
			t.Fatal(err)
		}

		worker := startProcess(t, dir)
		later.Handle(worker.box, "q", noopHandler)
		span := worker.requireSpans(t, "attempt q", 1)[0]
		if getAttribute(span, "messaging.message.id") != string(id) || span.Parent().IsValid() || len(span.Links()) > 0 {
			t.Errorf("expected a root span, got %+v", tracetest.SpanStubFromReadOnlySpan(span))
		}
	})
}

func TestPushSpanCoversBatchAndRecordsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProcess(t, t.TempDir())
		q := later.Handle(p.box, "q", noopHandler, later.Capacity(3))
		for range 2 {
			_, _ = q.PushMany(t.Context(), []int{1, 2, 3}, later.After(time.Second))
		}
		pushes := p.requireSpans(t, "push q", 2)
		if getAttribute(pushes[0], "messaging.batch.message_count") != "3" || !strings.Contains(pushes[1].Status().Description, "full") {
			t.Errorf("got %+v", tracetest.SpanStubsFromReadOnlySpans(pushes))
		}
		for _, attempt := range p.requireSpans(t, "attempt q", 3) {
			if attempt.Parent().SpanID() != pushes[0].SpanContext().SpanID() {
				t.Error("an attempt is not a child of the batch's push")
			}
		}
	})
}

func TestSpansContainNoSecrets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProcess(t, t.TempDir())
		q := later.Handle(p.box, "q", func(context.Context, string) error {
			return errors.New(`Post "https://u:hunter2@host/a?key=hunter2": EOF`)
		}, later.MaxAttempts(1))
		_, _ = q.Push(t.Context(), "hunter2", later.Key("hunter2"), later.Target("hunter2"), later.Once("hunter2"))

		status := p.requireSpans(t, "attempt q", 1)[0].Status()
		all := fmt.Sprintf("%+v", tracetest.SpanStubsFromReadOnlySpans(p.spans.Ended()))
		if status.Code != codes.Error || !strings.Contains(status.Description, "EOF") || strings.Contains(all, "hunter2") {
			t.Errorf("expected the failure and no secret in %s", all)
		}
	})
}
