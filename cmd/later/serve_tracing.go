package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"golang.org/x/time/rate"
)

// flushTimeout bounds how long exporting the last spans can delay the exit.
const flushTimeout = 3 * time.Second

// getOTLPVariable returns OTEL_EXPORTER_OTLP_TRACES_<name>, or else OTEL_EXPORTER_OTLP_<name>.
func getOTLPVariable(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// newTracerProvider returns nil if no OTLP endpoint is set, or if an OTEL_ variable disables tracing.
func newTracerProvider(ctx context.Context, logger *slog.Logger) (*sdktrace.TracerProvider, error) {
	if getOTLPVariable("ENDPOINT") == "" || os.Getenv("OTEL_TRACES_EXPORTER") == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	// For an invalid endpoint or protocol, the exporter would silently use its default.
	collector, err := url.Parse(strings.TrimSpace(getOTLPVariable("ENDPOINT")))
	if err != nil || collector.Host == "" || collector.Scheme != "http" && collector.Scheme != "https" {
		return nil, errors.New("the OTLP endpoint must be a URL such as http://localhost:4318; OTEL_TRACES_EXPORTER=none turns tracing off")
	}
	if strings.EqualFold(getOTLPVariable("PROTOCOL"), "grpc") {
		return nil, errors.New("traces cannot be sent over gRPC: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, or OTEL_TRACES_EXPORTER=none")
	}

	// OpenTelemetry's own messages quote URLs and responses, which may contain secrets.
	logLimiter := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {
		logLimiter.Do(func() {
			logger.Warn("cannot export traces: check the collector and the OTEL_ variables", "collector", collector.Host)
		})
	}))
	otel.SetLogger(funcr.New(func(string, string) { logger.Warn("an OTEL_ variable is malformed, and is ignored") }, funcr.Options{}))

	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, errors.New("cannot set up the export of traces: check the OTEL_EXPORTER_OTLP_ variables")
	}
	// Merge the environment last: the provider would give this default precedence over OTEL_SERVICE_NAME.
	service, _ := resource.Merge(resource.NewSchemaless(semconv.ServiceName("later")), resource.Environment()) // fails only for two different schema URLs
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)), nil
}

func flushTraces(provider *sdktrace.TracerProvider) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
