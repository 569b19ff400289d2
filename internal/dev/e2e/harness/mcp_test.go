package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

type agent struct {
	t *testing.T
	*sdk.ClientSession
}

func connect(t *testing.T, h *rig.Host, flags ...string) agent {
	t.Helper()
	transport := &sdk.CommandTransport{Command: h.Command(append([]string{"mcp"}, flags...)...)}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "tester"}, nil).Connect(t.Context(), transport, nil)
	rig.Check(t, err)
	t.Cleanup(func() { session.Close() })
	return agent{t, session}
}

type arguments map[string]any

func (a agent) try(tool string, args arguments) (text string, failed bool) {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
	rig.Check(a.t, err)
	text = result.Content[0].(*sdk.TextContent).Text
	if len(text) > 40<<10 {
		a.t.Errorf("the result of %s has %d bytes", tool, len(text))
	}
	return text, result.IsError
}

func (a agent) call(tool string, args arguments, says ...string) string {
	a.t.Helper()
	text, failed := a.try(tool, args)
	if failed {
		a.t.Fatalf("%s failed: %s", tool, text)
	}
	rig.Mentions(a.t, tool, text, says...)
	return text
}

func (a agent) refused(tool string, args arguments, says ...string) {
	a.t.Helper()
	text, failed := a.try(tool, args)
	if !failed {
		a.t.Errorf("%s succeeded: %s", tool, text)
	}
	rig.Mentions(a.t, tool, text, says...)
}

// await is what an agent is told to do.
func (a agent) await(says ...string) {
	a.t.Helper()
	text := a.call("wait_run", nil)
	for strings.Contains(text, `"next":"Call wait_run."`) {
		text = a.call("wait_run", nil)
	}
	rig.Mentions(a.t, "wait_run", text, says...)
}

func TestToolsAndThePlanThatTheirDescriptionsTeach(t *testing.T) {
	t.Parallel()
	a := connect(t, rig.New(t).Host("laptop"))
	listed, err := a.ListTools(t.Context(), nil)
	rig.Check(t, err)
	var names, taught []string
	for _, tool := range listed.Tools {
		inputs := slices.Sorted(maps.Keys(tool.InputSchema.(map[string]any)["properties"].(map[string]any)))
		names = append(names, tool.Name+": "+strings.Join(inputs, " "))
		taught = append(taught, regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(tool.Description)...)
	}
	// Agents' configurations and prompts name these, so none may go.
	want := []string{
		"apply_run: branch partial run",
		"cancel_run: run task",
		"check_plan: path plan profile vars workspace",
		"drop_skill: name",
		"finish_task: answer lease model release verdict",
		"get_usage: by since",
		"list_triggers: name",
		"load_skill: file name",
		"rebase_run: run",
		"retry_run: by_hand fresh in_place path plan profile run tasks vars",
		"revise_run: comment run tasks",
		"run_diff: offset run stat task",
		"run_status: run task",
		"search_skills: limit query",
		"submit_run: idempotency_key in_place path plan profile vars workspace",
		"take_task: run task",
		"task_logs: attempt run task",
		"tell_task: run task text",
		"wait_run: run timeout_seconds",
	}
	a.call("get_usage", arguments{"since": "7d", "by": "model"}, `"limits":[]`)
	a.call("list_triggers", arguments{}, `"triggers":[]`)
	if slices.Sort(names); !slices.Equal(names, want) {
		t.Errorf("the tools are %v", names)
	}
	a.call("check_plan", arguments{"plan": taught[1]}, `"valid":true`, `"in_place":["review"]`)
	a.refused("submit_run", arguments{"plan": "tasks:\n  - {id: a, run: x, depends_on: b}"}, `plan:2: unknown key "depends_on"`)
	a.refused("check_plan", arguments{"path": "/dev/stdin"}, "not a regular file")
}

func TestALineThatIsNoMessageIsAnsweredAndTheSessionGoesOn(t *testing.T) {
	t.Parallel()
	server := rig.New(t).Host("laptop").Command("mcp")
	in, err := server.StdinPipe()
	rig.Check(t, err)
	defer in.Close()
	out, err := server.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, server.Start())
	answers := bufio.NewReader(out)
	const ping = `{"jsonrpc":"2.0","id":7,"method":"ping"}`
	for _, tc := range []struct{ line, want string }{
		{"hello", `"code":-32700`},
		{`{"jsonrpc":"2.0","id":1,`, `"code":-32700`},
		{ping + ping, `"id":null`},
		{`{"id":1,"method":"ping"}`, `"code":-32600`},
		{"[" + ping + "]", `"code":-32600`},
		{"null", `"code":-32600`},
		{ping + strings.Repeat(" ", sdk.DefaultMaxLineLength+8<<10) + "x", "limit of 16 MiB"},
		{"\n " + ping + " \r", `"id":7,"result"`},
	} {
		_, err := io.WriteString(in, tc.line+"\n")
		rig.Check(t, err)
		if answer, err := answers.ReadString('\n'); !strings.Contains(answer, tc.want) {
			t.Fatalf("%.80q got %q and %v, want %s", tc.line, answer, err, tc.want)
		}
	}
	rig.Check(t, errors.Join(in.Close(), server.Wait()))
}

func TestTheTasksOfAForEachAreTakenApartAndCancelledTogether(t *testing.T) {
	t.Parallel()
	a := connect(t, rig.New(t).Host("laptop"))
	a.call("submit_run", arguments{"plan": `tasks:
  - {id: edit, for_each: [a, b], role: worker, prompt: Write the file., writes: "{{item}}"}
  - {id: tidy, role: worker, prompt: Tidy the files.}`}, "give narrower `writes` to tidy")
	var taken [2]lease
	var subagents sync.WaitGroup
	for i := range taken {
		subagents.Go(func() {
			text, _ := a.try("take_task", nil)
			_ = json.Unmarshal([]byte(text), &taken[i]) // A refusal leaves it empty.
		})
	}
	if subagents.Wait(); taken[0].Task == taken[1].Task || taken[0].Task == "" || taken[1].Task == "" {
		t.Errorf("two calls at once took %q and %q", taken[0].Task, taken[1].Task)
	}
	a.call("cancel_run", arguments{"run": "last", "task": "edit"}, `"id":"edit.a","state":"cancelled"`, `"id":"edit.b","state":"cancelled"`)
	if shown := a.call("run_status", arguments{"task": "edit"}, `"id":"edit.b"`); strings.Contains(shown, `"id":"tidy"`) {
		t.Errorf("the status of edit is %s", shown)
	}
	a.call("cancel_run", arguments{"run": "last"}, `"cancelled":3`)
}

func TestANewSessionGoesOnWithATaskThatWasTaken(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	first := connect(t, h)
	first.call("submit_run", arguments{"plan": "tasks: [{id: edit, role: worker, prompt: Write the file a.}, {id: slow, run: sleep 600}]"})
	first.call("take_task", nil)
	rig.Check(t, first.Close())

	a := connect(t, h)
	var status struct {
		Run    string
		ForYou []struct {
			Lease, Dir string
			PromptFile string `json:"prompt_file"`
		} `json:"for_you"`
	}
	rig.Check(t, json.Unmarshal([]byte(a.call("wait_run", nil)), &status))
	held := status.ForYou[0]
	rig.Mentions(t, "the prompt's file", rig.ReadFile(t, held.PromptFile), "Write the file a.")
	a.refused("take_task", nil, held.Lease)
	rig.WriteFile(t, filepath.Join(held.Dir, "a"), "done")
	a.call("finish_task", arguments{"lease": held.Lease}, `"paths_landed":1`)
	a.refused("apply_run", nil, "wait for it with wait_run")
	a.call("cancel_run", arguments{"run": status.Run, "task": "slow"}, `"id":"slow","state":"cancelled"`)
	a.await(`"cancelled":1`)
	a.refused("apply_run", nil, "go on with retry_run", "apply_run and partial")
}

func TestAgentDrivesARunThatOutlivesItsServer(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	h := site.Host("laptop")
	h.Heddle("skill", "add", "--starters")
	h.Write("plan.yaml", `tasks:
  - {id: build, run: "until [ -e `+site.Path("go")+` ]; do sleep 0.05; done; echo built > out; printf '\\033[31mred'", writes: out, `+site.Readable()+`}
  - {id: review, needs: build, role: reviewer, gate: true, prompt: Judge out.}
  - {id: ship, needs: review, run: echo shipped > ship, writes: ship}
`)
	first := connect(t, h, "--allow", "sandbox.read="+site.Dir)
	first.call("submit_run", arguments{"path": "plan.yaml"}, `"in_place":["review"]`)
	first.call("wait_run", arguments{"timeout_seconds": 1}, `"state":"running"`)
	rig.Check(t, first.Close())
	rig.WriteFile(t, site.Path("go"), "")
	site.Await("the run goes on alone", func() bool { return strings.Contains(h.Heddle("task", "list"), "review") })

	a := connect(t, h, "--allow", "sandbox.read="+site.Dir)
	judge := func(verdict string) {
		a.await(`"for_you":[{"task":"review"}]`)
		a.call("run_status", nil, "waits to be done in place, with take_task")
		var l lease
		rig.Check(t, json.Unmarshal([]byte(a.call("take_task", nil)), &l))
		a.call("search_skills", arguments{"query": "technical writing"}, "technical-writing")
		a.call("load_skill", arguments{"name": "technical-writing"})
		a.call("drop_skill", arguments{"name": "technical-writing"}, "Dropped")
		a.call("finish_task", arguments{"lease": l.Lease, "verdict": verdict, "answer": "It says " + rig.ReadFile(t, filepath.Join(l.Dir, "out"))})
	}
	judge("fail")
	a.await(`"state":"failed"`, `"id":"ship","state":"blocked"`, "It says built", "retry_run")
	a.call("retry_run", nil)
	judge("pass")
	a.await(`"state":"succeeded"`, "apply_run")
	if logs := a.call("task_logs", arguments{"task": "build"}, "red"); strings.Contains(logs, "\x1b") {
		t.Errorf("the log holds an escape: %q", logs)
	}
	a.call("run_diff", nil, "+built", "+shipped")
	a.call("apply_run", nil, `"out"`)
	review := rig.OnlyAttempt(t, h.Status("last"), "review")
	if h.Read("ship") != "shipped\n" || review.GetHarness() != "tester" || len(review.GetSkills()) != 1 {
		t.Errorf("the review's attempt is %v", review)
	}
}

func TestResultsOfALargeRunStayShort(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	h.Install("seq")
	items := make([]int, 500)
	for i := range items {
		items[i] = i
	}
	list, err := json.Marshal(items)
	rig.Check(t, err)
	a := connect(t, h)
	a.call("submit_run", arguments{"plan": `tasks:
  - {id: many, for_each: ` + string(list) + `, needs: loud, run: "true"}
  - {id: long, run: seq 20000 > numbers, writes: numbers}
  - {id: loud, run: seq 500000; exit 3}
`})
	a.await(`"tasks":[{"id":"loud","state":"failed"`, `"blocked":500`, `"tasks_left_out":472`)
	a.call("task_logs", arguments{"task": "loud"}, "499999\n500000")
	var whole string
	next := regexp.MustCompile(`\n\[The diff has .* offset (\d+).*$`)
	for offset := json.Number("0"); ; {
		page := a.call("run_diff", arguments{"offset": offset})
		more := next.FindStringSubmatch(page)
		if whole += next.ReplaceAllString(page, ""); more == nil {
			break
		}
		offset = json.Number(more[1])
	}
	if whole != h.Heddle("diff", "last") {
		t.Error("the pages do not make up the diff")
	}
}

func TestAnAgentGetsOnlyWhatTheUserAllows(t *testing.T) {
	t.Parallel()
	h := rig.New(t).Host("laptop")
	h.Write("README.md", "A project.\n")
	h.Git("init", "-q")
	a := connect(t, h, "--allow", "sandbox.ports=5432", "--allow", "secrets")
	with := func(keys string) arguments { return arguments{"plan": "tasks: [{id: t, run: 'true', " + keys + "}]"} }
	elsewhere := t.TempDir()
	for keys, grant := range map[string]string{
		"sandbox: off":                    "sandbox=off",
		"sandbox: {ports: [5432, 6379]}":  "sandbox.ports=6379",
		"sandbox: {read: ~/.ssh}":         "sandbox.read=~/.ssh",
		"sandbox: {write: ~/.config}":     "sandbox.write=~/.config",
		"writes: [" + elsewhere + "/out]": "writes=" + elsewhere + "/out",
	} {
		a.refused("submit_run", with(keys), "heddle mcp --allow "+grant)
		a.call("check_plan", with(keys), `"beyond_sandbox":[`, "submit_run would refuse it")
	}
	direct := "workspace: {mode: direct}\ntasks: [{id: t, run: 'true'}]"
	a.refused("submit_run", arguments{"plan": direct, "workspace": elsewhere}, "--allow direct="+elsewhere)
	if runs := h.Runs(); len(runs) > 0 {
		t.Errorf("a refused plan was started: %v", runs)
	}
	for _, allowed := range []arguments{with("sandbox: {ports: 5432}"), with("secrets: []"), {"plan": direct}} {
		a.call("submit_run", allowed)
		a.await(`"state":"succeeded"`)
	}

	// What the user has submitted does not become the agent's to repeat.
	h.Write("heddle.yaml", "tasks: [{id: t, run: 'true', sandbox: off}]")
	h.Heddle("run")
	a.refused("retry_run", arguments{"tasks": []string{"t"}}, "sandbox: off (for t)")
}
