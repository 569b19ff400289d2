package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const team = `name: team
roles:
  ops: {model: sonnet, tool: {name: opencode, launch_command: "opencode run", args: ["-"]}}
  reviewer: {model: gpt-4o}
  observer: {model: haiku, tool: kilo}
  loose:
    tool: {name: opencode, launch_command: opencode run --agent build}
  named:
    pin: a/pinned
    tool: {name: opencode, launch_command: opencode run -m a/other}
limits: {timeout: 600, max_retries: 2, min_models_required: 2}
`

func withProfile(text string) Options {
	tools := launch.Dialects{"opencode": {Overrides: launch.Options{"--agent": ""}}}
	return Options{Workspace: workspace, Tools: tools, ReadProfile: func(path string, _ bool) (string, []byte, error) {
		if path != "team.yaml" {
			return "", nil, fmt.Errorf("there is no profile file %s", path)
		}
		return path, []byte(text), nil
	}}
}

func parseWith(t *testing.T, text string, opts Options) *heddlev1.Plan {
	t.Helper()
	p, err := Parse("p.yaml", []byte(text), opts)
	if err == nil {
		err = Validate(p, links)
	}
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p
}

func TestARoleFillsInItsTask(t *testing.T) {
	for task, want := range map[string]string{
		"role: ops":                                `opencode ["opencode" "run" "-"] sonnet [.] false 10m0s 2`,
		"role: ops, tool: kilo, model: a/b":        `kilo [] a/b [.] false 10m0s 2`,
		"role: ops, timeout: 5, max_retries: 0":    `opencode ["opencode" "run" "-"] sonnet [.] false 5s 0`,
		"role: observer":                           `kilo [] haiku [] true 10m0s 2`,
		"role: observer, writes: []":               `kilo [] haiku [] true 10m0s 2`,
		"role: reviewer, gate: true, tool: claude": `claude [] gpt-4o [] true 10m0s 2`,
		"role: chairman":                           `other [] other/default [] true 10m0s 2`,
		"gate: false":                              `other [] other/default [.] false 10m0s 2`,
	} {
		text := "profile: team.yaml\ndefaults: {tool: other, model: other/default, writes: .}\ntasks: [{id: a, prompt: p, " + task + "}]"
		a := parseWith(t, text, withProfile(team)).Tasks[0]
		got := fmt.Sprintf("%s %q %s %v %v %v %d", a.Tool, a.LaunchCommand, a.Route.Choice.Model, a.Writes, a.ReadOnly, a.Timeout.AsDuration(), a.GetMaxRetries())
		if got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", task, got, want)
		}
	}
}

func TestOnModelFailureReachesOnlyAgentsAndNeverOpensAGate(t *testing.T) {
	for policy, want := range map[string]string{
		"retry": "3 false false, 3 false false, 0 false false, 3 true false, ",
		"skip":  "0 true false, 0 false false, 0 false false, 0 true false, ",
		"abort": "0 false true, 0 false true, 0 false false, 0 true false, ",
	} {
		p := parseWith(t, `profile: {name: n, limits: {max_retries: 3, on_model_failure: `+policy+`}}
defaults: {tool: t}
tasks: [{id: a, prompt: p}, {id: b, prompt: p, gate: true}, {id: c, run: x}, {id: d, prompt: p, allow_failure: true}]`, Options{})
		got := ""
		for _, task := range p.Tasks {
			got += fmt.Sprintf("%d %v %v, ", task.GetMaxRetries(), task.AllowFailure, task.AbortOnFailure)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", policy, got, want)
		}
	}
}

func TestDepthComesFromTheChainOfNeeds(t *testing.T) {
	opts := Options{Routing: heddlev1.RoutingMode_ROUTING_MODE_AUTO}
	p := parseWith(t, `routing: pin
defaults: {tool: t, writes: []}
tasks:
  - {id: d, prompt: p, needs: [a, c]}
  - {id: a, prompt: p, for_each: [x]}
  - {id: b, run: x, needs: a}
  - {id: c, prompt: p, needs: b}
  - {id: e, prompt: p, after: d}
  - {id: f, prompt: p, needs: d, complexity: {depth: 0}}
  - {id: g, prompt: p, for_each: deep, complexity: "{{item}}"}`, opts)
	var got []string
	for _, task := range p.Tasks {
		record := task.GetRoute().GetRecord()
		got = append(got, fmt.Sprint(record.GetComplexity().GetDepth(), " ", words.Of(record.GetRequested().GetTier())))
	}
	if got := strings.Join(got, ", "); got != "3 deep, 0 fast, 0 unspecified, 2 balanced, 0 fast, 0 fast, 0 deep" {
		t.Error(got)
	}
}

func TestRoutingFaultsNameTheirFileAndLine(t *testing.T) {
	for task, want := range map[string]string{
		"prompt: p, role: opps":                               "p.yaml:3: task \"a\": role \"opps\" is not declared: add `opps: {tool: opencode}` under roles in the profile; did you mean \"ops\"?",
		"prompt: p, role: observer, writes: x":                "p.yaml:3: task \"a\": role \"observer\" may not write: use another role, or add `capabilities: {can_mutate_run_state: true}`",
		"prompt: p, role: observer, gate: true":               "p.yaml:3: task \"a\": role \"observer\" may not judge a gate: use another role, or add `capabilities: {can_approve_gate: true}`",
		"prompt: p, role: ops, gate: true":                    `p.yaml:3: task "a": role "ops" may not judge a gate: a role that both writes and judges is self-approval`,
		"prompt: p, role: loose":                              "team.yaml:7: roles.loose.tool.launch_command has --agent, which contradicts a read-only launch",
		"prompt: p, role: named":                              "team.yaml:10: roles.named.tool.launch_command names the model a/other, which contradicts the role's pin a/pinned",
		"prompt: p, role: ops, complexity: hard":              `p.yaml:3: task "a": complexity must be a tier`,
		"prompt: p, role: ops, complexity: {point: 1}":        `p.yaml:3: unknown key "point" in complexity; did you mean "points"?`,
		"prompt: p, role: ops, complexity: {points: -1}":      "p.yaml:3: complexity: points must be a whole number",
		"prompt: p, tool: t, gate: true, panel: [only/model]": `p.yaml:3: task "a": panel could never pass`,
		"run: x, role: ops":                                   `p.yaml:3: task "a": role belongs to a task with a prompt`,
		"run: x, complexity: fast":                            `p.yaml:3: task "a": complexity belongs to a task with a prompt`,
	} {
		_, err := Parse("p.yaml", []byte("profile: team.yaml\ntasks:\n  - {id: a, "+task+"}"), withProfile(team))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s:\ngot  %v\nwant %s", task, err, want)
		}
	}
	expectFaults(t, "routing: smart\nprofile: gone.yaml\ntasks: [{id: a, prompt: p, role: ops}]", withProfile(team),
		"1 routing must be pin, auto or hybrid", "2 there is no profile file gone.yaml")
	expectFaults(t, "profile:\n  name: n\n  tier: huge\ntasks: [{id: a, prompt: p, role: x}]", Options{},
		"3 tier must be fast, balanced or deep", "4 is not declared")
}

func TestAnOverridingProfileReplacesThePlansAndWarns(t *testing.T) {
	opts := withProfile("a: {name: first}\nb:\n  name: second\n  teir: deep\n")
	opts.Profile = "team.yaml#b"
	p := parseWith(t, "profile: gone.yaml\ntasks: [{id: a, run: x}]", opts)
	if got := fmt.Sprint(p.Profile.Name, p.Warnings); got != `second[team.yaml:4: the profile's unknown key "teir" is ignored; did you mean "tier"?]` {
		t.Error(got)
	}
}

func TestValidateHoldsWhatAProfileFillsIn(t *testing.T) {
	for cause, spoil := range map[string]func(*heddlev1.Plan, *heddlev1.TaskSpec){
		"role may not write":    func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.ReadOnly = true },
		"role must be one line": func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.Role = "a\x1bb" },
		"no control characters": func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.LaunchCommand = []string{"a\x00"} },
		"limit of 256 words": func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) {
			a.LaunchCommand = strings.Fields(strings.Repeat("a ", 257))
		},
		"contradicts a read-only launch": func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) {
			a.ReadOnly, a.Writes, a.LaunchCommand = true, nil, []string{"opencode", "--yolo"}
		},
		`a model that must not`:     func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.Route.Choice.Model = "--auto" },
		"only the executing host":   func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.Route.Record.Ran = &heddlev1.RanModel{} },
		"larger than the limit":     func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.Route.Source = strings.Repeat("a", maxRouteBytes) },
		"contradicts abort":         func(_ *heddlev1.Plan, a *heddlev1.TaskSpec) { a.AllowFailure, a.AbortOnFailure = true, true },
		`entry "sonnet" that must`:  func(p *heddlev1.Plan, _ *heddlev1.TaskSpec) { p.Profile.Aliases["sonnet"] = "-x" },
		`the unknown tier "middle"`: func(p *heddlev1.Plan, _ *heddlev1.TaskSpec) { p.Profile.Tiers["middle"] = "a/b" },
		"warnings are more":         func(p *heddlev1.Plan, _ *heddlev1.TaskSpec) { p.Warnings = make([]string, maxWarnings+1) },
	} {
		p := parseWith(t, "profile: team.yaml\ntasks: [{id: a, prompt: p, role: ops}]", withProfile(team))
		spoil(p, p.Tasks[0])
		if err := Validate(p, links); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
