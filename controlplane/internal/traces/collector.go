package traces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/tracing"
)

const (
	defaultTimeout = 10 * time.Second
	// The client repeats a request that may yet pass, with pauses between these, until its timeout.
	firstRetry, lastRetry = 200 * time.Millisecond, 2 * time.Second
)

// errRefused marks an answer after which OTLP forbids sending the same again.
var errRefused = errors.New("refused")

// collector is where one set of variables leads.
type collector struct {
	variables tracing.Variables
	client    otlptrace.Client
	timeout   time.Duration
	resource  *resourcepb.Resource
	sampler   sdktrace.Sampler
}

// openCollector takes this process's own variables. It does not wait for a connection.
func openCollector(ctx context.Context, variables tracing.Variables) (_ *collector, err error) {
	c := &collector{variables: variables, timeout: defaultTimeout, resource: ownResource()}
	if ms, err := strconv.Atoi(variables.Exporter("TIMEOUT")); err == nil && ms > 0 {
		c.timeout = time.Duration(ms) * time.Millisecond
	}
	if c.sampler, err = samplerOf(variables); err != nil {
		return nil, err
	}
	if c.client, err = c.newClient(); err != nil {
		return nil, err
	}
	if err := c.client.Start(ctx); err != nil {
		return nil, fmt.Errorf("the OTEL_EXPORTER_OTLP_* variables do not work: %s", c.describe(err))
	}
	return c, nil
}

func (c *collector) newClient() (otlptrace.Client, error) {
	protocol, endpoint := cmp.Or(c.variables.Exporter("PROTOCOL"), "http/protobuf"), c.variables.Exporter("ENDPOINT")
	// The client would fall back on localhost, and might log the value, which can hold a password.
	address, err := url.Parse(endpoint)
	isWeb := err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
	if endpoint != "" && !isWeb && (err != nil || protocol != "grpc") {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be an address such as http://localhost:4318")
	}
	// Only our own deadline may end a request, since that tells a collector that is away from one that refuses.
	beyond := c.timeout + time.Minute
	switch protocol {
	case "grpc":
		retry := otlptracegrpc.RetryConfig{Enabled: true, InitialInterval: firstRetry, MaxInterval: lastRetry}
		return otlptracegrpc.NewClient(otlptracegrpc.WithRetry(retry), otlptracegrpc.WithTimeout(beyond)), nil
	case "http/protobuf", "http/json":
		retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: firstRetry, MaxInterval: lastRetry}
		return otlptracehttp.NewClient(otlptracehttp.WithRetry(retry), otlptracehttp.WithTimeout(beyond)), nil
	}
	return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %.40q, and must be grpc, http/protobuf or http/json", protocol)
}

func ownResource() *resourcepb.Resource {
	values := map[string]string{"service.name": "heddle", "service.version": version.String()}
	for _, given := range resource.Environment().Attributes() {
		values[string(given.Key)] = given.Value.AsString()
	}
	var own attributes
	for _, key := range slices.Sorted(maps.Keys(values)) {
		own.text(strings.ToValidUTF8(key, "\uFFFD"), strings.ToValidUTF8(values[key], "\uFFFD"))
	}
	return &resourcepb.Resource{Attributes: own}
}

// samplerOf is here because the SDK reads these two variables only for a provider of its own.
func samplerOf(variables tracing.Variables) (sdktrace.Sampler, error) {
	given := strings.ToLower(strings.TrimSpace(cmp.Or(variables["OTEL_TRACES_SAMPLER"], "parentbased_always_on")))
	name, followsParent := strings.CutPrefix(given, "parentbased_")
	var sampler sdktrace.Sampler
	switch name {
	case "always_on":
		sampler = sdktrace.AlwaysSample()
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		ratio, err := strconv.ParseFloat(strings.TrimSpace(cmp.Or(variables["OTEL_TRACES_SAMPLER_ARG"], "1")), 64)
		if err != nil || !(ratio >= 0 && ratio <= 1) {
			return nil, errors.New("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1")
		}
		sampler = sdktrace.TraceIDRatioBased(ratio)
	default:
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %.40q, and must be always_on, always_off or traceidratio, "+
			"with or without parentbased_ before it", given)
	}
	if followsParent {
		sampler = sdktrace.ParentBased(sampler)
	}
	return sampler, nil
}

func (c *collector) hasVariables(variables tracing.Variables) bool {
	return maps.Equal(c.variables, variables)
}

// samples reports whether a run with this trace is to be traced. parent need not be valid.
func (c *collector) samples(id trace.TraceID, parent trace.SpanContext) bool {
	return c.sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: trace.ContextWithRemoteSpanContext(context.Background(), parent),
		TraceID:       id,
	}).Decision == sdktrace.RecordAndSample
}

// send makes one request. After any error but errRefused it is worth another.
func (c *collector) send(ctx context.Context, spans []*tracepb.Span) error {
	if len(spans) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	scope := &commonpb.InstrumentationScope{Name: "github.com/heddle-run/heddle", Version: version.String()}
	err := c.client.UploadTraces(ctx, []*tracepb.ResourceSpans{{
		Resource:   c.resource,
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: scope, Spans: spans}},
	}})
	if _, unreached := errors.AsType[net.Error](err); err == nil || unreached || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w: %w", errRefused, err)
}

// describe words an error without the credentials, which a collector may repeat in its answer.
func (c *collector) describe(err error) string {
	var secrets []string
	for header := range strings.SplitSeq(c.variables.Exporter("HEADERS"), ",") {
		_, value, _ := strings.Cut(header, "=")
		decoded, _ := url.PathUnescape(value) // The client leaves out one that cannot be.
		secrets = append(append(secrets, strings.TrimSpace(value)), strings.Fields(decoded)...)
	}
	return fmt.Sprintf("%.500s", mask.New(secrets...).Hide(mask.WithoutPasswords(err.Error())))
}

// close does not wait, since ctx has ended.
func (c *collector) close(ctx context.Context) { _ = c.client.Stop(ctx) }
