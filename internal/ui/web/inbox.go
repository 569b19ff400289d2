package web

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// failuresFor is how long a failure stays in the inbox, and successesFor a success.
	failuresFor  = 7 * 24 * time.Hour
	successesFor = 24 * time.Hour
	// inboxCards is how many runs a section with cards has, and inboxRows how many one with rows.
	inboxCards = 30
	inboxRows  = 8
)

// needyRun is a run with the first of its tasks that wait for a person.
type needyRun struct {
	*heddlev1.Run
	Waiting []waitingTask
	// More counts the others.
	More int
}

type waitingTask struct {
	taskView
	Need *heddlev1.Need
}

// needView is as much of a task as a need tells, which is enough to decide on it.
func needView(run *heddlev1.Run, need *heddlev1.Need) taskView {
	task := &heddlev1.Task{
		Id: need.GetTask(), State: heddlev1.TaskState_TASK_STATE_WAITING, Waiting: need.GetKind(), Round: need.GetRound(),
	}
	switch need.GetKind() {
	case heddlev1.WaitKind_WAIT_KIND_APPROVAL:
		task.Approval = need.GetText()
		task.Approvers = need.GetApprovers()
	case heddlev1.WaitKind_WAIT_KIND_ANSWER:
		task.Question = need.GetText()
		task.Attempts = []*heddlev1.Attempt{{Number: need.GetAttempt()}}
	default:
		task.Reason = need.GetText()
	}
	return taskView{task, run.GetId()}
}

func needsOf(run *heddlev1.Run) needyRun {
	needy := needyRun{Run: run, More: int(run.GetNeedCount())}
	for _, need := range run.GetNeeds()[:min(len(run.GetNeeds()), maxNotices)] {
		task := needView(run, need)
		needy.Waiting = append(needy.Waiting, waitingTask{task, need})
		needy.More--
		if task.Limited() {
			break // One limit holds them all.
		}
	}
	return needy
}

type inboxPage struct {
	Needy                      paged[needyRun]
	Failed, Running, Succeeded paged[*heddlev1.Run]
	Triggers                   paged[triggerView]
	Pulls                      paged[pullView]
	// Fault says why triggers and pull requests could not be listed.
	Fault string
	Empty bool
}

// Open counts all that waits for somebody.
func (p inboxPage) Open() int {
	return p.Needy.Total + p.Failed.Total + p.Triggers.Total + p.Pulls.Total
}

// sortRuns takes runs newest first.
func sortRuns(listed []*heddlev1.Run, now time.Time) (page inboxPage) {
	var needy []needyRun
	var failed, running, succeeded []*heddlev1.Run
	// settled has the runs that were retried, and the triggers that have succeeded since.
	settled := map[string]bool{}
	for _, run := range listed {
		age := now.Sub(run.GetFinishedAt().AsTime())
		firing := fmt.Sprint(run.GetTrigger(), " ", run.GetIssue(), " ", run.GetUpkeepOf())
		switch {
		case run.GetNeedCount() > 0:
			needy = append(needy, needsOf(run))
		case runs.Running(run):
			running = append(running, run)
		case runs.Succeeded(run):
			settled[firing] = run.GetTrigger() != ""
			if age < successesFor {
				succeeded = append(succeeded, run)
			}
		case run.GetState() == heddlev1.RunState_RUN_STATE_FAILED:
			if age < failuresFor && !settled[run.GetId()] && !settled[firing] {
				failed = append(failed, run)
			}
		}
		settled[run.GetRetryOf()] = true
	}
	page.Empty = len(listed) == 0
	page.Needy = pageOf(needy, query{}, inboxCards)
	page.Failed = pageOf(failed, query{}, inboxCards)
	page.Running = pageOf(running, query{}, inboxRows)
	page.Succeeded = pageOf(succeeded, query{}, inboxRows)
	return page
}

// inboxRuns are the newest runs, and every older one that still goes on.
func (s *Server) inboxRuns(ctx context.Context) ([]*heddlev1.Run, error) {
	listed, err := runs.List(ctx, s.conn, runs.Filter{}, maxRuns)
	if err != nil || len(listed) < maxRuns {
		return listed, err
	}
	running, err := runs.List(ctx, s.conn, runs.Filter{State: heddlev1.RunState_RUN_STATE_RUNNING}, 0)
	seen := map[string]bool{}
	for _, run := range listed {
		seen[run.GetId()] = true
	}
	return append(listed, slices.DeleteFunc(running, func(run *heddlev1.Run) bool { return seen[run.GetId()] })...), err
}

func (s *Server) showInbox(out *stream) {
	out.follow(func() (bool, error) {
		listed, err := ask(out.ctx, s.inboxRuns)
		if err != nil {
			return false, err
		}
		page := sortRuns(listed, time.Now())
		if err := s.addTroubles(out.ctx, &page); err != nil {
			page.Fault = wording.Explain(err)
		}
		return false, out.show(render("inbox", page))
	})
}

// addTroubles adds the triggers that could not fire, and the pull requests that are not kept up.
func (s *Server) addTroubles(ctx context.Context, page *inboxPage) error {
	var all listing[*heddlev1.Trigger]
	if err := list(ctx, s.conn, &all, triggers.List); err != nil {
		return err
	}
	var troubled []triggerView
	for _, t := range all.Rows {
		if view := (triggerView{t}); view.Troubled() {
			troubled = append(troubled, view)
		}
	}
	page.Triggers = pageOf(troubled, query{}, inboxCards)
	pulls, err := s.pulls(ctx)
	page.Pulls = pageOf(slices.DeleteFunc(pulls, func(p pullView) bool { return !p.Troubled() }), query{}, inboxCards)
	return err
}
