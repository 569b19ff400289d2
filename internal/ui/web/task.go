package web

import (
	"cmp"
	"context"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/web/markup"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxAnswerBytes is how much of an answer's end is shown.
	maxAnswerBytes = 64 << 10
	// maxRelatives is how many of a task's dependencies, and of its dependents, are linked.
	maxRelatives = 24
)

// attemptView is an attempt with what the page says of it.
type attemptView struct{ *heddlev1.Attempt }

func (a attemptView) Host() string { return hostOf(a.Attempt) }

func (a attemptView) Look() look {
	switch {
	case a.GetFinishedAt() == nil:
		return stateLook(heddlev1.TaskState_TASK_STATE_RUNNING)
	case a.GetTermination() == heddlev1.Termination_TERMINATION_CANCELLED:
		return stateLook(heddlev1.TaskState_TASK_STATE_CANCELLED)
	case a.GetFailure().GetKind() == heddlev1.FailureKind_FAILURE_KIND_QUESTION:
		return look{"asks", "◆", "asked"}
	case a.GetFailure() != nil:
		return stateLook(heddlev1.TaskState_TASK_STATE_FAILED)
	}
	return stateLook(heddlev1.TaskState_TASK_STATE_SUCCEEDED)
}

// Ending says how its process ended, and whether anything may be left of it.
func (a attemptView) Ending() string {
	if a.GetTermination() == heddlev1.Termination_TERMINATION_UNSPECIFIED {
		return ""
	}
	how := joined(words.Of(a.GetTermination()), a.GetSignal())
	if a.ExitCode != nil {
		how = fmt.Sprint("exit status ", a.GetExitCode())
	}
	if a.GetCleanup() == heddlev1.Cleanup_CLEANUP_UNSPECIFIED {
		return how
	}
	return joined(how, "cleanup "+words.Of(a.GetCleanup()))
}

type taskPage struct {
	taskView
	Spec           *heddlev1.TaskSpec
	RunRunning     bool
	RunName, Owner string
	// Landed says that the run has a change to look at.
	Landed bool
	// Tries is newest first, and Shown the one whose answer and log are.
	Tries                    []attemptView
	Shown                    attemptView
	Answer                   template.HTML
	HasLog, HasDiff          bool
	Concerns                 []*heddlev1.Reservation
	Needs, After, Dependents paged[string]
}

// TakeOverLine is the command with which a person finishes a failed agent's task, or is empty.
func (p taskPage) TakeOverLine() string {
	failed := p.GetState() == heddlev1.TaskState_TASK_STATE_FAILED
	if p.RunRunning || !failed || plan.CheckByHand(p.Spec) != nil {
		return ""
	}
	return "heddle retry " + p.Run + " " + p.GetId() + " --by-hand"
}

// taskPanel is one task of a run on one stream.
type taskPanel struct {
	runReader
	// answers has those that were read, by attempt.
	answers map[string]template.HTML
	log     *logFeed
}

func (s *Server) showTask(out *stream) {
	p := &taskPanel{runReader: runReader{Server: s, out: out}, answers: map[string]template.HTML{}}
	defer p.close()
	out.follow(p.draw)
	if p.log != nil {
		<-p.log.done
	}
}

func (p *taskPanel) draw() (final bool, err error) {
	if err := p.read(); err != nil {
		return false, err
	}
	chosen := p.out.request.URL.Query()
	i, known := p.indexed.index[chosen.Get("task")]
	if !known || i >= len(p.tasks) {
		// The controller words the refusal, unless the task has just been added.
		_, err := ask(p.out.ctx, func(ctx context.Context) (*heddlev1.Task, error) {
			return runs.Task(ctx, p.conn, p.run.GetId(), chosen.Get("task"))
		})
		return false, err
	}
	task := p.tasks[i]
	page := p.describe(task)
	number, _ := strconv.ParseUint(chosen.Get("attempt"), 10, 32) // No number is the latest.
	attempt, _ := runs.FindAttempt(task, uint32(number))
	page.Shown = attemptView{cmp.Or(attempt, page.Last())}
	shown := output.Attempt{Attempt: page.Shown.Attempt, Run: p.run.GetId(), Task: task}
	if page.Answer, err = p.answer(shown); err != nil {
		return false, err
	}
	page.HasLog = shown.Attempt != nil && task.GetKind() != heddlev1.TaskKind_TASK_KIND_APPROVAL
	if err := p.out.show(render("task", page)); err != nil {
		return false, err
	}
	if page.HasLog && (p.log == nil || p.log.attempt != shown.GetId()) {
		p.log.stop()
		p.log = feedLog(p.out, p.conn.Patient().Quiet(), shown)
	}
	return !page.RunRunning, nil
}

func (p *taskPanel) describe(task *heddlev1.Task) taskPage {
	i := p.indexed.index[task.GetId()]
	specs := p.indexed.plan.GetTasks()
	page := taskPage{
		taskView:   taskView{task, p.run.GetId()},
		Spec:       specs[i],
		RunRunning: runs.Running(p.run),
		RunName:    p.run.GetName(),
		Owner:      p.run.GetOwner(),
		Landed:     p.run.GetHead() > 0,
		Concerns:   report.TaskReservations(task),
	}
	for _, attempt := range slices.Backward(task.GetAttempts()) {
		page.Tries = append(page.Tries, attemptView{attempt})
		page.HasDiff = page.HasDiff || attempt.GetChanged().GetTotal() > 0 ||
			attempt.GetFinishedAt() == nil && p.run.GetSnapshot() != nil && len(page.Spec.GetWrites()) > 0
	}
	var dependents []string
	for _, k := range p.indexed.dependents[i] {
		dependents = append(dependents, specs[k].GetId())
	}
	some := func(ids []string) paged[string] { return pageOf(ids, query{}, maxRelatives) }
	page.Needs = some(specs[i].GetNeeds())
	page.After = some(specs[i].GetAfter())
	page.Dependents = some(dependents)
	return page
}

func (p *taskPanel) answer(a output.Attempt) (template.HTML, error) {
	const kind = heddlev1.OutputKind_OUTPUT_KIND_ANSWER
	receipt := runs.FindReceipt(a.Attempt, kind)
	if text, read := p.answers[a.GetId()]; read || receipt == nil {
		return text, nil
	}
	end, err := output.Tail(p.out.ctx, p.conn, a, kind, maxAnswerBytes)
	text := strings.TrimSpace(string(end))
	switch {
	case isLost(err):
		return "", err
	case err != nil:
		text = "heddle: " + wording.Explain(err)
	case receipt.GetSize() > maxAnswerBytes:
		text = fmt.Sprintf("[`heddle answer %s %s` prints all of it]\n\n%s", a.Run, a.Task.GetId(), text)
	}
	p.answers[a.GetId()] = markup.Markdown(text)
	return p.answers[a.GetId()], nil
}
