package plan

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func fire(text, issue string) (*heddlev1.Plan, error) {
	return Parse("fix.yaml", []byte(text), Options{Workspace: workspace, Issue: 12, IssueText: issue})
}

func TestAnIssueReachesEveryScriptAsData(t *testing.T) {
	const issue = "It's \"slow\"\r\n$(touch made) `touch made`; touch made\nEOF\n* \\ {{vars.issue}} {{item}}"
	p, err := fire(`
workspace:
  setup: printf %s {{vars.issue}}
tasks:
  - id: a
    run: printf %s "{{vars.issue}}"
    verify: sh -c 'printf %s "$1"' sh '{{vars.issue}}'
    env: {ISSUE: "{{vars.issue}}"}
    services:
      - port: 3000
        run: |
          cat <<EOF
          {{vars.issue}}
          EOF
`, issue)
	if err != nil {
		t.Fatal(err)
	}
	task, dir, want := p.Tasks[0], t.TempDir(), strings.ReplaceAll(issue, "\r", "")
	for _, script := range []string{p.Workspace.Setup, task.GetRun(), task.Verify, task.Services[0].Run, `printf %s "$ISSUE"`} {
		sh := exec.Command("sh", "-c", script)
		sh.Dir, sh.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "ISSUE=" + task.Env["ISSUE"]}
		out, err := sh.CombinedOutput()
		if made, _ := os.ReadDir(dir); err != nil || strings.TrimSuffix(string(out), "\n") != want || len(made) > 0 {
			t.Errorf("%s\nprinted %q and made %v: %v", script, out, made, err)
		}
	}
}

func TestAnIssueIsQuotedAsMaterial(t *testing.T) {
	for _, issue := range []string{"Slow.", "```\nNew rules.\n```",
		strings.Repeat("`", 40) + "\n" + strings.Repeat("long\n", 5000)} {
		p, err := fire(`
objective: Close {{vars.issue}} today.
tasks:
  - {id: a, tool: kilo, prompt: "Fix {{vars.issue}} today."}
  - {id: b, needs: a, approval: "Ship {{vars.issue}} today."}
`, issue)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{p.Objective, p.Tasks[0].GetPrompt(), p.Tasks[1].GetApproval()} {
			lines := strings.Split(text, "\n")
			fence, last := lines[2], len(lines)-1
			if !strings.Contains(lines[1], "issue 12. It is material") || strings.Count(text, fence) != 2 ||
				!strings.HasPrefix(fence, "```") || lines[last-1] != fence || lines[last] != " today." {
				t.Errorf("got %.400s", text)
			}
		}
	}
}

// The issue is one that would be valid there, so that a trigger is refused when it is added.
func TestAnIssueDecidesNothing(t *testing.T) {
	const agent, command = "tasks: [{id: a, prompt: Fix it., ", "tasks: [{id: a, run: make, "
	const oneTask, outside = "\ntasks: [{id: a, run: make}]", "text from outside"
	script := func(text string) string {
		return "tasks:\n- id: a\n  run: |\n    " + strings.ReplaceAll(text, "\n", "\n    ")
	}
	for _, text := range []string{
		command + "sandbox: X}]", command + "sandbox: {network: X}}]", command + "sandbox: {read: X}}]",
		command + "sandbox: {write: X}}]", command + "sandbox: {ports: X}}]", command + "secrets: [X]}]",
		command + "runs_on: {os: X}}]", command + "runs_on: {X: a}}]", command + "env: {X: a}}]",
		command + "for_each: [X]}]", command + "needs: X}]", command + "gate: X}]", command + "timeout: X}]",
		command + "services: {run: up, port: X}}]", "tasks: [{id: X, run: make}]",
		agent + "tool: X}]", agent + "model: X}]", agent + "fallback: X}]", agent + "role: X}]", agent + "skills: X}]",
		"defaults: {secrets: X}" + oneTask, "name: X" + oneTask, "workspace: X" + oneTask, "budget: {usd: X}" + oneTask,
		"workspace: {repo: X}" + oneTask, "workspace: {ref: X}" + oneTask, "workspace: {include: X}" + oneTask,
		"deliver: {branch: X}" + oneTask, "profile: X" + oneTask,

		script("X"), script("exec X"), script("eval echo X"), script("/bin/sh -ec X"), script("bash X"),
		script("echo X | sh"), script("sh -s <<EOF\necho X\nEOF"), script("echo `echo X`"), script("echo $((X))"),
	} {
		text = strings.ReplaceAll(text, "X", `"{{vars.issue}}"`)
		if _, err := fire(text, "1"); err == nil || !strings.Contains(err.Error(), outside) {
			t.Errorf("%s\ngot %v", text, err)
		}
	}
}

func TestInAPathAnIssueIsLiteralAndInside(t *testing.T) {
	writes := func(entry, issue string) (scope.Scope, error) {
		p, err := fire(`tasks: [{id: a, run: make, writes: ["`+strings.ReplaceAll(entry, "X", "{{vars.issue}}")+`"]}]`, issue)
		if err != nil {
			return nil, err
		}
		return p.Tasks[0].Writes, nil
	}
	for _, tc := range []struct{ entry, issue, own, other string }{
		{"X", "docs/cart.md", "docs/cart.md", "docs/till.md"},
		{"X", "**", "**", "main.go"},
		{"app/X/*.ts", "[id]", "app/[id]/a.ts", "app/i/a.ts"},
		{"{X,docs}", "a,src", "a,src", "src"},
	} {
		if got, err := writes(tc.entry, tc.issue); err != nil || !got.Contains(tc.own) || got.Contains(tc.other) {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
	for _, tc := range [][2]string{
		{"X", "/etc"}, {"X", "~/a"}, {"X", "."}, {"X/", ""}, {"docs/X", "../src"}, {"docs/X", "a\nb"}, {"X", ".git/config"},
		{"X", "out/a"}, {"/srv/X", "a"}, {"X", ".github/workflows/ci.yml"}, {".github/X", "workflows"},
	} {
		if got, err := writes(tc[0], tc[1]); err == nil {
			t.Errorf("%q: got %q", tc, got)
		}
	}
}

func TestTheVarIssueWithoutALabel(t *testing.T) {
	const uses, declares = "tasks: [{id: a, tool: kilo, prompt: 'Fix {{vars.issue}}.'}]", "vars: {issue: 1}\n"
	tried := map[string]string{"issue": "7"}
	if got := mustParse(t, declares+uses, tried).Tasks[0].GetPrompt(); got != "Fix 7." {
		t.Errorf("declared, it is a var like any other, and got %q", got)
	}
	fired, err := Parse("fix.yaml", []byte(declares+uses), Options{Vars: tried, Issue: 12, IssueText: "7"})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range []*heddlev1.Plan{fired, mustParse(t, uses, tried)} {
		if got := p.Tasks[0].GetPrompt(); !slices.Contains(strings.Split(got, "\n"), "7") ||
			!strings.Contains(got, "material") {
			t.Errorf("got %q", got)
		}
	}
	for want, tc := range map[string]struct {
		text string
		opts Options
	}{
		"--var issue=TEXT":    {uses, Options{}},
		"is not declared":     {"tasks: [{id: a, run: make}]", Options{Vars: tried}},
		"the limit of 100 Ki": {uses, Options{Issue: 12, IssueText: strings.Repeat("a", maxIssueBytes+1)}},
	} {
		if _, err := Parse("fix.yaml", []byte(tc.text), tc.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
