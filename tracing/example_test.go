package tracing_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/later-queue/later"
	"github.com/later-queue/later/tracing"
)

// A job runs in the trace of the request that pushed it.
func Example() {
	provider := sdktrace.NewTracerProvider() // with the app's exporter
	request, span := provider.Tracer("shop").Start(context.Background(), "sign up")
	defer span.End()

	box := later.InMemory(later.Trace(tracing.New(provider)))
	defer func() { _ = box.Close() }()
	welcome := later.Handle(box, "welcome", func(ctx context.Context, _ string) error {
		fmt.Println("same trace:", trace.SpanContextFromContext(ctx).TraceID() == span.SpanContext().TraceID())
		return nil
	})
	if _, err := welcome.Push(request, "Ada"); err != nil {
		log.Print(err)
	}
	// Output: same trace: true
}
