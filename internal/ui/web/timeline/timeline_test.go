package timeline

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	scope    = heddlev1.WaitKind_WAIT_KIND_SCOPE
	slot     = heddlev1.WaitKind_WAIT_KIND_SLOT
	runner   = heddlev1.WaitKind_WAIT_KIND_RUNNER
	approval = heddlev1.WaitKind_WAIT_KIND_APPROVAL
)

func at(second int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(second, 0)) }

func waited(kind heddlev1.WaitKind, on string, from, to int64) *heddlev1.Wait {
	return &heddlev1.Wait{Kind: kind, On: on, BeganAt: at(from), EndedAt: at(to)}
}

type history struct{ Sources }

func newHistory(now int64) *history {
	return &history{Sources{Run: &heddlev1.Run{SubmittedAt: at(0)}, Plan: &heddlev1.Plan{}, Now: at(now).AsTime()}}
}

func (h *history) task(id string, needs ...string) *heddlev1.Task {
	task := &heddlev1.Task{Id: id}
	h.Plan.Tasks = append(h.Plan.Tasks, &heddlev1.TaskSpec{Id: id, Needs: needs})
	h.Run.Tasks = append(h.Run.Tasks, task)
	return task
}

func (h *history) ran(task *heddlev1.Task, from, to int64, waits ...*heddlev1.Wait) {
	task.Attempts = append(task.Attempts, &heddlev1.Attempt{StartedAt: at(from), FinishedAt: at(to)})
	h.Journal = append(h.Journal,
		&heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_TASK_FINISHED, Task: task.GetId(), Time: at(to), Waits: waits})
}

func (h *history) want(t *testing.T, rows ...string) {
	t.Helper()
	for i, row := range Build(h.Sources) {
		got := map[bool]string{true: "*"}[row.Critical]
		for _, span := range row.Spans {
			what := "work"
			if span.Attempt == nil {
				what = words.Dashed(span.Wait) + "(" + span.On + ")"
			}
			got += fmt.Sprintf(" %s %d-%d", what, span.From.Unix(), span.To.Unix())
		}
		if got != rows[i] {
			t.Errorf("%s: got %q, want %q", row.Task.GetId(), got, rows[i])
		}
	}
}

func TestEachWaitIsAsTheJournalHasIt(t *testing.T) {
	h := newHistory(9)
	h.ran(h.task("a"), 0, 4)
	h.ran(h.task("b"), 0, 4)
	h.ran(h.task("same"), 4, 6, waited(scope, "a", 0, 4))
	h.ran(h.task("busy"), 4, 6, waited(slot, "b", 0, 4))
	h.ran(h.task("last", "b", "same"), 8, 9, waited(forDependency, "same", 0, 6), waited(runner, "", 6, 8))
	h.want(t, "* work 0-4", " work 0-4", "* scope(a) 0-4 work 4-6", " slot(b) 0-4 work 4-6",
		"* dependency(same) 0-6 runner() 6-8 work 8-9")
}

func TestAnApprovalThatHoldsTheRunIsOnItsPath(t *testing.T) {
	h := newHistory(60)
	h.ran(h.task("build"), 0, 1)
	h.ran(h.task("unrelated"), 0, 5)
	ask, ship := h.task("ask", "build"), h.task("ship", "ask")
	ask.Kind, ask.State, ask.Waiting = heddlev1.TaskKind_TASK_KIND_APPROVAL, heddlev1.TaskState_TASK_STATE_WAITING, approval
	ship.State, ship.Waiting = heddlev1.TaskState_TASK_STATE_WAITING, forDependency
	h.want(t, "* work 0-1", " work 0-5", "* dependency(build) 0-1 approval() 1-60", " dependency() 0-60")

	ask.State, ask.Waiting, ship.State, ship.Waiting = 0, 0, 0, 0
	h.ran(ask, 1, 60, waited(forDependency, "build", 0, 1), waited(approval, "", 1, 60))
	h.ran(ship, 60, 61, waited(forDependency, "ask", 0, 60))
	h.want(t, "* work 0-1", " work 0-5", "* dependency(build) 0-1 approval() 1-60", "* dependency(ask) 0-60 work 60-61")
}

func TestThePathFollowsRework(t *testing.T) {
	h := newHistory(5)
	h.ran(h.task("plan"), 0, 1)
	code, review := h.task("code", "plan"), h.task("review", "code")
	h.ran(code, 1, 2, waited(forDependency, "plan", 0, 1))
	h.ran(review, 2, 3, waited(forDependency, "code", 0, 2))
	h.ran(code, 3, 4, waited(forDependency, "review", 3, 3))
	h.ran(review, 4, 5, waited(forDependency, "code", 3, 4))
	h.want(t, "* work 0-1", "* dependency(plan) 0-1 work 1-2 work 3-4",
		"* dependency(code) 0-2 work 2-3 dependency(code) 3-4 work 4-5")
}

func TestARunOfTheFirstReleaseShowsWhatItsJournalKnows(t *testing.T) {
	h := newHistory(9)
	h.ran(h.task("a"), 0, 4)
	h.ran(h.task("b"), 4, 6)
	h.Journal = append(h.Journal,
		&heddlev1.Event{Kind: heddlev1.EventKind_EVENT_KIND_TASK_WAITING, Task: "last", Time: at(6), Waiting: runner})
	h.ran(h.task("last", "a", "b"), 8, 9)
	h.want(t, " work 0-4", "* unspecified() 0-4 work 4-6", "* dependency(b) 0-6 runner() 6-8 work 8-9")
}
