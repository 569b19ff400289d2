package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/inplace"
)

// Work is what the harness says of a task. A gate's Verdict may be the last line
// of its Answer instead.
type Work struct {
	Answer  string
	Verdict heddlev1.Verdict
	Model   string
}

// Finished is a lease that has been handed in.
type Finished struct {
	Run     string
	Task    *heddlev1.Task
	Attempt *heddlev1.Attempt
	// Kept is the folder, if it stays because it has edits that went nowhere.
	Kept string
	// Untouched is set if a task that may write succeeded without a change in its
	// folder, as happens when a harness edits the project itself.
	Untouched bool
	// Return is the project, if the working directory was in a folder that is now gone.
	Return string
}

// Landed counts the paths that became part of the run.
func (f *Finished) Landed() uint32 {
	if f.Attempt.GetLanding() == 0 {
		return 0
	}
	return f.Attempt.GetChanged().GetTotal()
}

// Outcome says in a sentence or two what the finish has led to.
func (f *Finished) Outcome() string {
	id := f.Task.GetId()
	state := f.Task.GetState()
	switch {
	case !runs.Ended(state) && f.Attempt.GetVerdict() == heddlev1.Verdict_VERDICT_FAIL:
		return fmt.Sprintf("Task %s has sent the work back, and will judge it again.", id)
	case f.Attempt.GetHeld():
		return fmt.Sprintf("Task %s is done. Others have changed the same shared files, so a runner merges its change. "+
			"After a conflict it is offered once more.", id)
	case !runs.Ended(state):
		return fmt.Sprintf("This attempt has ended, and task %s is to be done again.", id)
	case f.Landed() > 0:
		return fmt.Sprintf("Task %s %s, and %s landed.", id, words.Of(state), words.Count(f.Landed(), "path"))
	case f.Untouched:
		return fmt.Sprintf("Task %s %s, but nothing had changed in its folder. "+
			"Edits anywhere else are no part of the run.", id, words.Of(state))
	}
	return fmt.Sprintf("Task %s %s.", id, words.Of(state))
}

// verdict returns a gate's verdict, or the giving up of any other task.
func (w Work) verdict(gate bool) (heddlev1.Verdict, error) {
	written := prompt.Verdict(w.Answer)
	const none = heddlev1.Verdict_VERDICT_UNSPECIFIED
	switch {
	case len(w.Answer) > adapter.MaxAnswer:
		return none, fmt.Errorf("the answer is longer than the limit of %d MiB", adapter.MaxAnswer>>20)
	case profile.CheckModel(w.Model) != nil:
		return none, fmt.Errorf("the model's name %w", profile.CheckModel(w.Model))
	case !gate || written == none && w.Verdict != none:
		return w.Verdict, nil
	case written == none:
		return none, errors.New("it is a gate, and needs the verdict pass or fail")
	case w.Verdict != none && w.Verdict != written:
		return none, fmt.Errorf("its answer ends with the verdict %s, and %s was given too; make them agree",
			words.Of(written), words.Of(w.Verdict))
	}
	return written, nil
}

// Finish hands a task in. If its work is refused, the lease stays open.
func Finish(ctx context.Context, conn *caller.Conn, name string, work Work) (*Finished, error) {
	run, attempt, err := splitLease(name)
	if err != nil {
		return nil, err
	}
	open, err := conn.TaskService().GetTakenTask(ctx, &heddlev1.GetTakenTaskRequest{Attempt: attempt})
	if errors.Is(err, caller.ErrInvalid) {
		return nil, refuseClosed(ctx, conn, run, attempt)
	} else if err != nil {
		return nil, err
	}
	taken, err := load(run, &heddlev1.Attempt{Id: attempt, Folder: open.GetFolder()})
	if err != nil {
		return nil, err
	}
	work.Model = strings.TrimSpace(work.Model)
	if work.Verdict, err = work.verdict(taken.Gate); err != nil {
		return nil, caller.Invalid("task %s is not finished: %w", taken.Task, err)
	}

	result, err := inplace.Deliver(ctx, inplace.Link{Controller: conn.Wire(), Keys: conn.Keys()}, open.GetLease(),
		open.GetFolder(), inplace.Work{Dir: taken.Dir, Answer: work.Answer, Verdict: work.Verdict, Model: work.Model})
	if err == nil {
		_, err = conn.Patient().TaskService().FinishTask(ctx,
			&heddlev1.FinishTaskRequest{Result: result, RequestId: rand.Text()})
	}
	if err != nil {
		// The lease may have ended while verify ran.
		_, closed := conn.TaskService().GetTakenTask(ctx, &heddlev1.GetTakenTaskRequest{Attempt: attempt})
		if errors.Is(closed, caller.ErrInvalid) {
			return nil, refuseClosed(ctx, conn, run, attempt)
		}
		return nil, fmt.Errorf("task %s is not finished: %s\n"+
			"Its lease stays open. Put that right in %s, and finish it again", taken.Task, err.Error(), taken.Dir)
	}

	lease := open.GetLease()
	done := &Finished{Run: run}
	if result.GetDiscarded().GetTotal() > 0 || result.GetFailure() != nil && !taken.Gate {
		done.Kept = taken.Dir
	} else {
		done.Return = removeFolder(open.GetFolder())
	}
	if done.Task, err = runs.Task(ctx, conn, run, taken.Task); err == nil {
		done.Attempt, err = runs.FindAttempt(done.Task, lease.GetNumber())
	}
	done.Untouched = lease.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT &&
		len(lease.GetTask().GetWrites()) > 0 &&
		result.GetFailure() == nil && done.Attempt.GetChanged().GetTotal() == 0
	return done, errors.Join(err, runs.ReviveRunner(ctx, conn, run))
}
