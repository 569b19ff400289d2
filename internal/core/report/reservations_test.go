package report

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestReservationsOfARun(t *testing.T) {
	const (
		ended  = `state: RUN_STATE_SUCCEEDED min_models_required: 2 `
		ranA   = `tasks {kind: TASK_KIND_PRODUCER attempts {routing {ran {model: "a"}}}} `
		tooFew = ":the run used 1 distinct model, fewer than the 2"
	)
	for text, want := range map[string]string{
		ended + ranA + ranA: tooFew,
		ended + ranA +
			`tasks {kind: TASK_KIND_PRODUCER attempts {routing {resolved {model: "b"}}}}`: "",
		ended + ranA +
			`tasks {kind: TASK_KIND_PRODUCER attempts {routing {resolved {model: "b"}} failure {}}}`: tooFew,
		ended + ranA +
			`tasks {kind: TASK_KIND_PRODUCER attempts {votes {routing {ran {model: "b"}} verdict: VERDICT_FAIL}}}`: "",
		ended + `tasks {attempts {}}`: "",
		`state: RUN_STATE_RUNNING min_models_required: 2 ` +
			ranA: "",
		`tasks {id: "a" state: TASK_STATE_FAILED allow_failure: true reason: "exit 3"}`:                                             "a:an allowed failure, so the run lacks this work: exit 3.",
		`tasks {id: "a" state: TASK_STATE_FAILED} tasks {state: TASK_STATE_SUCCEEDED allow_failure: true}`:                          "",
		`tasks {kind: TASK_KIND_TOOL attempts {landing: 1}}`:                                                                        ":the run's plan could not be read",
		`budget {usd: 1} usage {input_tokens: 1}`:                                                                                   ":tokens were used at an unknown price",
		`budget {usd: 1} usage {input_tokens: 1 cost_usd: 0}`:                                                                       "",
		`tasks {id: "a" reservations {concern: "x"} attempts {reservations {concern: "y"}} attempts {reservations {concern: "y"}}}`: "a:x a:y.",
	} {
		run := &heddlev1.Run{}
		if err := prototext.Unmarshal([]byte(text), run); err != nil {
			t.Fatal(err)
		}
		var found []string
		for _, r := range Reservations(run, nil) {
			found = append(found, r.GetTask()+":"+r.GetConcern())
		}
		if got := strings.Join(found, " ") + "."; !strings.HasPrefix(got, want) || want == "" && found != nil {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
