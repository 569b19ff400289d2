package plan

import (
	"strings"
	"testing"
)

const fuzzedTasks = `
- {id: list, run: "ls | sort", writes: web/a, services: [{run: serve, port: 80}]}
- {id: each, for_each: {from: list}, prompt: "Move {{item}}.", writes: "web/{{item}}", protect: ["**/*_test.go"]}
- {id: ship, needs: each, approval: "Go?", approvers: [ada]}
`

// The controller must take every plan that a client has compiled.
func FuzzPlan(f *testing.F) {
	f.Add("tasks:" + fuzzedTasks)
	f.Add(`{workspace: {shared: {go.sum: {regenerate: x}}, history: 5}, budget: {usd: 1}, vars: {a: b},
tasks: [{id: a, prompt: "{{vars.a}}", candidates: 2, pick: x, writes: a, sandbox: {ports: 1, network: none}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse("plan.yaml", []byte(text), Options{Workspace: workspace})
		if err != nil {
			return
		}
		if err := Validate(p, links); err != nil {
			t.Fatalf("it compiles, and then: %v", err)
		}
	})
}

func FuzzPlanned(f *testing.F) {
	f.Add(fuzzedTasks)
	p := mustParse(f, "tasks: [{id: parent, plans: true, run: x, writes: web}]", nil)
	parent := Parent{Task: p.GetTasks()[0], Workspace: p.GetWorkspace()}
	f.Fuzz(func(t *testing.T, text string) {
		tasks, err := ParsePlanned("plan", []byte(text), parent, nil)
		if err != nil {
			return
		}
		if err := ValidatePlanned(tasks, parent); err != nil {
			t.Fatalf("they compile, and then: %v", err)
		}
	})
}

func FuzzList(f *testing.F) {
	f.Add("a\r\nb c\n\na\n", false)
	f.Add("Here:\n```json\n[\"a\", 2]\n```", true)
	f.Add("- `a`\n- b", true)
	f.Fuzz(func(t *testing.T, text string, answer bool) {
		items, err := ParseList(text, answer)
		if err != nil {
			return
		}
		seen := map[string]bool{}
		for _, item := range items {
			if seen[item.Text] || item.Text == "" || strings.ContainsRune(item.Text, 0) {
				t.Fatalf("it gives the item %q", item.Text)
			}
			seen[item.Text] = true
		}
	})
}
