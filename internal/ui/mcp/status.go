package mcp

import (
	"context"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxTasks = 30
	// maxAnswers is shared equally among the tasks on show.
	maxAnswers      = 12 << 10
	maxReason       = 400
	maxReservations = 10
	maxMessages     = 3
)

type status struct {
	Run       string `json:"run"`
	Name      string `json:"name"`
	State     string `json:"state"`
	Reason    string `json:"reason,omitempty"`
	Delivered string `json:"delivered,omitempty"`
	// Counts are by the tasks' states.
	Counts       map[string]int `json:"counts"`
	Usage        string         `json:"usage,omitempty"`
	Tasks        []taskStatus   `json:"tasks"`
	TasksLeftOut int            `json:"tasks_left_out,omitempty"`
	ForYou       []ownTask      `json:"for_you,omitempty"`
	Reservations []string       `json:"reservations,omitempty"`
	Sandbox      []string       `json:"sandbox,omitempty"`
	Next         string         `json:"next"`
}

type taskStatus struct {
	ID        string   `json:"id"`
	State     string   `json:"state"`
	Reason    string   `json:"reason,omitempty"`
	Verdict   string   `json:"verdict,omitempty"`
	Runner    string   `json:"runner,omitempty"`
	Model     string   `json:"model,omitempty"`
	Attempts  int      `json:"attempts,omitempty"`
	Changed   []string `json:"changed,omitempty"`
	Unchanged string   `json:"unchanged,omitempty"`
	Resumed   bool     `json:"resumed,omitempty"`
	Merged    bool     `json:"merged_shared_files,omitempty"`
	Sandbox   string   `json:"sandbox,omitempty"`
	// Question waits for an answer, and Messages are the latest that were sent to its agent.
	Question string   `json:"question,omitempty"`
	Messages []string `json:"messages,omitempty"`
	// Conversation says whether its agent went on in its earlier one, and if not, why.
	Conversation string `json:"conversation,omitempty"`
	// SecondChance is what its agent was told to put right.
	SecondChance string `json:"second_chance,omitempty"`
	// ToAllow keeps what it wrote outside its scope. An agent may not widen one, so it is a command.
	ToAllow string `json:"user_may_allow_with,omitempty"`
	// Refused are the hosts that the sandbox kept it from.
	Refused string `json:"refused,omitempty"`
	// Added says why the run has a task that its plan lacks.
	Added   string `json:"added,omitempty"`
	Contest string `json:"contest,omitempty"`
	Answer  string `json:"answer,omitempty"`
}

// ownTask is an in-place task that can be taken, or has been.
type ownTask struct {
	Task  string `json:"task"`
	Lease string `json:"lease,omitempty"`
	Dir   string `json:"dir,omitempty"`
	// PromptFile lets an agent go on that has lost what take_task told it.
	PromptFile string `json:"prompt_file,omitempty"`
}

// urgency puts first the tasks that somebody has to look at.
func urgency(task *heddlev1.Task) int {
	switch state := task.GetState(); {
	case runs.Asks(task), task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL, state == heddlev1.TaskState_TASK_STATE_FAILED:
		return 0
	case state == heddlev1.TaskState_TASK_STATE_RUNNING:
		return 1
	case state == heddlev1.TaskState_TASK_STATE_SUCCEEDED && report.IsAgent(task):
		return 2
	}
	return 3
}

// statusOf shows a run, or only the tasks that a name stands for.
func statusOf(ctx context.Context, conn *caller.Conn, runName, name string) (*status, error) {
	run, err := runs.Status(ctx, conn, runName)
	if err != nil {
		return nil, err
	}
	out := &status{
		Run:    run.GetId(),
		Name:   run.GetName(),
		State:  words.Of(run.GetState()),
		Reason: head(run.GetReason(), maxReason),
		Counts: map[string]int{},

		Delivered: head(report.DescribeDelivery(run), maxReason),
	}
	for _, task := range run.GetTasks() {
		out.Counts[words.Of(task.GetState())]++
	}
	if usage.OfRun(run) != nil {
		out.Usage = usage.RunText(run)
	}
	shown := slices.Clone(run.GetTasks())
	reservations := run.GetReservations()
	if name != "" {
		if shown, err = runs.TasksNamed(ctx, conn, run.GetId(), name); err != nil {
			return nil, err
		}
		named := map[string]bool{}
		for _, task := range shown {
			named[task.GetId()] = true
		}
		reservations = slices.DeleteFunc(reservations, func(r *heddlev1.Reservation) bool { return !named[r.GetTask()] })
	}
	if len(shown) > maxTasks {
		slices.SortStableFunc(shown, func(a, b *heddlev1.Task) int { return urgency(a) - urgency(b) })
		shown, out.TasksLeftOut = shown[:maxTasks], len(shown)-maxTasks
	}
	for _, task := range shown {
		described, err := describe(ctx, conn, run.GetId(), task, maxAnswers/len(shown))
		if err != nil {
			return nil, err
		}
		out.Tasks = append(out.Tasks, described)
	}
	out.Sandbox = report.LowerLevels(run)
	out.Reservations = reservationLines(reservations)
	own, err := harness.List(ctx, conn, run.GetId())
	for _, t := range own[:min(len(own), maxTasks)] {
		out.ForYou = append(out.ForYou, ownTask{Task: t.Task, Lease: t.Lease, Dir: t.Dir, PromptFile: t.PromptFile})
	}
	out.Next = nextStep(run, out.ForYou)
	return out, err
}

func describe(ctx context.Context, conn *caller.Conn, run string, task *heddlev1.Task, room int) (taskStatus, error) {
	out := taskStatus{
		ID:       task.GetId(),
		State:    words.Of(task.GetState()),
		Reason:   head(task.GetReason(), maxReason),
		Attempts: len(task.GetAttempts()),
	}
	// The controller's reason names a command.
	if task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS {
		out.Reason = "waits to be done in place, with take_task"
	}
	if runs.Asks(task) {
		out.Reason = "waits for an answer, with tell_task"
		out.Question = head(task.GetQuestion(), max(maxReason, room))
	}
	for _, m := range task.GetMessages()[max(0, len(task.GetMessages())-maxMessages):] {
		out.Messages = append(out.Messages, fmt.Sprintf("%s: %s (%s)", m.GetFrom(), head(m.GetText(), maxReason), report.Fate(m)))
	}
	if task.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED {
		out.Verdict = words.Of(task.GetVerdict())
	}
	if check := task.GetFinalCheck(); check != nil {
		out.Added = report.DescribeFinalCheck(check)
	} else if task.GetParent() != "" {
		out.Added = "by " + task.GetParent()
	}
	out.Contest = report.DescribeContest(task)
	last := report.LastAttempt(task)
	if last == nil {
		return out, nil
	}
	out.Runner = last.GetRunner()
	out.Model = routing.ModelThatRan(last.GetRouting())
	out.Unchanged = head(last.GetUnchanged(), maxReason)
	out.Sandbox = report.Level(last.GetSandbox())
	out.Refused = head(plain.Some(last.GetNetwork().GetRefused()), maxReason)
	out.Resumed = last.GetResumed()
	out.Conversation = head(report.DescribeConversation(last), maxReason)
	out.Merged = last.GetMerges() && last.GetLanding() > 0
	out.SecondChance = head(last.GetSecondChance(), maxReason)
	out.ToAllow = report.AllowCommand(run, task)
	if last.GetLanding() > 0 {
		out.Changed = somePaths(last.GetChanged(), 1+room/200)
	}
	// The whole message has the end of a failing verify.
	failure := last.GetFailure()
	if failure != nil && task.GetState() == heddlev1.TaskState_TASK_STATE_FAILED && out.Verdict == "" {
		out.Reason = head(failure.GetMessage(), max(maxReason, room))
	}
	if receipt := runs.FindReceipt(last, heddlev1.OutputKind_OUTPUT_KIND_ANSWER); receipt.GetSize() > 0 {
		answer, err := output.Tail(ctx, conn, output.Attempt{Attempt: last, Run: run, Task: task}, receipt.GetKind(),
			2*room)
		if err != nil {
			return out, err
		}
		out.Answer = tail(string(answer), room)
	}
	return out, nil
}

func reservationLines(reservations []*heddlev1.Reservation) (lines []string) {
	concerns := report.Concerns(reservations)
	for _, c := range concerns[:min(len(concerns), maxReservations)] {
		lines = append(lines, head(fmt.Sprintf("%s: %s; %s", plain.Some(c.Of), c.Text, c.Suggestion), 2*maxReason))
	}
	if len(concerns) > maxReservations {
		lines = append(lines, fmt.Sprintf("[and %d more]", len(concerns)-maxReservations))
	}
	return lines
}

func nextStep(run *heddlev1.Run, own []ownTask) string {
	switch {
	case own != nil && own[0].Lease == "":
		return "A task under for_you is ready. Call take_task."
	case own != nil && own[0].Dir == "":
		return "A task under for_you was taken, and this machine does not have its folder. " +
			"If nobody is at work on it, call finish_task with release."
	case own != nil:
		return "You have taken a task under for_you. Do what its prompt_file says in its dir, and call finish_task."
	case slices.ContainsFunc(run.GetTasks(), runs.Asks):
		return "A task has a question. Put it to the user, unless they have settled it already, and call tell_task."
	case slices.ContainsFunc(run.GetTasks(), func(t *heddlev1.Task) bool {
		return t.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL
	}):
		return "An approval waits for a person. Give the user the command in its reason, " +
			"and call wait_run when they have decided."
	case runs.Running(run):
		return "Call wait_run."
	case run.GetState() == heddlev1.RunState_RUN_STATE_CANCELLED:
		return "The run was cancelled. retry_run would go on from what succeeded."
	case !runs.Succeeded(run) && slices.ContainsFunc(run.GetTasks(), func(t *heddlev1.Task) bool {
		return t.GetFinalCheck() != nil && report.IsFailure(t)
	}):
		return "The final check failed; see why with task_logs. If the changes do not go together, " +
			"give retry_run the task to do again on top of the others."
	case !runs.Succeeded(run):
		return "See why with task_logs. retry_run keeps what succeeded."
	case run.GetDelivered().GetCommit() != "":
		return "The change has been pushed. Tell the user where; revise_run would add to it."
	case run.GetHead() > 0:
		return "The project's files are unchanged so far. See the change with run_diff, and bring it in with apply_run."
	}
	return "The run has ended, and has no change to apply."
}
