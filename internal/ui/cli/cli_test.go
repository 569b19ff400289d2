package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/submit"
)

// sandbox moves to an empty folder, and checks at the end that no controller
// was started for its home.
func sandbox(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("HEDDLE_HOME", home)
	unsetToken(t)
	t.Setenv("PATH", t.TempDir())
	t.Chdir(t.TempDir())
	t.Cleanup(func() {
		if _, err := os.Stat(filepath.Join(home, "controller")); err == nil {
			t.Error("a controller was started")
		}
	})
}

func heddle(t *testing.T, args ...string) (status exit, stdout, stderr string) {
	var out, errs strings.Builder
	a := &app{out: show.Screen{Writer: &out}, err: show.Screen{Writer: &errs}, program: shell.Word("my tools/heddle")}
	return a.execute(t.Context(), args), out.String(), errs.String()
}

func write(t *testing.T, name, content string) {
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestBadInputStartsNothing(t *testing.T) {
	sandbox(t)
	write(t, "good.yaml", "tasks: [{id: a, run: ls}]")
	write(t, "none.yaml", "workspace: {mode: none}\ntasks: [{id: a, run: ls}]")
	write(t, "bad.yaml", "tasks:\n- {id: a, run: ls, needs: [b]}\n- {id: b, run: ls, needs: [a], wirtes: x}")
	for _, tc := range []struct {
		line   string
		status exit
		want   string
	}{
		{"stauts", exitUsage, "status"},
		{"status", exitUsage, "RUN is missing"},
		{"status a b", exitUsage, `unexpected argument "b"`},
		{"run --pull-request ready", exitUsage, "write --pull-request=ready"},
		{"run plan.yaml --pull-request draft", exitUsage, "write --pull-request=draft"},
		{"checkout last a", exitUsage, "DIR is missing"},
		{"token", exitUsage, "create, list or revoke"},
		{"token create", exitUsage, "kind"},
		{"token create --kind boss", exitUsage, "admin, user, viewer, runner"},
		{"runs --state done", exitUsage, "succeeded"},
		{"run", exitUsage, "`'my tools/heddle' init`"},
		{"run .", exitUsage, "cannot read the plan"},
		{"run bad.yaml", exitUsage, "a -> b -> a"},
		{"run bad.yaml", exitUsage, "bad.yaml:3:"},
		{"run good.yaml --var x", exitUsage, "KEY=VALUE"},
		{"run good.yaml --max-parallel -1", exitUsage, "whole number"},
		{"run good.yaml --timeout soon", exitUsage, "such as 90s"},
		{"run good.yaml --branch=", exitUsage, "not empty"},
		{"run good.yaml --branch b", exitUsage, "not part of a git repository"},
		{"run good.yaml --detach --apply", exitUsage, "--detach"},
		{"run none.yaml --apply", exitUsage, "no change is collected"},
		{"run good.yaml --tool kilo", exitUsage, "go with --prompt"},
		{"draft -o good.yaml objective", exitUsage, "already exists"},
		{"run --prompt hi --tool kilo", exitUsage, "kilo is not on this machine's PATH"},
		{"init plan.json", exitUsage, "is YAML"},
		{"runner --join-file absent", exitUsage, "absent"},
		{"report last --format pdf", exitUsage, "text, markdown, json or html"},
		{"setup", exitUsage, "producer add NAME --model ID --base-url URL"},
		{"producer add a --base-url http://127.0.0.1:1", exitUsage, "--model"},
		{"producer add a --model m", exitUsage, "--provider"},
		{"producer add a --model m --provider olama", exitUsage, "the nearest is ollama"},
		{"producer add a --model m --base-url localhost:1", exitUsage, "must look like"},
		{"producer add a --price 0,25,1", exitUsage, "such as 3,15"},
		{"producer add a --tier huge", exitUsage, "strategic"},
		{"producer import absent", exitUsage, "cannot read the roster"},
		{"producer key openai", exitUsage, "OPENAI_API_KEY"},
		{"login nonsense", exitDenied, "token"},
		{"runners", exitUnreachable, "no controller runs"},
	} {
		status, stdout, stderr := heddle(t, strings.Fields(tc.line)...)
		if status != tc.status || stdout != "" || !strings.Contains(stderr, tc.want) {
			t.Errorf("%s: %v, stdout %q, stderr %q", tc.line, status, stdout, stderr)
		}
	}
}

func TestAnEmptyArgumentIsNotOneLeftOut(t *testing.T) {
	sandbox(t)
	for _, args := range [][]string{{"cancel", "last", ""}, {"run", ""}, {"retry", "last", "a", ""}} {
		if status, _, stderr := heddle(t, args...); status != exitUsage || !strings.Contains(stderr, "is empty") {
			t.Errorf("%q: %v: %s", args, status, stderr)
		}
	}
}

func TestInitWritesAValidPlanAndNeverOverwrites(t *testing.T) {
	sandbox(t)
	if status, _, stderr := heddle(t, "init"); status != exitOK || !strings.Contains(stderr, "  'my tools/heddle' run\n") {
		t.Fatalf("%v: %s", status, stderr)
	}
	if _, err := submit.Compile(submit.Source{File: submit.DefaultPlan}, true); err != nil {
		t.Error(err)
	}
	write(t, submit.DefaultPlan, "mine")
	status, _, _ := heddle(t, "init")
	if content, _ := os.ReadFile(submit.DefaultPlan); status != exitUsage || string(content) != "mine" {
		t.Errorf("%v, and the file holds %q", status, content)
	}
}

func TestCheckShowsBatchesTurnsAndWarnings(t *testing.T) {
	sandbox(t)
	write(t, submit.DefaultPlan, `tasks:
- {id: a, tool: kilo, prompt: hi}
- {id: b, run: ls, writes: src}
- {id: c, run: ls}`)
	status, stdout, stderr := heddle(t, "check", "--json")
	var got struct {
		Batches  [][]string
		Turns    []submit.Turn
		Warnings []string
	}
	err := json.Unmarshal([]byte(stdout), &got)
	if err != nil || status != exitOK || !strings.Contains(stderr, "nothing was started") {
		t.Fatalf("%v, %v: %s", status, err, stderr)
	}
	if !reflect.DeepEqual(got.Batches, [][]string{{"a", "c"}, {"b"}}) ||
		!reflect.DeepEqual(got.Turns, []submit.Turn{{Task: "b", After: "a", Path: "."}}) ||
		len(got.Warnings) != 2 || !strings.Contains(got.Warnings[0], "nobody could take a") ||
		!strings.HasSuffix(got.Warnings[1], "give narrower `writes` to a") {
		t.Errorf("got %+v", got)
	}
}

func TestAPromptStaysLiteral(t *testing.T) {
	sandbox(t)
	const prompt = "say {{vars.x}} and {{item}}\n\t\"<\\ \U0001F600"
	var source submit.Source
	if err := (promptFlags{prompt: prompt, tool: "kilo", model: "a/b"}).fill(&source); err != nil {
		t.Fatal(err)
	}
	p, err := submit.Compile(source, false)
	if err != nil || p.GetTasks()[0].GetPrompt() != prompt || p.GetTasks()[0].GetModel() != "a/b" {
		t.Errorf("got %v, %v", p, err)
	}
}

// unsetToken lasts until the test ends.
func unsetToken(t *testing.T) {
	t.Setenv("HEDDLE_TOKEN", "")
	if err := os.Unsetenv("HEDDLE_TOKEN"); err != nil {
		t.Fatal(err)
	}
}
