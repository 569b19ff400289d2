package upkeep

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxTold is how many tasks a reply names.
	maxTold       = 10
	maxQuoteBytes = 600
)

// Declined is the reply to a cause that no round could be started for.
func Declined(round *Round, reason string) *record.Reply {
	cause := round.Cause
	// A conflict has one key whatever the base, so that a base which keeps moving brings no more replies.
	return &record.Reply{
		Key:  key("declined", strings.Join(cause.GetReviews(), " "), cause.GetRedCommit()),
		Text: fmt.Sprintf("Heddle cannot act on %s: %s", inert(round.Purpose), inert(reason)),
	}
}

// Stopped is the last reply, unless somebody delivers another run.
func Stopped(pull *heddlev1.PullRequest) *record.Reply {
	return &record.Reply{
		Key: key("stopped", pull.GetRun()),
		Text: fmt.Sprintf("Heddle has stopped the upkeep of this pull request, since %s. Its latest run is `%s`.",
			inert(pull.GetStopped()), pull.GetRun()),
	}
}

// Arrived follows the account of a run whose delivery did not finish.
func Arrived(push *record.Push) *record.Reply {
	return &record.Reply{
		Key:  key("arrived", push.GetRun()),
		Text: fmt.Sprintf("Run `%s` did push %s before it ended, so Heddle goes on from there.", push.GetRun(), push.GetCommit()),
	}
}

func key(kind string, parts ...string) string {
	return fmt.Sprintf("%s-%.16s", kind, digest.Of([]byte(strings.Join(parts, "\x00"))))
}

// Told returns the tasks that a reply tells of: those that failed or were an agent's in this
// run, and how many more there are. The run has its tasks.
func Told(run *heddlev1.Run) (tasks []*heddlev1.Task, more int) {
	var agents []*heddlev1.Task
	for _, task := range run.GetTasks() {
		switch {
		case task.GetKeptFrom() != "":
		case report.IsFailure(task):
			tasks = append(tasks, task)
		case report.IsAgent(task) && task.GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED:
			agents = append(agents, task)
		}
	}
	tasks = append(tasks, agents...)
	return tasks[:min(len(tasks), maxTold)], max(0, len(tasks)-maxTold)
}

// Account words what a round has done. answers has those of the tasks that are Told, by id.
func Account(reply *record.Reply, maxRounds uint32, run *heddlev1.Run, answers map[string]string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Heddle, round %d of %d, for %s: %s\n", reply.GetRound(), maxRounds, inert(reply.GetText()),
		outcome(reply, run))
	tasks, more := Told(run)
	if len(tasks) > 0 {
		text.WriteString("\n")
	}
	for _, task := range tasks {
		if report.IsFailure(task) {
			fmt.Fprintf(&text, "- **%s** failed: %s\n", inert(task.GetId()), inert(task.GetReason()))
		} else {
			fmt.Fprintf(&text, "- **%s**: %s\n", inert(task.GetId()), inert(answers[task.GetId()]))
		}
	}
	if more > 0 {
		fmt.Fprintf(&text, "- and %s\n", words.Count(more, "more task"))
	}
	fmt.Fprintf(&text, "\nRun `%s`: %s.", run.GetId(), cmp.Or(usage.Text(run.GetUsage()), "no tokens used"))
	if n := len(report.Concerns(run.GetReservations())); n > 0 {
		fmt.Fprintf(&text, " `heddle report %s` has %s.", run.GetId(), words.Count(n, "reservation"))
	}
	return text.String()
}

func outcome(reply *record.Reply, run *heddlev1.Run) string {
	switch commit := run.GetDelivered().GetCommit(); {
	case run.GetState() == heddlev1.RunState_RUN_STATE_FAILED && run.GetPassed():
		return fmt.Sprintf("%s. `heddle retry %s` delivers it again.", inert(run.GetReason()), run.GetId())
	case run.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED && run.GetPassed():
		return fmt.Sprintf("its delivery did not finish (%s). `heddle retry %s` tries that again.",
			inert(run.GetReason()), run.GetId())
	case run.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED:
		return fmt.Sprintf("nothing was delivered (%s). `heddle retry %s` goes on from there.",
			inert(run.GetReason()), run.GetId())
	case commit == "":
		return "nothing is left of the change, so nothing was pushed. This pull request can be closed."
	case commit == reply.GetCommit():
		return "it changed nothing."
	case run.GetRebase():
		return fmt.Sprintf("rebased, and pushed %s.", inert(commit))
	default:
		return fmt.Sprintf("pushed %s.", inert(commit))
	}
}

// inert makes anybody's text one short line that is no markup, no link and no command to
// a forge, and that mentions nobody. A backslash alone does not keep a forge from mentioning.
func inert(text string) string {
	const wordJoiner = "\u2060"
	text = plain.Shorten(strings.TrimSpace(text), maxQuoteBytes)
	return report.Escape(strings.NewReplacer("@", "@"+wordJoiner, "#", "#"+wordJoiner, "!", "!"+wordJoiner).Replace(text))
}
