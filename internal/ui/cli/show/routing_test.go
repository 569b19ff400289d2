package show

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestStatusKeepsRequestedResolvedAndRanApart(t *testing.T) {
	run := &heddlev1.Run{}
	err := prototext.Unmarshal([]byte(`
tasks {id: "a" role: "ops" kind: TASK_KIND_TOOL tool: "kilo" attempts {number: 1 routing {
  requested {tier: TIER_FAST} adjustments {kind: "floor" from: "fast" to: "deep"}
  resolved {model: "faigate/x" source: "faigate"} ran {model: "faigate/y" evidence: EVIDENCE_REPORTED}}}}
tasks {id: "b" kind: TASK_KIND_TOOL tool: "kilo" attempts {number: 1
  votes {verdict: VERDICT_PASS routing {requested {model: "p/1"} resolved {model: "p/1" source: "panel"}}}
  votes {failure {message: "bad key\nmore"} routing {requested {model: "p/2"}}}}}
tasks {id: "c" kind: TASK_KIND_TOOL tool: "kilo" routing {requested {tier: TIER_DEEP model: "opus"}}}
reservations {task: "a" concern: "y\x1b[2J answered" suggestion: "look"}
reservations {task: "b" concern: "y\x1b[2J answered" suggestion: "look"}`), run)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	Screen{Writer: &out}.Status(run, time.Time{})
	const want = `
AGENT  ROLE  TOOL  ATTEMPT  REQUESTED    RESOLVED             RAN                   NOTE
a      ops   kilo  1        tier fast    faigate/x (faigate)  faigate/y (reported)  floor: fast -> deep
b      -     kilo  1        p/1          p/1 (panel)          -                     voted pass
                   1        p/2          -                    -                     no vote: bad key
c      -     kilo  -        opus (deep)  -                    -

Reservation (a, b): y answered
  Suggestion: look
`
	if !strings.HasSuffix(out.String(), want) {
		t.Errorf("got\n%s", &out)
	}
}

func TestRouteOfATaskThatGetsAProducer(t *testing.T) {
	for spec, want := range map[string]string{
		``:                                 "the built-in producer; uses any model that `heddle producer list` shows",
		`tool: "kilo" strengths: "vision"`: "kilo; uses any model that `heddle producer list` shows, preferring one that is good at vision",
		`tool: "kilo"`:                     "kilo; uses the model that the tool is set up with",
	} {
		task := &heddlev1.TaskSpec{}
		err := prototext.Unmarshal([]byte(`prompt: "work" route {record {mode: ROUTING_MODE_PIN}} `+spec), task)
		if err != nil {
			t.Fatal(err)
		}
		if got := Route(task, nil); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}
