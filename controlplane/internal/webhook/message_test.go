package webhook

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

func TestWhatAPostSays(t *testing.T) {
	const (
		run = `time {seconds: 90} run {id: "r" name: "nightly" owner: "ada" state: RUN_STATE_SUCCEEDED
			workspace {mode: WORKSPACE_MODE_SNAPSHOT} `
		failedAgent = `tasks {kind: TASK_KIND_TOOL state: TASK_STATE_FAILED allow_failure: true} `
		goodAgent   = `tasks {kind: TASK_KIND_TOOL state: TASK_STATE_SUCCEEDED} `
	)
	for _, tc := range []struct{ name, notice, text, fields string }{
		{
			"a pull request",
			run + `trigger: "morning" head: 1 counts {total: 2 succeeded: 2} usage {input_tokens: 9 cost_usd: 1}
				delivered {commit: "c" pull_request: 4 url: "https://example.com/pulls/4"}
				reservations {task: "a" concern: "@all unchecked"} reservations {task: "b" concern: "@all unchecked"}}`,
			"Run r (nightly, by ada, trigger morning) succeeded after 1m30s (9 tokens in, 0 out, $1.0000)\n" +
				"Tasks: 2 of 2 done\nPull request: https://example.com/pulls/4\n1 reservation:\n- a, b: @\u2060all unchecked",
			`"trigger":"morning" "url":"https://example.com/pulls/4" "cost_usd":1 "succeeded":2 "unchanged":false`,
		},
		{
			"every agent failed",
			run + failedAgent + `tasks {kind: TASK_KIND_TOOL state: TASK_STATE_SUCCEEDED gate: true}
				counts {total: 2 succeeded: 1 failed: 1}}`,
			"Run r (nightly, by ada) ended after 1m30s, but all its agents failed, which allow_failure lets pass\n" +
				"Tasks: 1 of 2 done, 1 failed\nIt changed nothing.",
			`"all_agents_failed":true "unchanged":true "reservations":[]`,
		},
		{
			"one agent failed",
			run + failedAgent + goodAgent + `head: 1 counts {total: 2 succeeded: 1 failed: 1}}`,
			"Run r (nightly, by ada) succeeded after 1m30s, with 1 allowed failure\nTasks: 1 of 2 done, 1 failed",
			`"all_agents_failed":false`,
		},
		{
			"changes that undo each other", run + `head: 2 counts {total: 2 succeeded: 2} delivered {branch: "b"}}`,
			"Run r (nightly, by ada) succeeded after 1m30s\nTasks: 2 of 2 done\nIt changed nothing.", `"unchanged":true`,
		},
		{
			"a trigger's problem", `trigger {spec {name: "fix"} owner: "ada"} issue: 7 problem: "<eve> edited it"`,
			"Trigger fix (by ada) does not fire for issue 7: &lt;eve&gt; edited it", `"type":"trigger.problem" "issue":7`,
		},
		{
			"the end of upkeep", `pull_request {number: 4 owner: "ada" stopped: "it is so" url: "https://example.com/4"}`,
			"The upkeep of pull request 4 (by ada) has stopped, since it is so: https://example.com/4",
			`"type":"upkeep.stopped" "pull_request":4`,
		},
	} {
		notice := &record.Notice{}
		if err := prototext.Unmarshal([]byte(tc.notice), notice); err != nil {
			t.Fatal(err)
		}
		m := messageOf(nil, notice)
		if m.Text != tc.text {
			t.Errorf("%s: the text is %q", tc.name, m.Text)
		}
		body, err := json.Marshal(m)
		for field := range strings.FieldsSeq(tc.fields) {
			if !strings.Contains(string(body), field) {
				t.Errorf("%s: %s is not in %s (%v)", tc.name, field, body, err)
			}
		}
	}
}
