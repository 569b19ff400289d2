//go:build traces

package traces

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var program = flag.String("collector", "", "the program that internal/dev/toolchain/collector builds")

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const credential = "c0llect0r-t0ken-5f2a9d"

// collector is a receiver on loopback, which is away until it is started.
type collector struct {
	*rig.Process
	t          *testing.T
	site       *rig.Site
	host       *rig.Host
	grpc, http string
}

func newCollector(t *testing.T, site *rig.Site) *collector {
	c := &collector{t: t, site: site, host: site.Host("collector")}
	c.grpc, c.http = fmt.Sprint("127.0.0.1:", port.Reserve()), fmt.Sprint("127.0.0.1:", port.Reserve())
	c.host.Install(*program)
	return c
}

func (c *collector) start() *collector {
	c.Process = c.host.StartProgram(filepath.Base(*program), c.grpc, c.http)
	c.AwaitLog(regexp.MustCompile("receiving"))
	return c
}

// variables lead to it in a protocol, or in the default one.
func (c *collector) variables(protocol string) []string {
	address := c.http
	if protocol == "grpc" {
		address = c.grpc
	}
	return []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + address, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
		"OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20" + credential,
	}
}

type span struct {
	Trace, ID, Parent, Name, Kind, Status string
	Start, End                            time.Time
	Attributes, Resource                  map[string]any
	Links, Authorization                  []string
}

// trace is the spans of one run.
type trace struct {
	t     *testing.T
	spans []span
	byID  map[string]span
	// repeated counts those that came more than once.
	repeated int
}

// await returns a run's trace once its last span has come, and checks that it is one whole tree.
func (c *collector) await(run *heddlev1.Run) trace {
	c.t.Helper()
	mark := fmt.Sprintf(`"heddle.run.id":%q`, run.GetId())
	var output string
	c.site.Await("the run's span", func() bool {
		output = c.Output()
		return strings.Contains(output, mark+`,"heddle.run.name"`) && strings.HasSuffix(output, "\n")
	})
	tr := trace{t: c.t, byID: map[string]span{}}
	for line := range strings.Lines(output) {
		if !strings.Contains(line, mark) {
			continue
		}
		var s span
		rig.Check(c.t, json.Unmarshal([]byte(line), &s))
		if _, seen := tr.byID[s.ID]; seen {
			tr.repeated++
			continue
		}
		tr.byID[s.ID] = s
		tr.spans = append(tr.spans, s)
	}
	for _, s := range tr.spans {
		parent, found := tr.byID[s.Parent]
		isRoot := strings.HasPrefix(s.Name, "run ")
		if s.Trace != run.GetTraceId() || found == isRoot || isRoot && s.Parent != run.GetParentSpanId() ||
			found && (s.Start.Before(parent.Start) || s.End.After(parent.End)) {
			c.t.Fatalf("%+v has no place in the trace %s, below %+v", s, run.GetTraceId(), parent)
		}
	}
	return tr
}

// named returns the spans with a name, of a task or of all.
func (tr trace) named(name, task string) []span {
	return slices.DeleteFunc(slices.Clone(tr.spans), func(s span) bool {
		return !strings.HasPrefix(s.Name, name) || task != "" && s.Attributes["heddle.task.id"] != task
	})
}

func (tr trace) only(name, task string) span {
	tr.t.Helper()
	found := tr.named(name, task)
	if len(found) != 1 {
		tr.t.Fatalf("there are %d spans %q of %q in %+v", len(found), name, task, tr.spans)
	}
	return found[0]
}

func (s span) has(t *testing.T, attributes map[string]any) {
	t.Helper()
	for key, want := range attributes {
		if got := s.Attributes[key]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s of %q is %v, want %v", key, s.Name, got, want)
		}
	}
}
