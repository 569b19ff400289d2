// Command collector is the OpenTelemetry collector's own OTLP receiver, for the tests of traces. It
// takes an address for gRPC and one for HTTP, and prints each span as a line of JSON. It is a
// module of its own, so that Heddle does not depend on the collector.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	nometrics "go.opentelemetry.io/otel/metric/noop"
	notraces "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: collector GRPC-ADDRESS HTTP-ADDRESS")
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(grpcAddress, httpAddress string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	err := confmap.NewFromStringMap(map[string]any{"protocols": map[string]any{
		"grpc": map[string]any{"endpoint": grpcAddress, "include_metadata": true},
		"http": map[string]any{"endpoint": httpAddress, "include_metadata": true},
	}}).Unmarshal(config)
	if err != nil {
		return err
	}
	next, err := consumer.NewTraces((&printer{out: json.NewEncoder(os.Stdout)}).print)
	if err != nil {
		return err
	}
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger:         zap.NewNop(),
		TracerProvider: notraces.NewTracerProvider(),
		MeterProvider:  nometrics.NewMeterProvider(),
		Resource:       pcommon.NewResource(),
	}}
	otlp, err := factory.CreateTraces(ctx, settings, config, next)
	if err != nil {
		return err
	}
	if err := otlp.Start(ctx, host{}); err != nil {
		return err
	}
	log.Print("receiving")
	<-ctx.Done()
	return otlp.Shutdown(context.Background())
}

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

type printer struct {
	mu  sync.Mutex
	out *json.Encoder
}

type line struct {
	Trace, ID, Parent, Name, Kind, Status string
	Start, End                            time.Time
	Attributes, Resource                  map[string]any
	Links, Authorization                  []string
}

func (p *printer) print(ctx context.Context, traces ptrace.Traces) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				l := lineOf(span)
				l.Resource = resource.Resource().Attributes().AsRaw()
				l.Authorization = client.FromContext(ctx).Metadata.Get("authorization")
				err = errors.Join(err, p.out.Encode(l))
			}
		}
	}
	return err
}

func lineOf(span ptrace.Span) line {
	l := line{
		Trace:      span.TraceID().String(),
		ID:         span.SpanID().String(),
		Parent:     span.ParentSpanID().String(),
		Name:       span.Name(),
		Kind:       span.Kind().String(),
		Status:     span.Status().Code().String() + span.Status().Message(),
		Start:      span.StartTimestamp().AsTime(),
		End:        span.EndTimestamp().AsTime(),
		Attributes: span.Attributes().AsRaw(),
	}
	for _, link := range span.Links().All() {
		l.Links = append(l.Links, link.SpanID().String())
	}
	return l
}
