package runner_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// sayStep is a shell function that prints one priced step of opencode's.
const sayStep = `say() { printf '{"type":"step_start"}\n{"type":"text","part":{"text":"%s"}}\n' "$1"
echo '{"type":"step_finish","part":{"reason":"stop","cost":0.5,"tokens":{"input":10}}}'; }
`

func TestABareNameIsLookedUpOnce(t *testing.T) {
	t.Parallel()
	c := newController(t)
	listings, sandbox := newMailbox(t)
	c.addTool("kilo", sayStep+`if [ "$1" = models ]; then echo >> `+listings+`; echo p/sonnet-4; echo p/sonnet-5; else say "$1 $HEDDLE_MODEL"; fi`)
	s := c.serve()
	run := func(model string) *heddlev1.AttemptResult {
		l := asAgent(command(""), "kilo")
		l.Task.Model, l.Task.LaunchCommand = model, []string{"kilo", "exec"}
		l.Task.Sandbox = sandbox
		return s.run(l)
	}
	result := run("sonnet")
	same(t, "answer", s.output(result, "answer"), "run p/sonnet-5")
	same(t, "ran", result.GetRouting().GetRan().GetModel(), "p/sonnet-5")
	same(t, "adjustment", result.GetRouting().GetAdjustments()[0].GetTo(), "kilo run")

	result = run("opus")
	expect(t, result, "NOT_STARTED MODEL: *opus")
	same(t, "requested", result.GetRouting().GetRequested().GetModel(), "opus")
	listed, err := os.ReadFile(listings)
	must(t, err)
	same(t, "listings", len(listed), 1)
}

func TestAToolsTroublesHaveTheirKind(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.addTool("opencode", `echo "message=\"stream error\" error.error=\"$SAY\"" >&2; exec sleep 600`)
	c.addTool("claude", `echo '{"type":"assistant","message":{"model":"other-2"}}'; echo '{"type":"result","result":"Done."}'`)
	c.addTool("gone", "")
	s := c.serve()
	agent := func(tool, say string) *heddlev1.Lease {
		l := asAgent(command(""), tool)
		l.Task.Env = map[string]string{"SAY": say}
		return l
	}
	result := s.run(agent("opencode", "Quota exceeded. Try again in 2h."))
	expect(t, result, "SIGNALED SIGTERM QUOTA: *Quota exceeded")
	same(t, "retry_after", result.GetRetryAfter().AsDuration(), 2*time.Hour)

	l := agent("opencode", "Cannot connect to API")
	l.Task.IdleTimeout = durationpb.New(2 * time.Second)
	expect(t, s.run(l), "TIMED_OUT PROCESS: timed out: no output*cannot reach the model's provider")

	l = agent("claude", "")
	l.Task.Model, l.FallbackModel = "first-1", "second-1"
	result = s.run(l)
	expect(t, result, "EXITED 0 MODEL: other-2 answered in place of the pinned model second-1*")
	same(t, "adjustment", result.GetRouting().GetAdjustments()[0].GetKind(), "fallback")

	l = agent("claude", "")
	l.Task.LaunchCommand, l.FallbackModel = []string{"claude", "--model", "first-1"}, "second-1"
	expect(t, s.run(l), "NOT_STARTED MODEL: launch_command names the model first-1*")

	l = agent("claude", "")
	l.Task.LaunchCommand = []string{"no-such-jail", "claude"}
	expect(t, s.run(l), `NOT_STARTED AGENT: claude does not start on this runner: exec: "no-such-jail"*`)

	l.Task.LaunchCommand, l.Attempt = []string{"env", "-u", "HEDDLE_MODEL", c.config.Tools["claude"]}, l.GetAttempt()+"-wrapped"
	l.Task.Model = "other-2"
	expect(t, s.run(l), "EXITED 0")

	must(t, os.Remove(c.config.Tools["gone"]))
	expect(t, s.run(agent("gone", "")), "NOT_STARTED TOOL: gone does not start on this runner*")
}

func TestAToolThatCannotStartLeavesTheProjectsPluginsInPlace(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.addTool("opencode", "")
	s := c.serve()
	plugin := c.put([]byte("export default {}\n"))
	files := manifest.Changeset{{
		Path:  ".opencode/plugin/a.js",
		After: manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: plugin.Digest, Size: plugin.Size},
	}}
	l := asAgent(c.inSnapshot(""), "opencode")
	l.Snapshot.TreeSha256 = manifest.Encode(files, c.put).String()
	l.Task.LaunchCommand = []string{"no-such-jail", "opencode"}
	expect(t, s.run(l), "NOT_STARTED AGENT: opencode does not start on this runner*")

	_, err := os.Stat(c.config.Laptop.Pool + "/checkouts/0/checkout/tree/" + files[0].Path)
	must(t, err)
}

func TestUsageIsStreamedAndSentAgainOnANewStream(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.addTool("opencode", sayStep+`say one; say two; exec sleep 600`)
	awaitUsage := func(s *stream) {
		for receive(t, s.messages).GetUsage().GetUsage().GetCostUsd() != 1 {
		}
	}
	s, l := c.serve(), asAgent(command(""), "opencode")
	s.lease(l)
	awaitUsage(s)
	s.end <- status.Error(codes.Unavailable, "cut")
	s = c.welcome()
	awaitUsage(s)
	s.stop(l)
	same(t, "tokens", s.result().GetUsage().GetInputTokens(), 20)
}

func TestAPanelIsTallied(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.addTool("opencode", sayStep+`[ "$HEDDLE_READ_ONLY" = 1 ] || exit 3
case $HEDDLE_MODEL in
p/yes*) say 'VERDICT: pass' ;;
p/no-*) say "REWORK: ${HEDDLE_MODEL#p/no-}\nVERDICT: fail" ;;
p/no) say 'VERDICT: fail' ;;
p/vague) say Hm. ;;
p/spent) echo '{"type":"error","error":{"data":{"statusCode":429}}}'; exit 1 ;;
esac`)
	s := c.serve()
	for _, tc := range []struct {
		panel, want, rework string
		reservations        int
	}{
		{"p/yes p/yes2", "EXITED 0 VERDICT_PASS", "[]", 0},
		{"p/yes twin", "EXITED 0 GATE: no verdict: the panel's quorum is 2 distinct models, and it had 1", "[]", 0},
		{"p/yes p/spent", "EXITED 0 QUOTA: no verdict*", "[]", 0},
		{"p/yes p/yes2 p/spent", "EXITED 0 VERDICT_PASS", "[]", 1},
		{"p/no p/spent", "EXITED 0 VERDICT_FAIL GATE: *", "[]", 1},
		{"p/no-b p/no-a p/yes", "EXITED 0 VERDICT_FAIL GATE: the verdict is fail, from p/no-b, p/no-a*", "[a b]", 0},
		{"p/no-b p/no", "EXITED 0 VERDICT_FAIL GATE: *", "[]", 0},
		{"p/spent p/vague", "EXITED 0 GATE: no verdict*", "[]", 0},
		{"p/spent", "EXITED 1 QUOTA: *", "[]", 0},
	} {
		l := asAgent(command(""), "opencode")
		l.Task.Gate, l.Task.Panel = true, strings.Fields(tc.panel)
		l.Profile = &heddlev1.Profile{MinModelsRequired: 2, Aliases: map[string]string{"twin": "p/yes"}}
		result := s.run(l)
		expect(t, result, tc.want)
		same(t, tc.panel+": rework", fmt.Sprint(result.GetRework()), tc.rework)
		same(t, tc.panel+": reservations", len(result.GetReservations()), tc.reservations)
		same(t, tc.panel+": votes", len(result.GetVotes()), len(l.Task.Panel))
		same(t, tc.panel+": headings", strings.Count(s.output(result, "answer"), "## "), len(l.Task.Panel))
		same(t, tc.panel+": cost", result.GetUsage().GetCostUsd(), 0.5*float64(len(l.Task.Panel)-strings.Count(tc.panel, "spent")))
	}
}
