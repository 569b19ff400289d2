package admit

import (
	"cmp"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// continueRun completes a retry's request from the run it retries, and returns that run.
func (a *Admitter) continueRun(req *heddlev1.SubmitRunRequest) (*record.Run, error) {
	if !a.Blobs.Guard.TouchRun(req.GetRetryOf()) {
		return nil, query.NoRun(req.GetRetryOf())
	}
	earlier, err := a.Runs.Run(req.GetRetryOf())
	if err != nil {
		return nil, err
	}
	if earlier.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_RUNNING {
		return nil, refusal.New(refusal.ErrState, "run %[1]s is still running; wait for it, or stop it with `heddle cancel %[1]s`", req.GetRetryOf())
	}
	req.PlanSha256 = cmp.Or(req.GetPlanSha256(), earlier.GetStatus().GetPlanSha256())
	req.Snapshot = earlier.GetStatus().GetSnapshot()
	return earlier, nil
}

// history is a finished run as a retry sees it.
type history struct {
	run      *record.Run
	work     *ledger.Work
	tasks    map[int]*record.Task
	landings []*heddlev1.Landing
}

// inherit works out what s keeps of the run it retries, and stores that as a blob.
func (a *Admitter) inherit(s *ledger.Submission, earlier *record.Run) (err error) {
	past := history{run: earlier}
	// Not the plan that status shows, whose stand-in would make every task look changed.
	if past.work, err = content.LoadWork(a.Blobs, earlier); err != nil {
		return err
	}
	err = a.Store.View(func(r store.Reader) (err error) {
		if past.tasks, err = r.Tasks(earlier.GetNumber()); err == nil {
			past.landings, err = r.Landings(earlier.GetNumber(), 0, store.All)
		}
		return err
	})
	if err != nil {
		return err
	}
	keep, err := a.chooseKept(s, past)
	if err != nil {
		return err
	}

	s.Inheritance = &record.Inheritance{Tasks: map[uint32]*record.Task{}}
	for _, landing := range past.landings {
		if i, ok := s.Work.Graph.Index(landing.GetTask()); ok && keep[i] {
			landing.Number = uint32(len(s.Inheritance.GetLandings()) + 1)
			s.Inheritance.Landings = append(s.Inheritance.Landings, landing)
		}
	}
	kept := 0
	for i, spec := range s.Work.Specs() {
		old, ok := past.work.Graph.Index(spec.GetId())
		if !ok {
			continue
		}
		before, task := past.tasks[old], &record.Task{Status: s.Work.Describe(i)}
		switch {
		case keep[i]:
			kept++
			task.Kept = cmp.Or(before.GetKept(), &record.TaskRef{Run: earlier.GetNumber(), Task: uint32(old)})
			task.Status.KeptFrom = cmp.Or(before.GetStatus().GetKeptFrom(), earlier.GetStatus().GetId())
			task.Landed = before.GetLanded()
			task.Status.Verdict = before.GetStatus().GetVerdict()
		case before.GetStatus().GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED && before.GetLastFailure() != "":
			task.LastFailure = before.GetLastFailure()
			if fits, err := a.stillFits(before.GetCheckpointSha256(), past.work.Spec(old), spec); err != nil {
				return err
			} else if fits {
				task.CheckpointSha256 = before.GetCheckpointSha256()
			}
		default:
			continue
		}
		s.Inheritance.Tasks[uint32(i)] = task
	}
	if kept == s.Work.Graph.Len() && kept == past.work.Graph.Len() {
		return refusal.New(refusal.ErrState, "every task of run %[1]s succeeded; name those to do again, as in `heddle retry %[1]s TASK`", earlier.GetStatus().GetId())
	}

	data, err := proto.Marshal(s.Inheritance)
	if err != nil {
		return err
	}
	ref, err := a.Blobs.Put(data)
	s.InheritanceSHA256 = ref.Digest.String()
	return err
}

// chooseKept says which tasks of the new plan need not run again.
func (a *Admitter) chooseKept(s *ledger.Submission, past history) ([]bool, error) {
	graph := s.Work.Graph
	reusable := make([]bool, graph.Len())
	for i, spec := range s.Work.Specs() {
		old, ok := past.work.Graph.Index(spec.GetId())
		reusable[i] = ok && past.tasks[old].GetStatus().GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED &&
			sameWork(past.work.Spec(old), spec)
	}
	for _, id := range s.Request.GetRedo() {
		i, ok := graph.Index(id)
		if !ok {
			return nil, query.NoTask(past.run, id)
		}
		reusable[i] = false
	}
	landed := make([]dag.Landed, len(past.landings))
	for n, landing := range past.landings {
		changes, err := content.LoadChangeset(a.Blobs, landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		landed[n] = dag.Landed{Task: -1, Paths: changes.Paths()}
		if i, ok := graph.Index(landing.GetTask()); ok {
			landed[n].Task = i
		}
	}
	return dag.Retry(graph, reusable, landed), nil
}

// sameWork reports whether two versions of a task differ only in what happens
// when it goes wrong, or in how the choice of its model is explained.
func sameWork(before, after *heddlev1.TaskSpec) bool {
	essence := func(spec *heddlev1.TaskSpec) *heddlev1.TaskSpec {
		spec = proto.CloneOf(spec)
		spec.Timeout, spec.IdleTimeout, spec.QueueTimeout, spec.MaxRetries, spec.AllowFailure = nil, nil, nil, nil, false
		spec.AbortOnFailure, spec.Fallback, spec.Rework, spec.Reservations = false, nil, 0, nil
		spec.Route = &heddlev1.Route{Choice: spec.GetRoute().GetChoice()}
		return spec
	}
	return proto.Equal(before, after) || proto.Equal(essence(before), essence(after))
}

// stillFits reports whether a corrected task should start from its old
// checkpoint. A changed command expects the tree as the head has it.
func (a *Admitter) stillFits(checkpoint string, before, after *heddlev1.TaskSpec) (bool, error) {
	if checkpoint == "" || before.GetRun() != after.GetRun() {
		return false, nil
	}
	changes, err := content.LoadChangeset(a.Blobs, checkpoint)
	if errors.Is(err, blob.ErrUnavailable) {
		return false, err
	} else if err != nil {
		a.Logger.Warn("a retry starts without its checkpoint", "task", after.GetId(), "error", err)
		return false, nil
	}
	for _, entry := range changes {
		if !scope.Scope(after.GetWrites()).Contains(entry.Path) {
			return false, nil
		}
	}
	return true, nil
}
