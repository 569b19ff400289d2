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
	// Fresh declines the checkpoints of failed agents.
	Fresh bool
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
	// A run that did not succeed all the same has its final check to make again.
	if !slices.Contains(keep, false) && len(keep) == r.Earlier.Work.Planned && r.sameWorkspace() &&
		r.Earlier.Record.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED {
		id := r.Earlier.Record.GetStatus().GetId()
		return nil, errcode.NothingToRetry.Wrap(refusal.New(refusal.ErrState, "every task of run %s succeeded", id), id)
	}

	inheritance := &record.Inheritance{Tasks: map[uint32]*record.Task{}}
	// heads has what is left of each head of the earlier run.
	heads := []uint32{0}
	for _, landing := range r.Earlier.Landings {
		if i, ok := r.Work.Graph.Index(landing.GetTask()); ok && keep[i] {
			renumbered := proto.CloneOf(landing)
			renumbered.Number = uint32(len(inheritance.GetLandings()) + 1)
			inheritance.Landings = append(inheritance.Landings, renumbered)
		}
		heads = append(heads, uint32(len(inheritance.GetLandings())))
	}
	sameWorkspace := r.sameWorkspace()
	for i := range keep {
		old, ok := r.Earlier.Work.Graph.Index(r.Work.Graph.Node(i).ID)
		if !ok {
			continue
		}
		switch before := r.Earlier.Tasks[old]; {
		case keep[i]:
			inheritance.Tasks[uint32(i)] = r.kept(i, old)
			if saw := before.GetSuccess(); saw != nil {
				inheritance.Tasks[uint32(i)].Success = &record.Success{
					Head:            heads[saw.GetHead()],
					Landing:         heads[saw.GetLanding()],
					ChangesetSha256: saw.GetChangesetSha256(),
					Elsewhere:       saw.GetElsewhere() || heads[saw.GetHead()] != saw.GetHead() || !sameWorkspace,
				}
				if sameWorkspace {
					inheritance.Tasks[uint32(i)].Success.Original = originalSuccess(before)
				}
			}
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

// originalSuccess says what a task saw in the numbers of the run in which it ran, if that is known.
func originalSuccess(task *record.Task) *record.Success {
	if task.GetKept() != nil {
		return task.GetSuccess().GetOriginal()
	}
	return task.GetSuccess()
}

func succeeded(task *record.Task) bool {
	return task.GetStatus().GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED
}

// chooseKept says which tasks of the new plan need not run again.
func (r Retry) chooseKept() ([]bool, error) {
	graph := r.Work.Graph
	reusable := make([]bool, graph.Len())
	past := dag.Past{Heads: make([]int, graph.Len())}
	sameWorkspace := r.sameWorkspace()
	for i, spec := range r.Work.Specs() {
		if old, ok := r.Earlier.Work.Graph.Index(spec.GetId()); ok {
			reusable[i] = succeeded(r.Earlier.Tasks[old]) && sameWork(r.Earlier.Work.Spec(old), spec) &&
				(sameWorkspace || !r.vouchesForWorkspace(spec))
			past.Heads[i] = int(r.Earlier.Tasks[old].GetSuccess().GetHead())
		}
	}
	added := r.addedEarlier()
	for _, id := range r.Redo {
		if i, ok := graph.Index(id); ok {
			reusable[i] = false
		} else if !added[id] { // The final check is made again in any case.
			return nil, ledger.NoTask(r.Earlier.Record.GetStatus().GetId(), id)
		}
	}
	for _, landing := range r.Earlier.Landings {
		paths, err := r.Paths(landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		old, _ := r.Earlier.Work.Graph.Index(landing.GetTask())
		landed := dag.Landed{
			Task: -1, Paths: paths, Scope: r.Earlier.Work.Graph.Node(old).Scope, TakesBack: landing.GetTakesBack(),
		}
		if i, ok := graph.Index(landing.GetTask()); ok {
			landed.Task = i
		}
		past.Landed = append(past.Landed, landed)
	}
	return dag.Retry(graph, reusable, past), nil
}

// addedEarlier has the ids of the tasks that the earlier run gained.
func (r Retry) addedEarlier() map[string]bool {
	added := map[string]bool{}
	for i := r.Earlier.Work.Planned; r.Earlier.Tasks[i] != nil; i++ {
		added[r.Earlier.Tasks[i].GetStatus().GetId()] = true
	}
	return added
}

// sameWorkspace reports whether both plans prepare a task's folder alike.
func (r Retry) sameWorkspace() bool {
	before, after := &heddlev1.Workspace{}, &heddlev1.Workspace{}
	proto.Merge(before, r.Earlier.Work.Plan.GetWorkspace())
	proto.Merge(after, r.Work.Plan.GetWorkspace())
	after.Path = before.GetPath()
	return proto.Equal(before, after)
}

// vouchesForWorkspace reports whether a task has to run again in a folder that is prepared
// another way. A person judged no folder, and in a snapshot the final check repeats a verify.
func (r Retry) vouchesForWorkspace(spec *heddlev1.TaskSpec) bool {
	snapshot := r.Work.Plan.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
	return spec.GetGate() && spec.GetApproval() == "" || spec.GetVerify() != "" && !snapshot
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
	status.Reservations = slices.Concat(status.Reservations, ledger.ReservationsOfChange(before.GetStatus()))
	return &record.Task{
		Status:    status,
		Kept:      cmp.Or(before.GetKept(), &record.TaskRef{Run: r.Earlier.Record.GetNumber(), Task: uint32(old)}),
		Landed:    before.GetLanded(),
		TakenBack: before.GetTakenBack(),
		Made:      before.GetMade(),
	}
}

// checkpoint returns a failed agent's old checkpoint, if the corrected task should start from it.
func (r Retry) checkpoint(i, old int) (string, error) {
	checkpoint := r.Earlier.Tasks[old].GetCheckpointSha256()
	spec := r.Work.Spec(i)
	if checkpoint == "" || r.Fresh || r.Earlier.Work.Spec(old).GetPrompt() == "" || spec.GetPrompt() == "" {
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
