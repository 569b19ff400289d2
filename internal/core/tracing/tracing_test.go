package tracing

import (
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhichVariablesAskForTraces(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 "
	for environment, want := range map[string]bool{
		"":                             false,
		"OTEL_SERVICE_NAME=ci":         false,
		"OTEL_EXPORTER_OTLP_ENDPOINT=": false,
		"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=http://collector":   false,
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://collector": true,
		"OTEL_TRACES_EXPORTER=console,otlp":                   true,
		endpoint:                                              true,
		endpoint + "OTEL_SDK_DISABLED=TRUE":                   false,
		endpoint + "OTEL_SDK_DISABLED=false":                  true,
		endpoint + "OTEL_TRACES_EXPORTER=none":                false,
	} {
		if got := VariablesOf(strings.Fields(environment)).Wanted(); got != want {
			t.Errorf("%q: got %v", environment, got)
		}
	}
}

func TestAnAttemptsContextIsOneThatOthersRead(t *testing.T) {
	run := &heddlev1.Run{Id: "run", TraceId: TraceID("run").String()}
	parent := Parent(OfAttempt(run, "a"))
	if parent.TraceID() != TraceID("run") || !parent.IsSampled() || parent.Equal(Parent(OfAttempt(run, "b"))) {
		t.Errorf("got %v", parent)
	}
	if Parent("00-zz-1-01").IsValid() || OfAttempt(&heddlev1.Run{Id: "run"}, "a") != "" {
		t.Error("there is a context where none should be")
	}
}
