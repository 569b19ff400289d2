package draft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	objective = "Add \"limits\": 10/s # per user\n- and tests"
	work      = "tasks:\n  - {id: a, prompt: Write limit.go., writes: [limit.go], verify: go vet}\n"
	sound     = work + "  - {id: g, needs: a, gate: true, prompt: Review limit.go.}\n"
)

// converse drafts with a model that gives these answers, and returns what it was told.
func converse(answers ...string) (draft *Draft, told []string, err error) {
	draft, err = Write(context.Background(), Brief{
		Objective: objective, Producers: []*heddlev1.Producer{{Name: "local", Model: "qwen3"}},
		Ask: func(_ context.Context, text string) (string, error) {
			told = append(told, text)
			if len(told) > len(answers) {
				return "", errors.New("the endpoint is down")
			}
			return answers[len(told)-1], nil
		},
		Preflight: func(file []byte) (*heddlev1.Plan, error) { return plan.Parse("plan", file, plan.Options{}) },
		SentBack:  func([]string) {},
	})
	return draft, told, err
}

func TestPlanIsFoundHoweverItIsAnswered(t *testing.T) {
	const quoting = "  - id: q\n    writes: []\n    prompt: |\n      Explain this in limit.go:\n      ```go\n" +
		"      tasks++\n      ```\n"
	for _, answer := range []string{
		sound, sound + quoting,
		"Here it is:\n```yaml\nobjective: my own words\n" + sound + quoting + "```\nThen run:\n```sh\nheddle run\n```",
		"```\n" + sound,
		`{"tasks": [{"id": "a", "prompt": "Write limit.go.", "writes": ["limit.go"], "verify": "true"}, {"id": "g", "needs": ["a"], "gate": true, "run": "true"}]}`,
		instructions,
	} {
		draft, told, err := converse(answer)
		if err != nil || len(told) != 1 || draft.Plan.GetObjective() != objective ||
			!strings.Contains(string(draft.File), "\ntasks:\n  - ") {
			t.Errorf("%s\ngave %v and %v, after %q", answer, draft, err, told[1:])
		}
	}
}

func TestWhatGoesBackToTheModel(t *testing.T) {
	for answer, want := range map[string]string{
		"I would start with the limiter.":                     "plan:1:",
		sound + "  - {id: b, needs: c, run: x}\n":             `plan:4: task "b": needs names the unknown task "c"`,
		sound + "  - {id: b, prompt: Document the above.}\n":  `task b leans on "the above"`,
		sound + "  - {id: b, run: x, writes: /etc}\n":         "task b writes an absolute path",
		"workspace: {path: /, mode: direct}\n" + sound:        "may not set workspace",
		sound + "  - {id: b, prompt: Read., model: opus}\n":   "task b names a model that no producer has",
		"workspace: {shared: {}, setup: x}\n" + sound:         "may not set workspace",
		"deliver: {branch: b}\n" + sound:                      "may not set deliver",
		"defaults: {sandbox: off}\n" + sound:                  "task a, g asks for sandbox: off",
		sound + "  - {id: b, run: x, secrets: [AWS_KEY]}\n":   "task b asks for secrets: AWS_KEY",
		"Workspace: /\n" + sound:                              "may not set workspace",
		"<<: {profile: {name: p}}\n" + sound:                  "may not set profile",
		work:                                                  "no gate judges task a",
		strings.Replace(sound, " writes: [limit.go],", "", 1): "task a claims the whole workspace",
		strings.Replace(sound, ", verify: go vet", "", 1):     "no command checks the work",
	} {
		draft, told, err := converse(answer, sound)
		if err != nil || len(told) != 2 || !strings.Contains(told[1], want) || draft.Weaknesses != nil {
			t.Errorf("%s\ngave %v, after %q, want %s", answer, err, told[1:], want)
		}
	}
}

func TestAPlanMayShareFilesAsItsInstructionsSay(t *testing.T) {
	const answer = "workspace: {shared: {CHANGELOG.md: union}}\n" + sound
	if draft, told, err := converse(answer); err != nil || len(draft.Plan.GetWorkspace().GetShared()) != 1 {
		t.Errorf("got %v and %v, after %q", draft, err, told[1:])
	}
	file, err := complete(answer, "Work.", "../shop")
	if want := "workspace: {path: ../shop, shared: {CHANGELOG.md: union}}\n"; err != nil || !strings.Contains(string(file), want) {
		t.Errorf("got %s and %v, want %s", file, err, want)
	}
}

func TestWeakPlanStandsButAFaultyOneDoesNot(t *testing.T) {
	for _, answers := range [][]string{{work, work}, {work}, {work, "no", "no", "no"}} {
		if draft, _, err := converse(answers...); err != nil || len(draft.Weaknesses) != 1 {
			t.Errorf("%q gave %v and %v", answers, draft, err)
		}
	}
	_, told, err := converse(slices.Repeat([]string{"tasks: []"}, 2*maxRounds)...)
	if _, refused := errors.AsType[*RefusedError](err); !refused || len(told) != maxRounds {
		t.Errorf("%d answers gave %v", len(told), err)
	}
}

func TestOutlineOfALargeWorkspaceShowsAllItsFolders(t *testing.T) {
	var files []string
	for i := range 5000 {
		files = append(files, fmt.Sprintf("src/p%d/f%d.go", i/1000, i))
	}
	if got, want := outline(append(files, "zz.md")), "src/p0/\nsrc/p1/\nsrc/p2/\nsrc/p3/\nsrc/p4/\nzz.md\n"; got != want {
		t.Errorf("got %.200q", got)
	}
}
