package plan

import (
	"fmt"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAListAsTasksGiveIt(t *testing.T) {
	for _, tc := range []struct {
		text   string
		answer bool
		want   string
	}{
		{"a\nb\n", false, "a:1 b:2"},
		{"\uFEFF a \r\n\r\nb c\r\na", false, "a:1 b c:3"},
		{"", false, ""},
		{"[]\n", false, ""},
		{"[\n  \"a\",\n  12\n]\n", false, "a:2 12:3"},
		{"[id].tsx\n[slug].tsx", false, "[id].tsx:1 [slug].tsx:2"},
		{"- a", false, "- a:1"},
		{"- `a`\n2. b\n", true, "a:1 b:2"},
		{"- a b\nc.go\n./...", true, "a b:1 c.go:2 ./...:3"},
		{"Like:\n```\nx\n```\nThey are:\n```json\n[\"a\"]\n```\nGAP: none", true, "a:7"},

		{"[\"a\",\n\"b\"", false, "line 2: the list starts as a JSON array, and is none"},
		{"[\"a\",\n{\"b\": 1}]", false, "line 2: an item is a string or a number"},
		{"[\"a\", null]", false, "line 1: an item is a string or a number"},
		{"{\"a\": 1}", false, "line 1: the list is a JSON object"},
		{"[\"a\"]\n[\"b\"]", false, "follows the JSON array"},
		{"> npm run list\n[\n\"a\"\n]", false, `line 2: "[" is no item`},
		{"> npm run list\n[\"a\"]", false, "line 2"},
		{"> npm run list\n[]", false, "line 2"},
		{"```\na\n```", false, "line 1"},
		{"a\n\"m\\303\\274nze", false, "starts with a quote"},
		{"[\"\"]", false, "line 1: an item is empty"},
		{"[\"a\\nb\"]", false, "not plain text on one line"},
		{"a\x00b\x00", false, "not plain text on one line"},
		{strings.Repeat("x", maxItemBytes+1), false, "longer than the limit"},
		{strings.Repeat("x\n", maxItems+1), false, "more than the limit"},
		{"The packages are:\n- a", true, "line 1: \"The packages are:\" is no item"},
		{"There is nothing to migrate", true, "line 1: \"There is nothing to migrate\" is no item"},
		{"- a\n\nDone.", true, "line 3: \"Done.\" is no item"},
	} {
		items, err := ParseList(tc.text, tc.answer)
		var got []string
		for _, item := range items {
			got = append(got, fmt.Sprint(item.Text, ":", item.Line))
		}
		if err != nil && (tc.want == "" || !strings.Contains(err.Error(), tc.want)) || err == nil && strings.Join(got, " ") != tc.want {
			t.Errorf("%.60q: got %q, %v; want %s", tc.text, got, err, tc.want)
		}
	}
}

func TestAFoundItemDecidesNothing(t *testing.T) {
	for keys, want := range map[string]string{
		`prompt: Go., tool: "{{item}}"`:         "tool cannot take {{item}}",
		`prompt: Go., model: "{{item}}"`:        "model cannot take {{item}}",
		`run: x, runs_on: {host: "{{item}}"}`:   "runs_on cannot take {{item}}",
		`run: x, secrets: "{{item}}"`:           "secrets cannot take {{item}}",
		`run: x, sandbox: {read: "~/{{item}}"}`: "sandbox.read cannot take {{item}}",
		`run: x, writes: "/srv/{{item}}"`:       "not below the workspace",
		`run: "{{item}} --help"`:                "where it would be run as a command",
		`run: "eval {{item}}"`:                  "where it would be run as a command",
		`run: x, needs: "nobody.{{item}}"`:      "no task with for_each",
		`run: x, timeout: "{{item}}"`:           "timeout cannot take {{item}}",
	} {
		expectFaults(t, "tasks:\n- {id: list, run: ls}\n- {id: each, for_each: {from: list}, "+keys+"}", Options{}, "3 "+want)
	}
	expectFaults(t, "tasks:\n- {id: each, for_each: {from: lst}, run: x}\n- {id: list, run: ls}", Options{}, `2 did you mean "list"`)
	expectFaults(t, "tasks:\n- {id: each, for_each: {from: g}, run: x}\n- {id: g, gate: true, run: ls}", Options{}, "2 is a gate")
}

func TestAFoundItemIsALiteralPathInsideTheWorkspace(t *testing.T) {
	p := mustParse(t, `tasks:
- {id: list, run: ls}
- {id: each, for_each: {from: list}, run: 'echo "{{item}}"', writes: "{{item}}", scratch: ".{{item}}/tmp"}`, nil)
	for item, want := range map[string]string{
		"./cart/": `[cart] echo ""'./cart/'""`,
		"a*":      `[a\*] echo ""'a*'""`,
		"it's":    `[it's] echo ""'it'\''s'""`,
		"../x":    "inside the workspace",
		"a/../b":  "inside the workspace",
		"/etc":    "inside the workspace",
		".git":    "inside the workspace",
		".":       "leads up",
	} {
		tasks, err := ForItems(p, p.GetTasks()[1], []Item{{item, 1}}, nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(tasks[0].GetWrites(), " ", tasks[0].GetRun())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", item, got, want)
		}
	}
}

func TestFoundItemsThatLookAlikeGetIdsOfTheirOwn(t *testing.T) {
	p := mustParse(t, `tasks:
- {id: list, run: ls}
- {id: build, for_each: {from: list}, run: x}
- {id: test, for_each: {from: list}, run: x, needs: "build.{{item}}"}`, nil)
	items, err := ParseList("app/id\napp/[id]\nApp-id\napp/id\nlib", false)
	if err != nil {
		t.Fatal(err)
	}
	tasks, err := ForItems(p, p.GetTasks()[2], items, nil)
	if err != nil {
		t.Fatal(err)
	}
	ids := map[string]bool{}
	for _, task := range tasks {
		ids[foldID(task.GetId())] = true
		if want := "build" + strings.TrimPrefix(task.GetId(), "test"); task.GetNeeds()[0] != want {
			t.Errorf("%s needs %s", task.GetId(), task.GetNeeds())
		}
	}
	if len(ids) != 4 || !ids[foldID("test.lib")] || ids[foldID("test.app-id")] {
		t.Errorf("the ids are %v", ids)
	}
}

func TestAFoundItemFillsTheJudgesBrief(t *testing.T) {
	p := mustParse(t, `tasks:
- {id: list, run: ls}
- {id: fix, for_each: {from: list}, prompt: Fix., candidates: 2, pick: "Best for {{item}}"}`, nil)
	tasks, err := ForItems(p, p.GetTasks()[1], []Item{{"cart", 1}}, nil)
	if err != nil || tasks[0].GetPick() != "Best for cart" {
		t.Errorf("got %v, %v", tasks, err)
	}
}

func TestAVarCanBeAList(t *testing.T) {
	const text = `
vars: {packages: [a, b]}
tasks:
- {id: each, for_each: "{{vars.packages}}", run: x}
- {id: all, run: x, writes: [docs, "{{vars.packages}}"]}`
	for override, want := range map[string]string{"": "2 [docs a b]", "x, y,z": "3 [docs x y z]", `["x,y"]`: "1 [docs x,y]"} {
		vars := map[string]string{"packages": override}
		if override == "" {
			vars = nil
		}
		tasks := mustParse(t, text, vars).GetTasks()
		if got := fmt.Sprint(len(tasks)-1, tasks[len(tasks)-1].GetWrites()); got != want {
			t.Errorf("%q: got %s, want %s", override, got, want)
		}
	}
	expectFaults(t, "vars: {p: [a]}\ntasks: [{id: a, run: 'echo {{vars.p}}'}]", Options{}, "2 as a whole entry of a list")
}

func TestAPlannedTaskHasNoMoreThanItsParent(t *testing.T) {
	p := mustParse(t, `
profile: {name: team, roles: {ops: {tool: kilo}}}
tasks:
- id: plain
  plans: true
  run: x
  writes: [web, "docs/*.md"]
  secrets: NPM_TOKEN
  runs_on: {os: linux}
  sandbox: {ports: 5432, network: [a.example.com, b.example.com]}
- {id: role, plans: true, prompt: Plan., role: ops, writes: web}`, nil)
	plain, role := p.GetTasks()[0], p.GetTasks()[1]
	for _, tc := range []struct {
		parent     *heddlev1.TaskSpec
		keys, want string
	}{
		{plain, `run: x, writes: [web/a, "web/**/*.ts", "docs/*.md", docs/a.md]`, ""},
		{plain, `prompt: Go., tool: kilo, secrets: NPM_TOKEN, sandbox: {ports: 5432, network: a.example.com}`, ""},
		{plain, `approval: Well?`, ""},
		{role, `prompt: Go., role: ops`, ""},

		{plain, `run: x, writes: webapp`, `"webapp" in writes`},
		{plain, `run: x, writes: docs`, `"docs" in writes`},
		{plain, `run: x, writes: "**/*.ts"`, "in writes"},
		{plain, `run: x, writes: /srv`, "in writes"},
		{plain, `run: x, secrets: AWS_KEY`, "secrets: AWS_KEY"},
		{plain, `run: x, sandbox: off`, "sandbox: off"},
		{plain, `run: x, sandbox: {read: ~/.ssh}`, "sandbox.read"},
		{plain, `run: x, sandbox: {network: c.example.com}`, "more of the network"},
		{plain, `run: x, runs_on: {os: darwin}`, "another os"},
		{plain, `prompt: Go., role: ops`, "must be that of its parent"},
		{plain, `run: x, needs: plain`, "unknown task"},
		{role, `prompt: Go., tool: opencode`, "chooses no tool or model"},
		{role, `prompt: Go., model: dear`, "chooses no tool or model"},
		{role, `prompt: Go., gate: true`, "may not judge"},
	} {
		parent := Parent{Task: tc.parent, Workspace: p.GetWorkspace()}
		tasks, err := ParsePlanned("plan", []byte("- {id: first, run: x}\n- {id: a, "+tc.keys+"}"), parent, nil)
		if err == nil {
			err = ValidatePlanned(tasks, parent)
		}
		if got := fmt.Sprint(err); tc.want == "" && err != nil || tc.want != "" && (!strings.HasPrefix(got, "plan:2: ") || !strings.Contains(got, tc.want)) {
			t.Errorf("%s: got %v, want %q", tc.keys, err, tc.want)
		}
	}
}

func TestAPlannedTaskSharesWhatItLeavesOut(t *testing.T) {
	p := mustParse(t, `tasks:
- {id: p, plans: true, prompt: Plan., tool: kilo, model: m, writes: web, secrets: T, sandbox: {network: none}}`, nil)
	parent := Parent{Task: p.GetTasks()[0], Workspace: p.GetWorkspace(), AgentsLeft: new(uint32(1)), Depth: maxDepth - 1}
	tasks, err := ParsePlanned("plan", []byte("tasks: [{id: a, prompt: Go.}, {id: b, needs: a, run: x}]"), parent, nil)
	if err == nil {
		err = Adopt("p", 2, tasks)
	}
	if err != nil {
		t.Fatal(err)
	}
	a, b := tasks[0], tasks[1]
	got := fmt.Sprint(a.GetId(), " ", a.GetTool(), " ", a.GetModel(), a.GetWrites(), a.GetSecrets() != nil, a.GetSecrets().GetNames(),
		b.GetSandbox().GetNetwork() != nil, b.GetNeeds())
	if want := "p.a@2 kilo m[web] true [] true [p.a@2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for text, want := range map[string]string{
		"[{id: a, prompt: Go., for_each: [x, y]}]": "2 agent tasks are more than the 1",
		"[{id: a, run: x, plans: true}]":           "at most 3 tasks may plan one another",
		"{budget: {usd: 9}, tasks: []}":            "a task plans only tasks",
	} {
		if _, err := ParsePlanned("plan", []byte(text), parent, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAPlannedApprovalIsForThePlansApprovers(t *testing.T) {
	p := mustParse(t, "{defaults: {approvers: [ada, bob]}, tasks: [{id: p, plans: true, run: x}]}", nil)
	parent := Parent{Task: p.GetTasks()[0], Workspace: p.GetWorkspace()}
	for text, want := range map[string]string{
		"[{id: a, approval: Go}]":                                     "[ada bob]",
		"[{id: a, approval: Go, approvers: bob}]":                     "[bob]",
		"[{id: a, run: x, plans: true}]":                              "[ada bob]",
		"[{id: a, run: x}]":                                           "[]",
		"[{id: a, approval: Go, approvers: [ada, ci]}]":               "may name only ada or bob",
		"[{id: a, run: x, plans: true, approvers: ci}]":               "may name only ada or bob",
		"{defaults: {approvers: ci}, tasks: [{id: a, approval: Go}]}": "may name only ada or bob",
	} {
		tasks, err := ParsePlanned("plan", []byte(text), parent, nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(tasks[0].GetApprovers())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	open := &heddlev1.TaskSpec{Id: "a", Work: &heddlev1.TaskSpec_Approval{Approval: "Go"}, Gate: true}
	if err := ValidatePlanned([]*heddlev1.TaskSpec{open}, parent); !strings.Contains(fmt.Sprint(err), "may name only") {
		t.Errorf("an approval for anybody: got %v", err)
	}
}
