package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestApprovalReleasesAndRejectionBlocks(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	id := must(f.Submit(ctx, f.submission(`tasks:
- {id: stage, approval: Stage it?}
- {id: deploy, needs: stage, run: echo}
- {id: ship, needs: deploy, approval: Ship it?}
- {id: announce, needs: ship, run: echo}`))).Run.GetId()
	for event, err := range f.Watch(ctx, id, 0) {
		embedded.Check(err)
		if event.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_APPROVAL {
			continue
		}
		if event.GetTask() == "ship" {
			embedded.Check(f.Reject(ctx, "last", "ship", "not today"))
			continue
		}
		for _, task := range []string{"ship", "deploy", "unknown", ""} {
			if err := f.Approve(ctx, id, task, ""); !errors.Is(err, client.ErrInvalid) {
				t.Errorf("approving %q, which waits for no decision, gave %v", task, err)
			}
		}
		embedded.Check(f.Approve(ctx, id[:6], "stage", "looks right"))
	}

	tasks := must(f.Status(ctx, id)).GetTasks()
	stage := tasks[0]
	deploy := tasks[1]
	ship := tasks[2]
	announce := tasks[3]
	if stage.GetAttempts()[0].GetComment() != "looks right" ||
		deploy.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		t.Errorf("the approval left %v and %v", stage, deploy)
	}
	if ship.GetAttempts()[0].GetComment() != "not today" || announce.GetState() != heddlev1.TaskState_TASK_STATE_BLOCKED {
		t.Errorf("the rejection left %v and %v", ship, announce)
	}
}

func TestALaterRoundIsDecidedOnlyByItsNumber(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	id := must(f.Submit(ctx, f.submission(`tasks:
- {id: write, role: worker, prompt: Write a note., writes: note}
- {id: ship, needs: write, approval: Ship it?, rework: 2}`))).Run.GetId()
	for event, err := range f.Watch(ctx, id, 0) {
		embedded.Check(err)
		switch round := event.GetRound(); {
		case event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS:
			taken := must(f.TakeTask(ctx, id, client.TakeOptions{}))
			embedded.Check(os.WriteFile(filepath.Join(taken.Dir, "note"), []byte(taken.Lease), 0o600))
			must(f.FinishTask(ctx, taken.Lease, client.Work{}))
		case event.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_APPROVAL:
		case round < 3:
			embedded.Check(f.RejectRound(ctx, id, "ship", round, "again"))
		default:
			for _, err := range []error{f.Approve(ctx, id, "ship", ""), f.ApproveRound(ctx, id, "ship", round-1, "")} {
				if !errors.Is(err, client.ErrConflict) {
					t.Errorf("a decision on a round that was not seen gave %v", err)
				}
			}
			embedded.Check(f.ApproveRound(ctx, id, "ship", round, ""))
		}
	}
	ship := must(f.Status(ctx, id)).GetTasks()[1]
	if ship.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED || len(ship.GetAttempts()) != 3 {
		t.Errorf("got %v", ship)
	}
}
