package plan

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func links(path string) (string, bool) {
	target, ok := map[string]string{"lib": "src/lib", "out": "../elsewhere"}[path]
	return target, ok
}

func workspace(declared string, _ heddlev1.WorkspaceMode) (string, scope.Readlink, error) {
	if declared == "missing" {
		return "", nil, errors.New("no such folder")
	}
	return "/repo/" + declared, links, nil
}

func mustParse(t testing.TB, text string, vars map[string]string) *heddlev1.Plan {
	t.Helper()
	p, err := Parse("plans/nightly.yaml", []byte(text), Options{Workspace: workspace, Vars: vars})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEveryKeyCompiles(t *testing.T) {
	got := mustParse(t, `
objective: Ship {{vars.version}} of {{name}}.
max_parallel: "4"
vars: {version: 1.0, limit: 90}
defaults:
  tool: kilo
  model: a/b
  allow_failure: yes
  env: {A: 1, B: 2}
  needs: 1.10
workspace: {path: app, mode: Direct, setup: "get {{vars.version}}", cache: ./deps/, setup_inputs: [lock]}
tasks:
  - {id: 1.10, run: true, timeout: "{{vars.limit}}", env: {B: 3}, max_retries: 0, writes: [lib, /srv/www], scratch: a/../go.sum}
  - {id: docs, for_each: [api, ./cmd/my tool], prompt: "Do {{item}}", writes: "docs/{{item}}.md", idle_timeout: 0}
  - {id: lint, for_each: [./cmd/my tool], needs: "docs.{{item}}", run: "lint {{item}}", artifacts: out.txt, runs_on: {os: linux}}
  - {id: all, prompt: Tidy., tool: opencode, verify: make, needs: [], after: lint, queue_timeout: 2h}
  - {id: review, gate: true, prompt: Judge., needs: [docs, docs.api]}
`, map[string]string{"version": "2 {{item}}"})
	const (
		env   = ` env {key: "A" value: "1"} env {key: "B" value: "2"} `
		times = ` timeout {seconds: 1800} queue_timeout {seconds: 3600} `
		route = ` route {record {mode: ROUTING_MODE_PIN requested {model: "a/b"}} choice {model: "a/b"} source: "task" pinned: true} `
		agent = ` tool: "kilo" model: "a/b" ` + route + env + times
	)
	want := &heddlev1.Plan{}
	if err := prototext.Unmarshal([]byte(`name: "nightly" objective: "Ship 2 {{item}} of {{name}}." max_parallel: 4
workspace {mode: WORKSPACE_MODE_DIRECT path: "/repo/app" setup: "get '2 {{item}}'" cache: "deps" setup_inputs: "lock"}
tasks {id: "1.10" run: "true" timeout {seconds: 90} queue_timeout {seconds: 3600} max_retries: 0 allow_failure: true
  env {key: "A" value: "1"} env {key: "B" value: "3"} writes: ["lib", "src/lib", "/srv/www"] scratch: "go.sum"}
tasks {id: "docs.api" prompt: "Do api" writes: "docs/api.md" needs: "1.10" allow_failure: true`+agent+`}
tasks {id: "docs.cmd-my-tool" prompt: "Do ./cmd/my tool" writes: "docs/cmd/my tool.md" needs: "1.10" allow_failure: true`+agent+`}
tasks {id: "lint.cmd-my-tool" run: "lint './cmd/my tool'" needs: "docs.cmd-my-tool" artifacts: "out.txt"
  runs_on {key: "os" value: "linux"} allow_failure: true`+env+times+`}
tasks {id: "all" prompt: "Tidy." tool: "opencode" model: "a/b" verify: "make" after: "lint.cmd-my-tool" writes: "." implied_writes: true allow_failure: true
  timeout {seconds: 1800} queue_timeout {seconds: 7200} idle_timeout {seconds: 900}`+route+env+`}
tasks {id: "review" gate: true prompt: "Judge." needs: ["docs.api", "docs.cmd-my-tool"] idle_timeout {seconds: 900}`+agent+`}`), want); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", prototext.Format(got), prototext.Format(want))
	}
	if err := Validate(got, links); err != nil {
		t.Errorf("a parsed plan is not valid: %v", err)
	}
	g, err := Graph(got, func(task int) int { return task % 2 })
	if err != nil {
		t.Fatal(err)
	}
	if node := fmt.Sprint(g.Node(5)); node != "{review [1 2] [] [] false [] true false false false 1}" {
		t.Errorf("the gate's node is %s", node)
	}
}

func TestAnAgentClaimsTheWorkspaceOnlyIfItMayWrite(t *testing.T) {
	for text, want := range map[string]string{
		"tasks: [{id: a, tool: t, prompt: p}]":                          "[.]",
		"tasks: [{id: a, tool: t, prompt: p, writes: []}]":              "[]",
		"tasks: [{id: a, run: p}]":                                      "[]",
		"tasks: [{id: a, tool: t, prompt: p}]\nworkspace: {mode: none}": "[]",
		"tasks: [{id: a, run: p, gate: true}]\ndefaults: {writes: src}": "[]",
	} {
		if got := fmt.Sprint(mustParse(t, text, nil).Tasks[0].Writes); got != want {
			t.Errorf("%s: writes %s, want %s", text, got, want)
		}
	}
}

func TestADefaultNeverWidensAnAgentsGate(t *testing.T) {
	for task, want := range map[string]string{
		"prompt: p, gate: true":               "[] []",
		"prompt: p, gate: true, scratch: own": "[own] []",
		"prompt: p":                           "[NOTES.md] [out]",
		"run: p, gate: true":                  "[NOTES.md] [out]",
	} {
		text := "defaults: {tool: t, scratch: NOTES.md, artifacts: out}\ntasks: [{id: a, " + task + "}]"
		spec := mustParse(t, text, nil).Tasks[0]
		if got := fmt.Sprint(spec.Scratch, spec.Artifacts); got != want {
			t.Errorf("%s: scratch and artifacts are %s, want %s", task, got, want)
		}
	}
}

func TestATasksProtectAddsToTheDefault(t *testing.T) {
	for task, want := range map[string]string{
		"":                            "[.npmrc]",
		", protect: t.js":             "[.npmrc t.js]",
		", protect: [t.js, .npmrc]":   "[.npmrc t.js]",
		", protect: []":               "[]",
		", protect: t.js, gate: true": "[t.js]",
	} {
		text := "defaults: {protect: .npmrc}\ntasks: [{id: a, run: x" + task + "}]"
		if got := fmt.Sprint(mustParse(t, text, nil).Tasks[0].Protect); got != want {
			t.Errorf("%s: it protects %s, want %s", task, got, want)
		}
	}
}

func expectFaults(t *testing.T, text string, opts Options, want ...string) {
	t.Helper()
	opts.Workspace = workspace
	_, err := Parse("p.yaml", []byte(text), opts)
	var faults Faults
	if !errors.As(err, &faults) || len(faults) != len(want) {
		t.Errorf("%.200s\ngot\n%.2000v\nwant %q", text, err, want)
		return
	}
	for i, f := range faults {
		line, cause, _ := strings.Cut(want[i], " ")
		if !strings.HasPrefix(f.Error(), "p.yaml:"+line+": ") || !strings.Contains(f.Message, cause) {
			t.Errorf("got %q, want line %s and %q", f, line, cause)
		}
	}
}

func TestEveryFaultIsReportedOnceAtItsLine(t *testing.T) {
	expectFaults(t, `budget: {usd: lots}
vars: {version: 1}
defaults: {timeout: soon, max_retries: 101}
tasks:
  - id: a
    run: x
    neds: b
    after: c
  - id: b
    for_each: [x, y, z]
    run: "echo {{vars.verison}}"
    needs:
      - a
      - revew
    writes:
      - src
      - "out/{{item}}"
  - {id: c, run: x, needs: b}
  - {id: review, gate: true, run: x, writes: src, allow_failure: true}
  - {id: A, prompt: p}
  - {id: r, prompt: p, role: ops}
  - {id: s, approval: "go?", writes: src}
`, Options{Vars: map[string]string{"vrsn": "2"}},
		"1 budget: usd must be a plain number",
		`2 --var "vrsn" is not declared under vars; did you mean "version"?`,
		"3 defaults: timeout must be a duration",
		"3 defaults: max_retries is above the limit of 100",
		`7 unknown key "neds" in a task; did you mean "needs"?`,
		"8 a -> c -> b.x -> a",
		`11 did you mean "version"?`,
		`14 unknown task "revew"; did you mean "review"?`,
		"17 leaves the workspace through the symlink",
		"19 writes is refused on a gate",
		"19 allow_failure is refused on a gate",

		"20 only by letter case",
		"22 writes is refused on an approval",
	)
}

func TestSingleFaults(t *testing.T) {
	for task, cause := range map[string]string{
		"run: x":                    "id is missing",
		"id: ../a, run: x":          "must start with",
		`id: "a\e[2J", run: x`:      `"a\x1b[2J"`,
		"id: a":                     "add run, prompt or approval",
		"id: a, run: ' '":           "run is empty",
		"id: a, run: [x]":           "must be text",
		`id: a, run: "a\0"`:         "NUL",
		"id: a, run: x, prompt: y":  "both run and prompt",
		"id: a, run: x, tool: kilo": "tool belongs to",
		"id: a, prompt: x, tool: t, model: --help":      "option",
		"id: a, run: x, depends_on: b":                  `"needs"`,
		"id: a, run: x, needs: a":                       "a -> a",
		"id: a, run: x, gate: maybe":                    "true or false",
		"id: a, run: x, timeout: 0":                     "more than zero",
		"id: a, run: x, timeout: [1]":                   "single value",
		"id: a, run: x, max_retries: 1.5":               "whole number",
		"id: a, run: x, env: [A=1]":                     "must be a map",
		"id: a, run: x, env: {A-B: 1}":                  "not a variable's name",
		"id: a, run: x, env: {HEDDLE_TASK: 1}":          "reserved",
		"id: a, run: x, writes: ../x":                   "leaves the workspace",
		"id: a, run: x, writes: ~/x":                    "only a shell",
		"id: a, run: x, writes: [a, ~]":                 "empty entry",
		"id: a, run: x, scratch: /tmp":                  "must be relative",
		"id: a, run: x, artifacts: .":                   "whole workspace",
		"id: a, run: 'x {{item}}'":                      "outside a task with for_each",
		"id: a, run: {{item}}, for_each: x":             "in quotes",
		"id: a, run: 'x {{item}}', for_each: []":        "for_each is empty",
		"id: a, run: x, for_each: [a/b, a b]":           "the same id",
		"id: a, run: x, for_each: b}, {id: a, run: x":   "duplicate id",
		"id: a, run: x, for_each: b}, {id: a.b, run: x": "duplicate id",
	} {
		expectFaults(t, "tasks: [{"+task+"}]", Options{}, "1 "+cause)
	}
	for text, want := range map[string]string{
		"":                    "1 at least one task",
		"- id: a":             "1 must be a map",
		"tasks:\n  a: {}":     "2 must be a list",
		"tasks:\n  - echo hi": "2 must be a map",
	} {
		expectFaults(t, text, Options{}, want)
	}
	for key, want := range map[string]string{
		"workspace: missing": "2 no such folder", "workspace: {mode: copy}": "2 snapshot, direct or none",
		"workspace: {cache: ../x}": "2 leaves", "defaults: {run: x}": "2 cannot set run", "timeout: 5": "2 belongs in a task",
		"common: &common {timeout: 5}": `2 starts with "x-"`,
	} {
		expectFaults(t, "tasks: [{id: a, run: x}]\n"+key, Options{}, want)
	}
}

func TestALikelySlipIsAWarning(t *testing.T) {
	for keys, want := range map[string]string{
		"prompt: Fix issue #12 now":                            `prompt ends before "#12 now"`,
		"prompt: Fix it # soon":                                "",
		"prompt: 'Fix #12' #13":                                "",
		"run: |\n    make \\ \n      all":                      "remove the space",
		"writes: -a\n    -b\n  run: x":                         `a space after each "-"`,
		"run: make #all":                                       "",
		"run: echo {{ item }}\n  for_each: [a, b]":             "the placeholder is {{item}}",
		"prompt: Do {{ITEM}}\n  for_each: [a, b]":              "the placeholder is {{item}}",
		"prompt: Explain {{ item }} and ${{ vars.other }}":     "",
		"prompt: Ship {{ vars.v }}":                            "the placeholder is {{vars.v}}",
		"for_each: a, b\n  run: x":                             `for_each has the one entry "a, b"`,
		"writes: ['a, b', '{a, b}', 'app/\\[id\\]']\n  run: x": "",
		"writes: src\\api\n  run: x":                           "separate folders with /",
		"writes: [“src”]\n  run: x":                            "curly quotes",
		"writes: [src, '!src/keys']\n  run: x":                 "excludes nothing",
		"writes: |\n    a\n    b\n  run: x":                    `start each line of a list with "- "`,
		"writes: a\n    b\n  run: x":                           `start each line of a list with "- "`,
		"run: rm -r öut\n    make src":                         "joins into one command",
		"run: >\n    make\n    all":                            "",
		"run:\n    make all # once":                            "",
		"prompt: Fix it\n    soon":                             "",
	} {
		got := mustParse(t, "vars: {v: 1}\ntasks:\n- id: a\n  "+keys+"\n", nil).GetWarnings()
		if want == "" && got != nil || want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], "plans/nightly.yaml:4: ") || !strings.Contains(got[0], want)) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestALabelIsMetInAnyLetterCase(t *testing.T) {
	runner := &heddlev1.Hello{Labels: map[string]string{"os": "linux", "GPU": "A100"}}
	for labels, want := range map[string]bool{"{OS: Linux, gpu: a100}": true, "{os: darwin}": false, "{os: linux, zone: ''}": false} {
		if got := NeedOf(mustParse(t, "tasks: [{id: a, run: x, runs_on: "+labels+"}]", nil).Tasks[0]).MetBy(runner); got != want {
			t.Errorf("%s: got %v", labels, got)
		}
	}
}

func TestCanRunRefusesOnceForEachWrittenTask(t *testing.T) {
	noTools := func(spec *heddlev1.TaskSpec) (string, error) {
		if spec.Tool != "" {
			return "tool", fmt.Errorf("%s is not installed", spec.Tool)
		}
		return "", nil
	}
	expectFaults(t, "tasks:\n- id: a\n  for_each: [x, y]\n  prompt: p\n  tool: kilo\n- {id: b, run: x}", Options{CanRun: noTools}, "5 kilo is not installed")
}

func numbers(n int) string {
	var list strings.Builder
	for i := range n {
		fmt.Fprint(&list, i, ",")
	}
	return "[" + list.String() + "]"
}

func TestASmallFileCannotGrowPastTheLimits(t *testing.T) {
	big := "vars: {v: " + strings.Repeat("x", 100_000) + "}\n"
	expectFaults(t, big+"tasks: [{id: a, tool: t, prompt: '{{vars.v}}', for_each: "+numbers(2000)+"}]", Options{}, "2 limit of 64 MiB")
	expectFaults(t, big+"tasks: [{id: a, run: '"+strings.Repeat("{{vars.v}}", 11)+"'}]", Options{}, "2 limit of 1048576 bytes")
	expectFaults(t, "tasks: [{id: a, run: x, for_each: &n "+numbers(1500)+"}, {id: b, run: x, needs: a, for_each: *n}]", Options{}, "1 entries in needs")
}

func TestValidateTrustsNoClient(t *testing.T) {
	for want, spoil := range map[string]func(*heddlev1.Plan){
		"at least one task": func(p *heddlev1.Plan) { p.Tasks = nil },
		"limit of 200000":   func(p *heddlev1.Plan) { p.Tasks = make([]*heddlev1.TaskSpec, MaxTasks+1) },
		"mode must be":      func(p *heddlev1.Plan) { p.Workspace = nil },
		"must be absolute": func(p *heddlev1.Plan) {
			p.Workspace = &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT, Path: "x"}
		},
		"id is missing":        func(p *heddlev1.Plan) { p.Tasks[0] = nil },
		"timeout is not set":   func(p *heddlev1.Plan) { p.Tasks[0].Timeout = nil },
		`"a/../b" is not res`:  func(p *heddlev1.Plan) { p.Tasks[0].Writes = []string{"a/../b", "b"} },
		`"lib" is not res`:     func(p *heddlev1.Plan) { p.Tasks[0].Writes = []string{"lib"} },
		"leaves the workspace": func(p *heddlev1.Plan) { p.Tasks[0].Writes = []string{"out/x"} },
		"unknown task":         func(p *heddlev1.Plan) { p.Tasks[0].After = []string{"b"} },
		"a -> a":               func(p *heddlev1.Plan) { p.Tasks[0].Needs = []string{"a"} },
		"refused on a gate":    func(p *heddlev1.Plan) { p.Tasks[0].Gate, p.Tasks[0].AllowFailure = true, true },
		"for one task": func(p *heddlev1.Plan) {
			p.Tasks[0].Verify = strings.Repeat("x", maxTextBytes)
			p.Tasks[0].Work = &heddlev1.TaskSpec_Run{Run: p.Tasks[0].Verify}
		},
	} {
		p := mustParse(t, "tasks: [{id: a, run: x}]", nil)
		spoil(p)
		if err := Validate(p, links); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	var chain strings.Builder
	chain.WriteString("tasks:\n- {id: t0, run: x}\n")
	for i := 1; i < 100_000; i++ {
		fmt.Fprintf(&chain, "- id: t%d\n  run: make\n  needs: [t%d]\n  writes: [pkg/%[1]d]\n", i, i-1)
	}
	for name, text := range map[string]string{
		"chain":    chain.String(),
		"for_each": "tasks: [{id: a, run: 'make {{item}}', writes: 'pkg/{{item}}', for_each: " + numbers(maxItems) + "}, {id: b, run: x, needs: a}]",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				mustParse(b, text, nil)
			}
		})
	}
}

func TestAnEmptyListOfApproversIsAFault(t *testing.T) {
	for _, text := range []string{
		"tasks: [{id: a, approval: Go, approvers: []}]",
		"{defaults: {approvers: []}, tasks: [{id: a, approval: Go}]}",
		"{defaults: {approvers: }, tasks: [{id: a, approval: Go}]}",
		"{defaults: {approvers: []}, tasks: [{id: a, run: x, plans: true}]}",
		"{vars: {who: []}, defaults: {approvers: '{{vars.who}}'}, tasks: [{id: a, approval: Go}]}",
	} {
		_, err := Parse("plan.yaml", []byte(text), Options{Workspace: workspace})
		if err == nil || !strings.Contains(err.Error(), "approvers names nobody") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
