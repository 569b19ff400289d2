//go:build cluster

package cluster

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestATraceOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	var spans sync.Map // by name
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collectorpb.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err != nil || proto.Unmarshal(body, &request) != nil {
			return // Its sender was killed.
		}
		for _, span := range request.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			spans.Store(span.GetName(), span)
		}
	}))
	defer collector.Close()
	f := newFleet(t, nil)
	await := func(name string) (span *tracepb.Span) {
		f.Await("the span "+name, func() bool {
			found, _ := spans.Load(name)
			span, _ = found.(*tracepb.Span)
			return span != nil
		})
		return span
	}
	f.keys = append(f.keys, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL)
	f.form(1)
	f.user.Write("heddle.yaml", `
name: ship
workspace: {mode: none}
tasks: [{id: build, run: 'true'}, {id: ask, needs: build, approval: 'Go?'}]`)
	run := strings.TrimSpace(f.user.Heddle("run", "--detach"))
	before := await("task build")

	f.leader().Signal(syscall.SIGKILL)
	f.leader()
	f.user.Heddle("approve", run, "ask")
	root, id := await("run ship"), f.user.Status(run).GetTraceId()
	for _, span := range []*tracepb.Span{before, await("task ask")} {
		if hex.EncodeToString(span.GetTraceId()) != id || string(span.GetParentSpanId()) != string(root.GetSpanId()) {
			t.Errorf("%v is not below %v in the trace %s", span, root, id)
		}
	}
	await("wait approval")
}
