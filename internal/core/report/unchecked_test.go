package report

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func parse[M proto.Message](t testing.TB, message M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), message); err != nil {
		t.Fatal(err)
	}
	return message
}

func TestUncheckedChanges(t *testing.T) {
	const (
		agent   = `tasks {id: "a" kind: TASK_KIND_PRODUCER state: TASK_STATE_SUCCEEDED attempts {landing: 1}} `
		command = `tasks {id: "b" kind: TASK_KIND_COMMAND state: TASK_STATE_SUCCEEDED} `
		reader  = `tasks {id: "b" kind: TASK_KIND_TOOL state: TASK_STATE_SUCCEEDED} `
		needs   = `tasks {id: "b" needs: "a"} `
		none    = "a: an unchecked change: no verify, gate or command covers it"
		notRun  = "a: an unchecked change: the checks that cover it failed or never ran"
	)
	for _, tc := range []struct{ name, run, plan, want string }{
		{"nothing follows", agent, ``, none},
		{"the run goes on", `state: RUN_STATE_RUNNING ` + agent, ``, ""},
		{"a command's change", `tasks {id: "a" kind: TASK_KIND_COMMAND attempts {landing: 1}}`, ``, ""},
		{"its own verify", agent, `tasks {id: "a" verify: "make"}`, ""},
		{"a command needs it", agent + command, needs, ""},
		{"a command only comes after it", agent + command, `tasks {id: "b" after: "a"}`, none},
		{"an agent needs it", agent + reader, needs, none},
		{"an agent with a verify needs it", agent + reader, `tasks {id: "b" needs: "a" verify: "make"}`, ""},
		{
			"a gate covers it from afar", agent + reader + `tasks {id: "c" gate: true state: TASK_STATE_SUCCEEDED}`,
			needs + `tasks {id: "c" needs: "b"}`, "",
		},
		{"its gate failed", agent + `tasks {id: "b" gate: true state: TASK_STATE_FAILED}`, needs, notRun},
		{
			"its command was blocked", agent + `tasks {id: "b" kind: TASK_KIND_COMMAND state: TASK_STATE_BLOCKED}`,
			needs, notRun,
		},
	} {
		var got []string
		for _, r := range Reservations(parse(t, &heddlev1.Run{}, tc.run), parse(t, &heddlev1.Plan{}, tc.plan)) {
			got = append(got, r.GetTask()+": "+r.GetConcern())
		}
		if strings.Join(got, "\n") != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
