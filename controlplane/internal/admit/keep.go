package admit

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// FinishedRun is a run as its retry sees it.
type FinishedRun struct {
	Record   *record.Run
	Work     *ledger.Work
	Tasks    map[int]*record.Task
	Landings []*heddlev1.Landing
}

// Retry is all that decides what a run keeps of the one that it retries.
type Retry struct {
	Earlier FinishedRun
	// Work is the new run's plan, and Redo are the ids of tasks to do again in any case.
	Work *ledger.Work
	Redo []string
	// Paths lists what a changeset touches.
	Paths  func(changeset string) ([]string, error)
	Logger hclog.Logger
}

// Inheritance returns the kept tasks with their landings, and what failed ones go on from.
func (r Retry) Inheritance() (*record.Inheritance, error) {
	keep, err := r.chooseKept()
	if err != nil {
		return nil, err
	}
	if !slices.Contains(keep, false) && len(keep) == r.Earlier.Work.Graph.Len() {
		id := r.Earlier.Record.GetStatus().GetId()
		return nil, errcode.NothingToRetry.Wrap(refusal.New(refusal.ErrState, "every task of run %s succeeded", id), id)
	}

	inheritance := &record.Inheritance{Tasks: map[uint32]*record.Task{}}
	for _, landing := range r.Earlier.Landings {
		if i, ok := r.Work.Graph.Index(landing.GetTask()); ok && keep[i] {
			renumbered := proto.CloneOf(landing)
			renumbered.Number = uint32(len(inheritance.GetLandings()) + 1)
			inheritance.Landings = append(inheritance.Landings, renumbered)
		}
	}
	for i := range keep {
		old, ok := r.Earlier.Work.Graph.Index(r.Work.Graph.Node(i).ID)
		if !ok {
			continue
		}
		switch before := r.Earlier.Tasks[old]; {
		case keep[i]:
			inheritance.Tasks[uint32(i)] = r.kept(i, old)
		case !succeeded(before) && before.GetLastFailure() != "":
			checkpoint, err := r.checkpoint(i, old)
			if err != nil {
				return nil, err
			}
			inheritance.Tasks[uint32(i)] = &record.Task{
				Status: r.Work.Describe(i), LastFailure: before.GetLastFailure(), CheckpointSha256: checkpoint,
			}
		}
	}
	return inheritance, nil
}

func succeeded(task *record.Task) bool {
	return task.GetStatus().GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED
}

// chooseKept says which tasks of the new plan need not run again.
func (r Retry) chooseKept() ([]bool, error) {
	graph := r.Work.Graph
	reusable := make([]bool, graph.Len())
	for i, spec := range r.Work.Specs() {
		old, ok := r.Earlier.Work.Graph.Index(spec.GetId())
		reusable[i] = ok && succeeded(r.Earlier.Tasks[old]) && sameWork(r.Earlier.Work.Spec(old), spec)
	}
	for _, id := range r.Redo {
		i, ok := graph.Index(id)
		if !ok {
			return nil, ledger.NoTask(r.Earlier.Record.GetStatus().GetId(), id)
		}
		reusable[i] = false
	}
	landed := make([]dag.Landed, len(r.Earlier.Landings))
	for n, landing := range r.Earlier.Landings {
		paths, err := r.Paths(landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		landed[n] = dag.Landed{Task: -1, Paths: paths}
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
		spec.Timeout = nil
		spec.IdleTimeout = nil
		spec.QueueTimeout = nil
		spec.MaxRetries = nil
		spec.AllowFailure = false
		spec.AbortOnFailure = false
		spec.Fallback = nil
		spec.Rework = 0
		spec.ImpliedWrites = false
		spec.NoRecheck = false
		spec.Reservations = nil
		spec.Route = &heddlev1.Route{Choice: spec.GetRoute().GetChoice()}
		return spec
	}
	return proto.Equal(before, after) || proto.Equal(essence(before), essence(after))
}

// kept returns the record of task i, which was task old of the earlier run.
func (r Retry) kept(i, old int) *record.Task {
	before := r.Earlier.Tasks[old]
	status := r.Work.Describe(i)
	status.KeptFrom = cmp.Or(before.GetStatus().GetKeptFrom(), r.Earlier.Record.GetStatus().GetId())
	status.Verdict = before.GetStatus().GetVerdict()
	return &record.Task{
		Status: status,
		Kept:   cmp.Or(before.GetKept(), &record.TaskRef{Run: r.Earlier.Record.GetNumber(), Task: uint32(old)}),
		Landed: before.GetLanded(),
	}
}

// checkpoint returns a failed task's old checkpoint, if the corrected task should
// start from it. A changed command expects the tree as the head has it.
func (r Retry) checkpoint(i, old int) (string, error) {
	checkpoint := r.Earlier.Tasks[old].GetCheckpointSha256()
	spec := r.Work.Spec(i)
	if checkpoint == "" || r.Earlier.Work.Spec(old).GetRun() != spec.GetRun() {
		return "", nil
	}
	paths, err := r.Paths(checkpoint)
	if errors.Is(err, blob.ErrUnavailable) {
		return "", err
	}
	if err != nil {
		r.Logger.Warn("a retry starts without its checkpoint", "task", spec.GetId(), "error", err)
		return "", nil
	}
	for _, path := range paths {
		if !scope.Scope(spec.GetWrites()).Contains(path) {
			return "", nil
		}
	}
	return checkpoint, nil
}
