package later

import "context"

// A Tracer follows jobs from their push to their attempts, across processes and
// restarts. Package tracing has one for OpenTelemetry. Its methods are called
// as an observer is: see [Observe].
type Tracer interface {
	// Push is called before jobs are stored. The returned trace is stored with each
	// job as [Job.Trace], if it is valid text of at most 512 bytes. The returned
	// function is called with the IDs of the jobs, or the push's error.
	Push(ctx context.Context, queue string) (trace string, ended func([]ID, error))

	// Attempt is called before a handler, and returns the handler's context. The
	// returned function is called with the [AttemptEnded] event.
	Attempt(ctx context.Context, job Job) (_ context.Context, ended func(Event))
}

// Trace sets the [Tracer] of a box.
func Trace(tracer Tracer) BoxOption {
	return func(c *boxConfig) error {
		if c.tracer = tracer; tracer == nil {
			return invalidErrorf("the tracer of Trace is nil")
		}
		return nil
	}
}
