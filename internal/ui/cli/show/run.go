package show

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	waiting   = heddlev1.TaskState_TASK_STATE_WAITING
	running   = heddlev1.TaskState_TASK_STATE_RUNNING
	succeeded = heddlev1.TaskState_TASK_STATE_SUCCEEDED
	failed    = heddlev1.TaskState_TASK_STATE_FAILED
	blocked   = heddlev1.TaskState_TASK_STATE_BLOCKED
	cancelled = heddlev1.TaskState_TASK_STATE_CANCELLED
)

var colors = map[heddlev1.TaskState]ansi.BasicColor{running: ansi.Cyan, succeeded: ansi.Green, failed: ansi.Red}

// paint colours text by a task's state.
func (s Screen) paint(state heddlev1.TaskState, text string) string {
	if !s.Color {
		return text
	}
	return ansi.Style{}.ForegroundColor(cmp.Or(colors[state], ansi.Yellow)).Styled(text)
}

// tally counts tasks by state.
type tally map[heddlev1.TaskState]uint32

func tallyOf(c *heddlev1.TaskCounts) tally {
	return tally{
		waiting: c.GetWaiting(), running: c.GetRunning(), succeeded: c.GetSucceeded(),
		failed: c.GetFailed(), blocked: c.GetBlocked(), cancelled: c.GetCancelled(),
	}
}

func (t tally) total() (sum uint32) {
	for _, count := range t {
		sum += count
	}
	return sum
}

func (t tally) String() string {
	var parts []string
	for _, state := range []heddlev1.TaskState{succeeded, failed, blocked, cancelled, running, waiting} {
		if t[state] > 0 {
			parts = append(parts, fmt.Sprint(t[state], " ", words.Of(state)))
		}
	}
	return strings.Join(parts, ", ")
}

func span(start, end *timestamppb.Timestamp, now time.Time) string {
	if end != nil {
		now = end.AsTime()
	}
	return plain.Duration(now.Sub(start.AsTime()))
}

// headline is a run's state in one line.
func headline(run *heddlev1.Run, now time.Time) string {
	line := fmt.Sprintf("Run %s (%s) %s after %s: %s", run.GetId(), run.GetName(), words.Of(run.GetState()),
		span(run.GetSubmittedAt(), run.GetFinishedAt(), now), tallyOf(run.GetCounts()))
	return plain.Line(line)
}

func budget(run *heddlev1.Run) string {
	var parts []string
	if tokens := run.GetBudget().GetTokens(); tokens > 0 {
		parts = append(parts, humanize.Comma(tokens)+" tokens")
	}
	if usd := run.GetBudget().GetUsd(); usd > 0 {
		parts = append(parts, "$"+humanize.Ftoa(usd))
	}
	return strings.Join(parts, ", ")
}

// levels counts a run's attempts by their sandbox's level, as in "full" or "3 full, 1 none".
func levels(run *heddlev1.Run) string {
	counts := map[heddlev1.SandboxLevel]int{}
	for _, task := range run.GetTasks() {
		for _, a := range task.GetAttempts() {
			counts[a.GetSandbox()]++
		}
	}
	delete(counts, heddlev1.SandboxLevel_SANDBOX_LEVEL_UNSPECIFIED)
	var parts []string
	for _, level := range slices.Backward(slices.Sorted(maps.Keys(counts))) {
		if len(counts) == 1 {
			return words.Of(level)
		}
		parts = append(parts, fmt.Sprint(counts[level], " ", words.Of(level)))
	}
	return strings.Join(parts, ", ")
}

var continuing = map[string]string{"retries": "retry of", "rebases": "rebase of", "revises": "revision of"}

// Status writes a run, with a row for each task and one for each earlier attempt.
func (s Screen) Status(run *heddlev1.Run, now time.Time) {
	s.Say("%s", headline(run, now))
	facts := [][]string{
		{"reason", run.GetReason()},
		{"submitted", fmt.Sprintf("%s by %s", run.GetSubmittedAt().AsTime().Local().Format(time.DateTime), run.GetOwner())},
		{"workspace", fmt.Sprintf("%s (%s)", plan.Place(run.GetWorkspace()), words.Of(run.GetWorkspace().GetMode()))},
		{"trigger", run.GetTrigger()},
		{continuing[report.Continues(run)], run.GetRetryOf()},
		{"delivered", report.DescribeDelivery(run)},
		{"profile", run.GetProfile()},
		{"usage", usage.RunText(run)},
		{"budget", budget(run)},
		{"sandbox", levels(run)},
		{"trace", run.GetTraceId()},
	}
	s.Table(slices.DeleteFunc(facts, func(fact []string) bool { return fact[1] == "" }))
	rows := [][]string{{"TASK", "STATE", "ATTEMPT", "RUNNER", "TIME", "NOTE"}}
	row := func(task, state string, a *heddlev1.Attempt, note string) {
		if a == nil {
			rows = append(rows, []string{task, state, "-", "-", "-", note})
			return
		}
		if a.GetCleanup() == heddlev1.Cleanup_CLEANUP_UNCONFIRMED {
			note += " (cleanup " + words.Of(a.GetCleanup()) + ")"
		}
		number := fmt.Sprint(a.GetNumber())
		if a.GetRound() > 1 {
			number += fmt.Sprintf(" (round %d)", a.GetRound())
		}
		rows = append(rows, []string{
			task, state, number, cmp.Or(a.GetRunner(), a.GetDecidedBy()),
			span(a.GetStartedAt(), a.GetFinishedAt(), now), note,
		})
	}
	for _, task := range run.GetTasks() {
		row(task.GetId(), words.Of(task.GetState()), report.LastAttempt(task), note(task))
		for i := len(task.GetAttempts()) - 2; i >= 0; i-- {
			why := words.Reason(task.GetAttempts()[i].GetFailure().GetMessage())
			if task.GetAttempts()[i].GetHeld() {
				why = "done, and held for a merge"
			}
			row("", "", task.GetAttempts()[i], why)
		}
	}
	s.Say("")
	s.Table(rows)
	s.routing(run)
	s.lowerLevels(run)
	s.reservations(run, len(run.GetReservations()))
}

func note(task *heddlev1.Task) string {
	var parts []string
	if check := task.GetFinalCheck(); check != nil {
		parts = append(parts, report.DescribeFinalCheck(check))
	}
	if contest := report.DescribeContest(task); contest != "" {
		parts = append(parts, contest)
	}
	if task.GetReason() != "" {
		parts = append(parts, task.GetReason())
	}
	if task.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED {
		parts = append(parts, "verdict "+words.Of(task.GetVerdict()))
	}
	if task.GetState() == failed && task.GetAllowFailure() && task.GetContestant() == nil {
		parts = append(parts, "allowed to fail")
	}
	last := report.LastAttempt(task)
	if last.GetLanding() > 0 {
		parts = append(parts, "changed "+words.Count(last.GetChanged().GetTotal(), "path"))
	} else if n := last.GetDiscarded().GetTotal(); n > 0 && task.GetFinalCheck() == nil {
		parts = append(parts, "read-only, so its change to "+words.Count(n, "path")+" was discarded")
	}
	if last.GetUnchanged() != "" {
		parts = append(parts, "unchanged: "+last.GetUnchanged())
	}
	if last.GetLeftOut().GetTotal() > 0 {
		parts = append(parts, "left out "+report.DescribeSample(last.GetLeftOut()))
	}
	if refused := last.GetNetwork().GetRefused(); len(refused) > 0 {
		parts = append(parts, "was refused "+plain.Some(refused))
	}
	if last.GetMerges() && last.GetLanding() > 0 {
		parts = append(parts, "merged shared files")
	}
	if n := len(task.GetMessages()); n > 0 {
		parts = append(parts, "was sent "+words.Count(n, "message"))
	}
	if last.GetSecondChance() != "" {
		parts = append(parts, "had a second chance")
	}
	if text := report.DescribeConversation(last); text != "" {
		parts = append(parts, text)
	}
	if last.GetResumed() {
		parts = append(parts, "resumed from its checkpoint")
	}
	if text := usage.Text(task.GetUsage()); text != "" {
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

// Runs writes a table of runs.
func (s Screen) Runs(runs []*heddlev1.Run, now time.Time) {
	rows := [][]string{{"RUN", "NAME", "STATE", "SUBMITTED", "TIME", "OWNER", "COST", "TASKS"}}
	for _, run := range runs {
		rows = append(rows, []string{
			run.GetId(), run.GetName(), words.Of(run.GetState()), ago(run.GetSubmittedAt(), now),
			span(run.GetSubmittedAt(), run.GetFinishedAt(), now), run.GetOwner(), cost(run),
			tallyOf(run.GetCounts()).String(),
		})
	}
	s.Table(rows)
}

// cost is the run's own, so that a list adds up.
func cost(run *heddlev1.Run) string {
	if spent := usage.SpentOf(run.GetUsage()); !usage.Nothing(spent) {
		return usage.Cost(spent)
	}
	return "-"
}

func ago(then *timestamppb.Timestamp, now time.Time) string {
	return humanize.RelTime(then.AsTime(), now, "ago", "from now")
}

// Event writes one entry of a journal.
func (s Screen) Event(e *heddlev1.Event) {
	parts := []string{words.Of(e.GetKind())}
	add := func(present bool, text string) {
		if present {
			parts = append(parts, text)
		}
	}
	add(e.GetTask() != "", e.GetTask())
	add(e.GetAttempt() > 0, fmt.Sprint("attempt ", e.GetAttempt()))
	add(e.GetRound() > 1, fmt.Sprint("round ", e.GetRound()))
	add(e.GetRunner() != "", "on "+e.GetRunner())
	add(e.GetProducer() != "", "with "+e.GetProducer())
	add(e.GetSkill() != nil, fmt.Sprintf("%s (%.12s)", report.SkillName(e.GetSkill()), e.GetSkill().GetSha256()))
	add(e.GetTermination() != heddlev1.Termination_TERMINATION_UNSPECIFIED &&
		e.GetKind() == heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED, words.Of(e.GetTermination()))
	add(e.GetKind() == heddlev1.EventKind_EVENT_KIND_TASK_FINISHED, words.Of(e.GetTaskState()))
	add(e.GetKind() == heddlev1.EventKind_EVENT_KIND_RUN_FINISHED, words.Of(e.GetRunState()))
	add(e.GetActor() != "", "by "+e.GetActor())
	add(e.GetReason() != "", e.GetReason())
	s.Say("%4d  %s  %s", e.GetSeq(), e.GetTime().AsTime().Local().Format("2006-01-02 15:04:05.000"),
		plain.Line(strings.Join(parts, "  ")))
}

// Runners writes a table of runners.
func (s Screen) Runners(runners []*heddlev1.Runner, now time.Time) {
	rows := [][]string{{"RUNNER", "ONLINE", "SLOTS", "TOOLS", "LABELS", "RELEASE", "LAST CONTACT", "SANDBOX", "NOTE"}}
	for _, r := range runners {
		var tools, labels, withdrawn []string
		for _, tool := range r.GetTools() {
			if tool.GetProblem() != "" {
				withdrawn = append(withdrawn, tool.GetName()+" is withdrawn for now: "+tool.GetProblem())
			}
			detail := tool.GetVersion()
			if tool.GetAcp() {
				detail = "(ACP)"
			}
			tools = append(tools, strings.TrimSpace(tool.GetName()+" "+detail))
		}
		for _, tool := range r.GetBrokenTools() {
			withdrawn = append(withdrawn, tool.GetName()+" is not offered: "+tool.GetProblem())
		}
		for _, key := range slices.Sorted(maps.Keys(r.GetLabels())) {
			if key != "name" {
				labels = append(labels, key+"="+r.GetLabels()[key])
			}
		}
		online := "no"
		note := cmp.Or(r.GetProblem(), strings.Join(withdrawn, "; "))
		if r.GetOnline() {
			online = "yes"
		}
		if note == "" && r.GetOnlyRun() != "" {
			note = "serves only run " + r.GetOnlyRun()
		}
		if problem := r.GetSandbox().GetProblem(); note == "" && problem != "" {
			note = "no full sandbox: " + problem
			if why := r.GetSandbox().GetOpenSockets(); why != "" {
				note += "; tasks can connect to the host's sockets: " + why
			}
		}
		rows = append(rows, []string{
			r.GetName(), online, fmt.Sprintf("%d/%d", r.GetBusy(), r.GetSlots()),
			cmp.Or(strings.Join(tools, ", "), "-"), strings.Join(labels, " "),
			r.GetVersion(), ago(r.GetLastContact(), now), report.DescribeSandbox(r.GetSandbox()), note,
		})
	}
	s.Table(rows)
	for _, r := range runners {
		if len(r.GetRepos()) > 0 {
			s.Say("%s", plain.Line(r.GetName()+" fetches and pushes "+strings.Join(r.GetRepos(), ", ")))
		}
	}
}

// Claims writes a table of claims.
func (s Screen) Claims(claims []*heddlev1.Claim, now time.Time) {
	rows := [][]string{{"CLAIM", "STATE", "RUN", "TASK", "RUNNER", "SINCE", "PATHS", "NOTE"}}
	for _, c := range claims {
		rows = append(rows, []string{
			c.GetId(), words.Of(c.GetState()), c.GetRun(), c.GetTask(), c.GetRunner(), ago(c.GetSince(), now),
			plain.Some(c.GetPaths()), c.GetReason(),
		})
	}
	s.Table(rows)
}
