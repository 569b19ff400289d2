package prompt

import (
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestResumeHasOnlyWhatIsNew(t *testing.T) {
	before := func() Input {
		return Input{
			Objective: "The objective.", Task: &heddlev1.TaskSpec{Work: &heddlev1.TaskSpec_Prompt{Prompt: "The task."}},
			Mode:        heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT,
			Handoffs:    []*heddlev1.Handoff{{Task: "a", Answer: "The first report."}},
			Findings:    &heddlev1.Handoff{Answer: "The findings."},
			LastFailure: "The failure.",
			Messages:    []*heddlev1.Message{{Number: 1, Text: "The message."}},
		}
	}
	all := []string{
		"The objective.", "The task.", "The first report.", "The findings.", "The failure.", "The message.", "# Your scope",
		"# Your folder", "# Your answer", "Another task.", "Another report.", "Another failure.",
	}
	again := func(in *Input) { in.Messages = append(in.Messages, &heddlev1.Message{Number: 2, Text: "The message."}) }
	for name, tc := range map[string]struct {
		back   Return
		change func(*Input)
		want   string
	}{
		"a message with the same words": {Return{SameAttempt: true, SameRound: true}, again, "The message."},
		"the same failure again":        {Return{SameRound: true}, nil, "The failure. # Your folder"},
		"a quota":                       {Return{SameRound: true, OutOfQuota: true}, nil, "# Your folder"},
		"an answer":                     {Return{SameRound: true, Asked: true}, again, "The message. # Your folder"},
		"a question that timed out": {
			Return{SameRound: true, Asked: true}, func(in *Input) { in.LastFailure = "Another failure." },
			"Another failure. # Your folder",
		},
		"the same findings again": {Return{}, func(in *Input) { in.LastFailure = "" }, "The findings. # Your folder"},
		"a corrected plan": {Return{SameRound: true}, func(in *Input) {
			in.Task = &heddlev1.TaskSpec{Work: &heddlev1.TaskSpec_Prompt{Prompt: "Another task."}, Scratch: []string{"x"}}
			in.Handoffs = append(in.Handoffs, &heddlev1.Handoff{Task: "b", Answer: "Another report."})
		}, "Another task. # Your scope Another report. The failure. # Your folder"},
	} {
		in := before()
		if tc.change != nil {
			tc.change(&in)
		}
		tc.back.Told = ToldBy(before())
		got := Resume(in, tc.back)
		for _, part := range all {
			if n, want := strings.Count(got, part), strings.Count(tc.want, part); n != want {
				t.Errorf("%s: %q comes %d times, want %d:\n%s", name, part, n, want, got)
			}
		}
	}
}

func TestResumeDoesNotDenyThatEditsAreMissing(t *testing.T) {
	in := Input{Task: &heddlev1.TaskSpec{}, Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, CheckpointDiff: "+mine"}
	got := Resume(in, Return{Told: ToldBy(in)})
	if !strings.Contains(got, "+mine") || strings.Contains(got, "None of your edits") {
		t.Errorf("got:\n%s", got)
	}
}
