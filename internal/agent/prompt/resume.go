package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what an agent is told when it goes on in a conversation: only what is new to it.

// Told stands for what a conversation holds of its prompts, with one short digest for each piece.
type Told []string

func pieceOf(text string) string { return digest.Of([]byte(text)).String()[:16] }

func (t Told) has(text string) bool { return slices.Contains(t, pieceOf(text)) }

// ToldBy returns what an agent knows once it has had Build or Resume of in.
func ToldBy(in Input) (told Told) {
	pieces := []string{in.LastFailure, in.Mending.section()}
	for _, s := range standing(in) {
		pieces = append(pieces, s.body)
	}
	for _, h := range in.Handoffs {
		pieces = append(pieces, handoff(h))
	}
	for _, m := range in.Messages {
		pieces = append(pieces, numbered(m))
	}
	for _, piece := range pieces {
		told = append(told, pieceOf(piece))
	}
	return told
}

// numbered tells a message from an earlier one with the same words.
func numbered(m *heddlev1.Message) string { return fmt.Sprint(m.GetNumber(), " ", m.GetText()) }

// Return is how things stand between an agent and its conversation.
type Return struct {
	Told Told
	// SameAttempt and SameRound say that its latest turn was in this one.
	SameAttempt, SameRound bool
	// OutOfQuota says that this turn was ended by its provider's limit, and Asked that it ended with a question.
	OutOfQuota, Asked bool
	// MovedTo is the path of its folder, if it knew that by another.
	MovedTo string
	conversation.Difference
	// Others are the landings of the Difference that are not its own.
	Others []Landed
}

// Landed is the change of another task.
type Landed struct {
	Task      string
	TakesBack bool
	Paths     []string
}

type titled struct{ title, body string }

// standing are the sections that hold until they are replaced.
func standing(in Input) []titled {
	return []titled{
		{"Objective of the whole plan", in.Objective},
		{"Your task", in.Task.GetPrompt()},
		{"Your scope", scope(in)},
		{"Tasks to plan", in.Planning.section(in.Task)},
		{"Skills", in.Skills.section()},
		{"Your answer", answerInstructions(in)},
	}
}

// Resume returns the next message of a conversation that began with Build.
func Resume(in Input, back Return) string {
	var out strings.Builder
	section := func(title, body string) { writeSection(&out, title, body) }
	out.WriteString(back.opening() + " Only what is new follows. All else that you were told still holds.\n")
	for _, s := range standing(in) {
		if !back.Told.has(s.body) {
			section(s.title+", as it is now", s.body)
		}
	}
	unseen := slices.DeleteFunc(slices.Clone(in.Handoffs), func(h *heddlev1.Handoff) bool {
		return back.Told.has(handoff(h))
	})
	section("Earlier tasks", handoffs(unseen, 0))
	if !back.SameRound {
		section("What to change now", revision(in.Revision))
		section("Rework", findings(in.Findings))
		if in.Findings == nil && in.Revision == nil && in.LastFailure == "" {
			section("Another round", "This task is to be done again, on the files as they are now. "+
				"Keep what is still right, and bring the rest up to date.")
		}
	}
	if !back.SameAttempt {
		// Neither of those counts as a failure, so one that it knows is an older attempt's.
		if !back.OutOfQuota && !back.Asked || !back.Told.has(in.LastFailure) {
			section("Your last attempt", lastFailure(in))
		}
		section("Your folder", back.folder(in))
	}
	unheard := slices.DeleteFunc(slices.Clone(in.Messages), func(m *heddlev1.Message) bool {
		return back.Told.has(numbered(m))
	})
	section("Messages", messages(unheard, false))
	if back.Asked && !back.SameAttempt && !answered(unheard) && in.MayAsk {
		section("Your question", "It got no answer. If nothing here settles it and you still cannot go on, ask it again.")
	}
	if m := in.Mending; m != nil && !back.Told.has(m.section()) {
		section("What to put right", (&Mending{Strays: m.Strays, PlanFaults: m.PlanFaults}).section())
	}
	section("When you have finished", "Give your whole answer again, in the form that you were asked for. "+
		"It replaces any that you gave before.")
	return out.String()
}

func (r Return) opening() string {
	switch {
	case r.SameAttempt:
		return "Go on with your task. Your folder is as you left it, but what you had running has been ended, " +
			"and $TMPDIR is empty."
	case r.OutOfQuota:
		return "Your model's provider had reached a limit. Go on with your task."
	}
	return "You are back at your task."
}

func (r Return) folder(in Input) string {
	var out strings.Builder
	if r.MovedTo != "" {
		out.WriteString("It is at another path now, so use this one in place of the old:\n" + list([]string{r.MovedTo}))
	}
	switch in.Mode {
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT:
		out.WriteString(r.checkout(in))
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE:
		out.WriteString("It starts empty again, so all the files that you made are gone.\n")
	default:
		out.WriteString("Your edits are still in it. Others may have changed files since, so read one again before you edit it.\n")
	}
	out.WriteString("What you had running has been ended, and your temporary files are gone.\n")
	if len(in.Task.GetArtifacts()) > 0 {
		out.WriteString("So may be the files that you must produce. Make sure that they are there again.\n")
	}
	if in.Planning.File != "" {
		out.WriteString("The file with the tasks that you planned is gone too. Write it again.\n")
	}
	if len(in.Skills.Named)+len(in.Skills.Others) > 0 {
		out.WriteString("Load a skill again if you need its files.\n")
	}
	return out.String()
}

func (r Return) checkout(in Input) string {
	var out strings.Builder
	out.WriteString("It is a new checkout, without your commits, and without files that are ignored or scratch.\n")
	if r.Rebased {
		out.WriteString("The project itself has moved on, so any file may differ from what you have read.\n")
	}
	if r.Undone {
		out.WriteString("Some changes of tasks that it had are no longer in it.\n")
	}
	if len(r.Others) > 0 {
		out.WriteString("These tasks have changed files since. Read those again before you rely on them:\n")
		var lines []string
		for _, landed := range r.Others {
			lines = append(lines, landed.String())
		}
		out.WriteString(list(lines))
	}
	if len(r.Gone) > 0 {
		out.WriteString("Your edits to these paths are gone. Make again those that are needed and in your scope:\n" + list(r.Gone))
	}
	if len(r.Altered) > 0 {
		out.WriteString("These paths, which you edited, are not as you left them. Read them again:\n" + list(r.Altered))
	}
	switch {
	case r.Unlisted:
		out.WriteString("Not all of your edits could be followed, so look at a file before you rely on it.\n")
	case in.CheckpointDiff != "": // What is missing follows.
	case len(r.Gone)+len(r.Altered) > 0:
		out.WriteString("Any other edit of yours is still there.\n")
	default:
		out.WriteString("None of your edits to the project's files is gone.\n")
	}
	if in.CheckpointDiff != "" {
		out.WriteString("These edits of yours are not in the folder, because others have changed those files. " +
			"Make them again where they are still needed, and keep what the others did:\n" +
			plain.Fenced(plain.Shorten(in.CheckpointDiff, MaxCheckpoint)))
	}
	return out.String()
}

func (l Landed) String() string {
	what := cmp.Or(l.Task, "a task")
	if l.TakesBack {
		what += ", whose change was taken back"
	}
	return fmt.Sprintf("%s: %s", what, manifest.List(l.Paths))
}
