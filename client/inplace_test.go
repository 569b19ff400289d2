package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const inPlacePlan = `tasks:
- {id: first, run: echo ready > first, writes: first}
- {id: edit, needs: first, role: worker, prompt: Write out., writes: out, verify: grep good out}
- {id: review, needs: edit, role: reviewer, gate: true, prompt: Judge out.}`

func TestWaitNeverWaitsForItsCaller(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	submitted := must(f.Submit(ctx, f.submission(inPlacePlan)))
	id := submitted.Run.GetId()
	if !slices.Equal(submitted.InPlace, []string{"edit", "review"}) {
		t.Errorf("the tasks in place are %v", submitted.InPlace)
	}
	run, err := f.Wait(ctx, id)
	if !errors.Is(err, client.ErrNeedsYou) || run.GetTasks()[1].GetWaiting() != heddlev1.WaitKind_WAIT_KIND_HARNESS {
		t.Fatalf("with a task to take: %v, %v", run, err)
	}
	must(f.TakeTask(ctx, id, client.TakeOptions{}))
	if _, err := f.Wait(ctx, id); !errors.Is(err, client.ErrNeedsYou) || !strings.Contains(err.Error(), "edit") {
		t.Errorf("with a task to finish: %v", err)
	}
	embedded.Check(f.Cancel(ctx, id))
	if run, err := f.Wait(ctx, id); err != nil || run.GetState() != heddlev1.RunState_RUN_STATE_CANCELLED {
		t.Errorf("after a cancel: %v, %v", run, err)
	}
}

func TestATaskIsTakenReleasedRefusedAndFinished(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	id := must(f.Submit(ctx, f.submission(inPlacePlan))).Run.GetId()
	released := must(f.TakeTask(ctx, id, client.TakeOptions{Wait: true}))
	embedded.Check(f.ReleaseTask(ctx, released.Lease))
	if _, err := f.FinishTask(ctx, released.Lease, client.Work{}); !errors.Is(err, client.ErrConflict) {
		t.Errorf("finishing a released task: %v", err)
	}
	if _, err := f.TakeTask(ctx, id, client.TakeOptions{Task: "review"}); !errors.Is(err, client.ErrNotYet) {
		t.Errorf("taking a later task: %v", err)
	}

	taken := must(f.TakeTask(ctx, id, client.TakeOptions{Task: "edit", Harness: "tester"}))
	listed := must(f.InPlaceTasks(ctx, "last"))
	if len(listed) != 1 || listed[0].Lease != taken.Lease || listed[0].Dir != taken.Dir || listed[0].Role != "worker" {
		t.Errorf("took %+v, and the list is %+v", taken, listed)
	}
	if _, err := f.TakeTask(ctx, id, client.TakeOptions{Task: "edit"}); client.Reason(err) != "TASK_TAKEN" {
		t.Errorf("taking it twice gave %v, with the reason %q", err, client.Reason(err))
	}
	must(os.Stat(filepath.Join(taken.Dir, "first")))
	out := filepath.Join(taken.Dir, "out")
	embedded.Check(os.WriteFile(out, []byte("bad"), 0o600))
	if _, err := f.FinishTask(ctx, taken.Lease, client.Work{}); err == nil || errors.Is(err, client.ErrConflict) {
		t.Fatalf("a failing verify gave %v", err)
	}
	embedded.Check(os.WriteFile(out, []byte("good"), 0o600))
	done := must(f.FinishTask(ctx, taken.Lease, client.Work{Answer: "Written.", Model: "some-model"}))
	if done.Task.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED || done.Attempt.GetHarness() != "tester" ||
		done.Attempt.GetRouting().GetRan().GetModel() != "some-model" {
		t.Errorf("got %+v", done)
	}
	if _, err := f.FinishTask(ctx, taken.Lease, client.Work{}); !errors.Is(err, client.ErrConflict) {
		t.Errorf("finishing twice: %v", err)
	}
}

func TestWaitForEndWaitsThroughTasksThatOtherGoroutinesDo(t *testing.T) {
	f := newFixture(t, client.Options{})
	id := must(f.Submit(t.Context(), f.submission(inPlacePlan))).Run.GetId()
	workers, ctx := errgroup.WithContext(t.Context())
	for _, task := range []string{"review", "edit"} {
		workers.Go(func() error {
			taken, err := f.TakeTask(ctx, id, client.TakeOptions{Task: task, Wait: true})
			if err != nil {
				return err
			}
			work := client.Work{Verdict: heddlev1.Verdict_VERDICT_PASS}
			if !taken.Gate {
				work = client.Work{}
				embedded.Check(os.WriteFile(filepath.Join(taken.Dir, "out"), []byte("good"), 0o600))
			}
			_, err = f.FinishTask(t.Context(), taken.Lease, work)
			return err
		})
	}
	run, err := f.WaitForEnd(ctx, id)
	if err := errors.Join(err, workers.Wait()); err != nil || run.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED {
		t.Fatalf("got %v, %v", run, err)
	}
	_, err = f.TakeTask(t.Context(), id, client.TakeOptions{Wait: true})
	if !errors.Is(err, client.ErrConflict) || errors.Is(err, client.ErrNotYet) {
		t.Errorf("taking from a run that has ended: %v", err)
	}
}
