package show

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxDetailed is how many tasks of one kind a summary goes into.
	maxDetailed  = 5
	tailLines    = 10
	maxTailWidth = 300
)

// Summary writes how a run with its tasks ended. tails returns the ends of the
// logs that best explain a failed task.
func (s Screen) Summary(run *heddlev1.Run, tails func(*heddlev1.Task) []string) {
	s.each(run, "failure", report.IsFailure, func(task *heddlev1.Task) {
		s.failure(run, task, tails(task))
	})
	s.each(run, "read-only task", func(task *heddlev1.Task) bool {
		// A repeat leaves behind what its check did the first time, which was told then if it mattered.
		return task.GetKeptFrom() == "" && task.GetFinalCheck() == nil && report.LastAttempt(task).GetDiscarded().GetTotal() > 0
	}, s.discarded)
	s.each(run, "unchanged task", func(task *heddlev1.Task) bool {
		return report.LastAttempt(task).GetUnchanged() != "" && task.GetContestant() == nil
	}, func(task *heddlev1.Task) {
		s.Say("%s changed nothing: %s", task.GetId(), plain.Line(report.LastAttempt(task).GetUnchanged()))
	})
	s.each(run, "task with candidates", func(task *heddlev1.Task) bool {
		return task.GetWinner() != ""
	}, func(task *heddlev1.Task) {
		s.Say("%s was won by %s. `heddle diff %s TASK` shows any candidate's change.",
			task.GetId(), task.GetWinner(), run.GetId())
	})
	s.each(run, "unconfirmed cleanup", func(task *heddlev1.Task) bool {
		return report.LastAttempt(task).GetCleanup() == heddlev1.Cleanup_CLEANUP_UNCONFIRMED
	}, func(task *heddlev1.Task) {
		a := report.LastAttempt(task)
		s.Say("The cleanup of %s is %s: its processes may still run on %s.",
			task.GetId(), words.Of(a.GetCleanup()), a.GetRunner())
	})
	s.lowerLevels(run)
	s.reservations(run, maxDetailed)
	state := failed
	if run.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED {
		state = succeeded
	}
	fmt.Fprintf(s, "\n%s\n", s.paint(state, headline(run, time.Time{})))
	if run.GetReason() != "" {
		s.Say("Reason: %s", plain.Line(run.GetReason()))
	}
	if text := usage.RunText(run); text != "" {
		s.Say("Usage: %s", text)
	}
	if text := report.DescribeDelivery(run); text != "" {
		s.Say("Delivered: %s", plain.Line(text))
	}
}

func (s Screen) lowerLevels(run *heddlev1.Run) {
	for _, note := range report.LowerLevels(run) {
		s.Say("\nNote: %s.", note)
	}
}

func (s Screen) each(run *heddlev1.Run, noun string, matches func(*heddlev1.Task) bool, write func(*heddlev1.Task)) {
	n := 0
	for _, task := range run.GetTasks() {
		if !matches(task) {
			continue
		}
		n++
		if n <= maxDetailed {
			s.Say("")
			write(task)
		}
	}
	if n > maxDetailed {
		s.Say("\nThe run's status lists %s.", words.Count(n-maxDetailed, "more "+noun))
	}
}

func (s Screen) failure(run *heddlev1.Run, task *heddlev1.Task, tails []string) {
	title := task.GetId() + " " + words.Of(task.GetState())
	if task.GetAllowFailure() {
		title += " (allowed)"
	}
	// The task's reason is the message's first line, unless it failed while waiting.
	message := report.LastAttempt(task).GetFailure().GetMessage()
	if !strings.HasPrefix(message, task.GetReason()) {
		message = task.GetReason()
	}
	first, rest, _ := strings.Cut(cmp.Or(message, task.GetReason()), "\n")
	fmt.Fprintf(s, "%s: %s\n", s.paint(failed, plain.Line(title)), plain.Line(first))
	// A message may quote the end of a log itself.
	tails = slices.DeleteFunc(tails, func(tail string) bool { return strings.Contains(rest, strings.TrimSpace(tail)) })
	for _, text := range append([]string{rest}, tails...) {
		text = strings.Trim(plain.Text(text), "\n")
		if text == "" {
			continue
		}
		lines := strings.Split(text, "\n")
		for _, line := range lines[max(0, len(lines)-tailLines):] {
			s.Say("  | %s", ansi.Truncate(line, maxTailWidth, "…"))
		}
	}
	if task.GetFinalCheck() != nil {
		s.Say("  This is the %s.", report.DescribeFinalCheck(task.GetFinalCheck()))
		s.Say("  `retry RUN TASK` does a task again, on top of the others' changes.")
	}
	if report.LastAttempt(task).GetFailure().GetKind() == heddlev1.FailureKind_FAILURE_KIND_SCOPE {
		s.Say("  A task may change only what its `writes` names, less what its `protect` names.")
		s.Say("  Paths under `scratch` may change too, and are then dropped. `retry --plan` takes a corrected plan.")
	}
	for _, other := range run.GetTasks() {
		if other != task && other.GetContestant().GetOf() != task.GetId() {
			continue
		}
		if command := report.AllowCommand(run.GetId(), other); command != "" {
			s.Say("  To see its work:  heddle diff %s %s", run.GetId(), other.GetId())
			s.Say("  To allow it:      %s", plain.Line(command))
		}
	}
}

// plainYAML matches the paths that need no quotes in a YAML list.
var plainYAML = regexp.MustCompile(`^[\w.][\w./-]*$`)

func (s Screen) discarded(task *heddlev1.Task) {
	sample := report.LastAttempt(task).GetDiscarded()
	paths := slices.Clone(sample.GetPaths())
	more := ""
	if n := sample.GetTotal() - uint32(len(paths)); n > 0 {
		more = fmt.Sprintf(" and %d more", n)
	}
	s.Say("%s is read-only, so what it changed was discarded: %s%s", task.GetId(), strings.Join(paths, ", "), more)
	if task.GetGate() {
		s.Say("  A gate cannot write; make the change in a task before it.")
		return
	}
	for i, path := range paths {
		if raw, err := strconv.Unquote(path); err == nil && path[0] == '"' {
			path = raw
		}
		// Folders are the best guess at the paths that the sample lacks.
		if more != "" {
			path, _, _ = strings.Cut(path, "/")
		}
		paths[i] = path
		if !plainYAML.MatchString(path) || strings.EqualFold(path, "null") {
			paths[i] = strconv.Quote(path)
		}
	}
	s.Say("  To keep it, add to the task:  writes: [%s]", strings.Join(slices.Compact(paths), ", "))
}
