package plan

import (
	"fmt"
	"strings"
	"testing"
)

func TestInputs(t *testing.T) {
	const makers = `
tasks:
  - {id: build, for_each: [a, b], run: make, artifacts: dist}
  - {id: lint, run: make}
`
	for _, tc := range []struct{ name, rest, want string }{
		{"a group is needed", "  - {id: use, run: x, inputs: build}", "needs [build.a build.b], after []"},
		{"after stays after", "  - {id: use, run: x, inputs: build, after: build.a}", "needs [build.b], after [build.a]"},
		{"no artifacts", "  - {id: use, run: x, inputs: lint}", `inputs names the task "lint", which has no artifacts`},
		{"a slip", "  - {id: use, run: x, inputs: biuld}", `inputs names the unknown task "biuld"; did you mean "build"?`},
		{"its own", "  - {id: use, run: x, inputs: use, artifacts: out}", "makes a cycle"},
		{"an approval", "  - {id: use, approval: Well, inputs: build}", "inputs is refused on an approval"},
		{"direct", "  - {id: use, run: x, inputs: build}\nworkspace: {mode: direct, path: /p}", "refused in a direct workspace"},
		{"recheck without a check", "  - {id: use, run: x, recheck: false}", "recheck belongs to a gate or a task with verify"},
		{"recheck as a default", "  - {id: use, run: x}\ndefaults: {recheck: false}", "needs [], after []"},
	} {
		p, err := Parse("plan.yaml", []byte(makers+tc.rest), Options{})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("needs %v, after %v", p.GetTasks()[3].GetNeeds(), p.GetTasks()[3].GetAfter())
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}
