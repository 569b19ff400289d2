package adapter

import (
	"fmt"
	"io"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestStoppedAndRefusedWorkIsNoPlainSuccess(t *testing.T) {
	claudeCall := func(id, name string) string {
		return fmt.Sprintf(`{"type":"assistant","message":{"content":[{"type":"tool_use","id":%q,"name":%q}]}}`, id, name)
	}
	started := func(kind string) string {
		return `{"type":"system","subtype":"task_started","task_id":"j","description":"build","task_type":"` + kind + `"}`
	}
	ended := func(status string) string {
		return `{"type":"system","subtype":"task_notification","task_id":"j","status":"` + status + `"}`
	}
	process := func(status string) string {
		return `{"type":"tool_use","part":{"state":{"input":{"command":"serve"},"metadata":{"processID":"p","status":"` +
			status + `"}}}}`
	}
	codexItem := func(event, fields string) string { return `{"type":"item.` + event + `","item":{` + fields + `}}` }
	subAgent := func(status string) string {
		return codexItem("completed", `"prompt":"part","agents_states":{"a":{"status":"`+status+`"}}`)
	}
	const (
		result   = `{"type":"result","result":"Done."}`
		denial   = `{"type":"result","result":"Done.","permission_denials":[{"tool_name":"Bash","tool_use_id":"1"}]}`
		stopped  = `{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1"}]}}`
		denied   = `{"type":"tool_use","part":{"tool":"bash","state":{"error":"a rule which prevents you from it"}}}`
		command  = `"id":"item_1","type":"command_execution","command":"serve"`
		codexEnd = `{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}` + "\n" + `{"type":"turn.completed"}`
	)
	answer := step("Done.", "stop")
	for _, tc := range []struct {
		name, tool           string
		events               []string
		problem, reservation string
	}{
		{"stopped at exit", "claude", []string{started("local_agent"), result, ended("stopped")}, "sub-agent `build`", ""},
		{"failed sub-agent", "claude", []string{started("local_agent"), ended("failed"), result}, "sub-agent `build`", ""},
		{"failed command", "claude", []string{started("local_bash"), ended("failed"), result}, "", ""},
		{"worked on", "claude", []string{started("local_bash"), ended("stopped"), claudeCall("2", "Bash"), result},
			"", "job `build`"},
		{"own stop", "claude", []string{started("local_bash"), claudeCall("1", "TaskStop"), ended("stopped"), result}, "", ""},
		{"own stop of another", "claude",
			[]string{started("local_bash"), claudeCall("1", "TaskStop"), stopped, ended("stopped"), result}, "job `build`", ""},
		{"refusal in an earlier turn", "claude", []string{claudeCall("1", "Bash"), denial, claudeCall("2", "Read"), result},
			"", "refused Bash"},
		{"filtered once", "claude", []string{`{"type":"user","refusal_retry":true}`, result}, "", "content filter"},
		{"last call denied", "opencode", []string{denied, answer}, `permission to use "bash"`, "refused bash"},
		{"earlier call denied", "opencode", []string{denied, `{"type":"tool_use"}`, answer}, "", "refused bash"},
		{"process runs", "kilo", []string{process("running"), answer}, "`serve`", ""},
		{"process stopped", "kilo", []string{process("running"), process("stopped"), answer}, "", ""},
		{"command runs", "codex", []string{codexItem("started", command), codexEnd}, "`serve`", ""},
		{"command with a long output", "codex", []string{codexItem("started", command),
			codexItem("completed", command+`,"aggregated_output":"`+strings.Repeat("x", maxEvent)+`"`), codexEnd}, "", ""},
		{"sub-agent runs", "codex", []string{subAgent("pending_init"), codexEnd}, "`part`", ""},
		{"sub-agent ended", "codex", []string{subAgent("pending_init"), subAgent("completed"), codexEnd}, "", ""},
		{"refused", Builtin, []string{`{"type":"call_started","tool":"read","text":"../x"}`,
			`{"type":"call_ended","refused":true}`, `{"type":"result","text":"Done."}`}, "", "read `../x`"},
	} {
		var r Request
		if tc.tool == Builtin {
			r.Producer = &heddlev1.Producer{BaseUrl: "http://127.0.0.1:1", Model: "m"}
		}
		session := start(t, tc.tool, r)
		_, _ = io.WriteString(session.Stdout, strings.Join(tc.events, "\n"))
		got := session.Conclude(Exit{})
		var concerns string
		for _, reservation := range got.Reservations {
			concerns += reservation.GetConcern()
		}
		matches := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if !matches(got.Problem, tc.problem) || !matches(concerns, tc.reservation) {
			t.Errorf("%s, %s: the problem is %q, and the reservations are %q", tc.tool, tc.name, got.Problem, concerns)
		}
	}
}

func TestOnlyClaudesNewFilesGoAndOnlyFromACheckout(t *testing.T) {
	for _, disposable := range []bool{true, false} {
		dir := project(t, map[string]string{".claude/worktrees/old/a": "a", ".claude/scheduled_tasks.json": "{}"})
		session := start(t, "claude", Request{Dir: dir, Disposable: disposable})
		writeFiles(t, dir, map[string]string{
			".claude/worktrees/new/a": "a", ".claude/scheduled_tasks.lock": "1", ".claude/skills/s.md": "work",
		})
		session.Conclude(Exit{})
		for name, want := range map[string]bool{
			"worktrees/old/a": true, "scheduled_tasks.json": true, "skills/s.md": true,
			"worktrees/new": !disposable, "scheduled_tasks.lock": !disposable,
		} {
			if exists(dir+"/.claude/"+name) != want {
				t.Errorf("disposable %v: %s is there: %v", disposable, name, !want)
			}
		}
	}
}
