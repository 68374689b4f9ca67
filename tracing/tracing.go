// Package tracing links a job's push to its attempts, with OpenTelemetry.
//
// A push is a producer span, whose W3C traceparent is stored with the job. Each
// attempt, in any process and at any later time, is a consumer span that has the
// push as its parent and as a link. A handler's spans are children of the attempt.
//
// Spans have the queue, the job's ID and the outcome, and never a payload, key,
// token or target. Secrets are masked in their errors as they are in logs.
package tracing

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/redact"
)

const (
	instrumentationScope = "github.com/later-queue/later/tracing"
	traceparentHeader    = "traceparent"

	attemptKey = attribute.Key("later.attempt")
	outcomeKey = attribute.Key("later.outcome")
)

// New returns a tracer for [later.Trace].
func New(provider trace.TracerProvider) later.Tracer {
	return tracer{provider.Tracer(instrumentationScope)}
}

type tracer struct{ otel trace.Tracer }

func (t tracer) Push(ctx context.Context, queue string) (string, func([]later.ID, error)) {
	ctx, span := t.otel.Start(ctx, "push "+queue, trace.WithSpanKind(trace.SpanKindProducer),
		withOperationAttributes("push", queue, semconv.MessagingOperationTypeSend))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)

	return carrier[traceparentHeader], func(ids []later.ID, err error) {
		switch {
		case err != nil:
			span.SetStatus(codes.Error, redact.MaskText(err.Error()))
		case len(ids) == 1:
			span.SetAttributes(semconv.MessagingMessageID(string(ids[0])))
		default:
			span.SetAttributes(semconv.MessagingBatchMessageCount(len(ids)))
		}
		span.End()
	}
}

func (t tracer) Attempt(ctx context.Context, job later.Job) (context.Context, func(later.Event)) {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparentHeader: job.Trace})
	ctx, span := t.otel.Start(ctx, "attempt "+job.Queue, trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithLinks(trace.LinkFromContext(ctx)), // dropped if the push was not traced
		withOperationAttributes("attempt", job.Queue, semconv.MessagingOperationTypeProcess),
		trace.WithAttributes(semconv.MessagingMessageID(string(job.ID)), attemptKey.Int(job.Attempt)))

	return ctx, func(e later.Event) {
		span.SetAttributes(outcomeKey.String(string(e.Outcome)))
		if e.Err != nil {
			span.SetStatus(codes.Error, e.Err.Error())
		}
		span.End()
	}
}

func withOperationAttributes(name, queue string, kind attribute.KeyValue) trace.SpanStartOption {
	return trace.WithAttributes(
		semconv.MessagingSystemNameKey.String("later"), semconv.MessagingDestinationName(queue), semconv.MessagingOperationName(name), kind)
}
