// Package tracing owns the ids of a run's trace, and the meaning of OpenTelemetry's variables.
// The ids derive from the run's, so every controller that takes the run over finds the same. It
// does no I/O.
package tracing

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ParentVariable holds a process's W3C trace context.
const ParentVariable = "TRACEPARENT"

// MaxModelCalls is how many of an attempt's calls get a span.
const MaxModelCalls = 2000

func derive(parts ...string) []byte {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return sum[:]
}

// TraceID is that of a run which is part of no other trace.
func TraceID(run string) trace.TraceID { return trace.TraceID(derive("heddle trace", run)) }

// SpanID is that of the span of a run which has this name within it. The run's own has none.
func SpanID(run string, name ...string) []byte {
	return derive(append([]string{"heddle span", run}, name...)...)[:len(trace.SpanID{})]
}

// AttemptSpanID is the SpanID of an attempt.
func AttemptSpanID(run, attempt string) []byte { return SpanID(run, "attempt", attempt) }

// OfAttempt returns the value of ParentVariable for an attempt, or "" if its run is not traced.
func OfAttempt(run *heddlev1.Run, attempt string) string {
	if run.GetTraceId() == "" {
		return ""
	}
	return "00-" + run.GetTraceId() + "-" + hex.EncodeToString(AttemptSpanID(run.GetId(), attempt)) + "-01"
}

// Parent reads a value of ParentVariable. For one that is malformed the result is not valid.
func Parent(traceparent string) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": strings.TrimSpace(traceparent)}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}
