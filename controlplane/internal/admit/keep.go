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
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/member"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// FinishedRun is a run as its retry sees it.
type FinishedRun struct {
	Record   *record.Run
	Work     *ledger.Work
	Segments []*heddlev1.Segment
	Tasks    map[int]*record.Task
	Landings []*heddlev1.Landing
	// Attempt reads one of a task, which for a kept task is an earlier run's.
	Attempt func(task int, number uint32) (*record.Attempt, error)
}

// Retry is all that decides what a run keeps of the one that it retries.
type Retry struct {
	Earlier FinishedRun
	// Work is the new run's plan, and Redo are the ids of tasks to do again in any case.
	Work *ledger.Work
	Redo []string
	// Allow is added to the writes of those. A plan's own tasks have it already.
	Allow []string
	// ByHand leaves those to the submitter, and again a plan's own tasks say so already.
	ByHand bool
	// Fresh declines the checkpoints and conversations of the agents that run again.
	Fresh bool
	// Base is the new snapshot of a rebase.
	Base *manifest.Manifest
	// Revision names the agents that go on from the earlier run's files.
	Revision *heddlev1.Revision
	// Submitter is who has asked for the run.
	Submitter member.Decider
	// Upkeep says that no person has asked for the run.
	Upkeep bool
	Blobs  Blobs
	Logger hclog.Logger

	// relist has the ids of the tasks that must run again, since what they added cannot be taken over.
	relist map[string]bool
}

// Blobs are stored by their digests, in hex.
type Blobs interface {
	Changeset(sum string) (manifest.Changeset, error)
	Put(data []byte) (sum string, _ error)
}

func (r Retry) earlierID() string { return r.Earlier.Record.GetStatus().GetId() }

// before returns the earlier run's record of a task of the new plan, or nil.
func (r Retry) before(i int) *record.Task {
	if old, ok := r.Earlier.Work.Graph.Index(r.Work.Graph.Node(i).ID); ok {
		return r.Earlier.Tasks[old]
	}
	return nil
}

// recordIn returns a task's record in an inheritance, which gains one if need be.
func (r Retry) recordIn(inheritance *record.Inheritance, i int) *record.Task {
	if inheritance.Tasks[uint32(i)] == nil {
		inheritance.Tasks[uint32(i)] = &record.Task{Status: r.Work.Describe(i)}
	}
	return inheritance.Tasks[uint32(i)]
}

func (r Retry) hasSucceeded(id string) bool {
	i, known := r.Earlier.Work.Graph.Index(id)
	return known && succeeded(r.Earlier.Tasks[i])
}

// Decide returns the new run's Work, with the added tasks that it takes over, and its inheritance:
// the kept tasks with their landings, and what the others go on from.
func (r Retry) Decide() (work *ledger.Work, inheritance *record.Inheritance, err error) {
	planned, replanning := r.Work, map[string]bool{}
	for inheritance == nil {
		if r.Work, r.relist, err = r.withSegments(planned, replanning); err != nil {
			return nil, nil, err
		}
		if r.Revision != nil {
			inheritance = r.revised()
			break
		}
		spared := r.spared()
		keep, err := r.chooseKept(spared)
		if err != nil {
			return nil, nil, err
		}
		// What a task has planned is of no use once it runs again, so choose anew without that.
		if r.noteReplanning(replanning, keep, spared) {
			continue
		}
		if inheritance, err = r.retried(keep, spared); err != nil {
			return nil, nil, err
		}
	}
	r.keepMessages(inheritance)
	r.passConversations(inheritance)
	return r.Work, inheritance, cmp.Or(r.checkAmended(), r.checkStartsOnce(inheritance))
}

func (r Retry) retried(keep, spared []bool) (_ *record.Inheritance, err error) {
	if !slices.Contains(keep, false) && r.changesNothing() {
		return nil, errcode.NothingToRetry.Wrap(
			refusal.New(refusal.ErrState, "every task of run %s succeeded", r.earlierID()), r.earlierID())
	}

	inheritance := &record.Inheritance{Tasks: map[uint32]*record.Task{}}
	heads := r.keepLandings(inheritance, func(i int) bool { return keep[i] })
	landed := map[string][]*heddlev1.Landing{}
	for _, landing := range r.Earlier.Landings {
		landed[landing.GetTask()] = append(landed[landing.GetTask()], landing)
	}
	turns, err := r.remerged(keep, spared)
	if err != nil {
		return nil, err
	}
	candidates := r.allowedCandidates()
	for i := range keep {
		var rec *record.Task
		switch before, id := r.before(i), r.Work.Graph.Node(i).ID; {
		case before == nil || i == 0 && r.Work.Fetches && r.Base != nil:
		case keep[i] && succeeded(before):
			rec = r.kept(i, heads)
		case spared[i] && (keep[i] || landed[id] == nil):
			rec = r.staying(i, heads)
		case candidates[id] != 0:
			rec = &record.Task{Status: r.Work.Describe(i), LastFailure: r.lastFailure(id, r.Earlier.Tasks[candidates[id]])}
			rec.CheckpointSha256, err = r.checkpoint(i, candidates[id])
		case turns[i] != nil:
			rec = &record.Task{Status: r.Work.Describe(i), Turn: turns[i]}
			if r.Work.Spec(i).GetPrompt() != "" {
				rec.CheckpointSha256 = landed[id][0].GetChangesetSha256()
			}
		case r.Base != nil && landed[id] != nil && !r.Fresh && r.Work.Spec(i).GetPrompt() != "":
			rec = &record.Task{Status: r.Work.Describe(i)}
			rec.CheckpointSha256, err = r.earlierChange(landed[id])
		case !succeeded(before) && (before.GetLastFailure() != "" || before.GetCheckpointSha256() != ""):
			rec = &record.Task{Status: r.Work.Describe(i), LastFailure: r.lastFailure(id, before)}
			old, _ := r.Earlier.Work.Graph.Index(id)
			rec.CheckpointSha256, err = r.checkpoint(i, old)
		}
		if err != nil {
			return nil, err
		}
		if rec != nil {
			inheritance.Tasks[uint32(i)] = rec
		}
	}
	return inheritance, nil
}

// changesNothing reports that a run which keeps every task would be the earlier one again. One that
// did not succeed all the same has its final check to make again, or its delivery.
func (r Retry) changesNothing() bool {
	return r.Base == nil && r.Work.Planned == r.Earlier.Work.Planned && r.sameWorkspace() &&
		r.Earlier.Record.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED &&
		proto.Equal(r.Earlier.Work.Plan.GetDeliver(), r.Work.Plan.GetDeliver()) && !slices.Contains(r.Redo, plan.DeliveryID)
}

// keepLandings takes over those of some tasks, and returns what is left of each head of the earlier run.
func (r Retry) keepLandings(inheritance *record.Inheritance, keep func(task int) bool) (heads []uint32) {
	heads = []uint32{0}
	for _, landing := range r.Earlier.Landings {
		if i, ok := r.Work.Graph.Index(landing.GetTask()); ok && keep(i) {
			renumbered := proto.CloneOf(landing)
			renumbered.Number = uint32(len(inheritance.GetLandings()) + 1)
			renumbered.KeptFrom = cmp.Or(landing.GetKeptFrom(), r.earlierID())
			inheritance.Landings = append(inheritance.Landings, renumbered)
		}
		heads = append(heads, uint32(len(inheritance.GetLandings())))
	}
	return heads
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
func (r Retry) chooseKept(spared []bool) ([]bool, error) {
	graph := r.Work.Graph
	reusable := make([]bool, graph.Len())
	past := dag.Past{Heads: make([]int, graph.Len())}
	sameWorkspace := r.sameWorkspace()
	for i, spec := range r.Work.Specs() {
		if old, ok := r.Earlier.Work.Graph.Index(spec.GetId()); ok {
			reusable[i] = (succeeded(r.Earlier.Tasks[old]) || spared[i]) && sameWork(r.Earlier.Work.Spec(old), spec) &&
				(sameWorkspace || !r.vouchesForWorkspace(spec)) && !r.relist[spec.GetId()]
			past.Heads[i] = int(r.Earlier.Tasks[old].GetSuccess().GetHead())
		}
	}
	if r.Base != nil {
		outdated, err := r.outdated()
		if err != nil {
			return nil, err
		}
		for i := range reusable {
			reusable[i] = reusable[i] && !outdated[i]
		}
	}
	if r.Work.Fetches {
		reusable[0] = true // The run has its snapshot.
	}
	added := r.addedEarlier()
	for _, id := range r.Redo {
		if id == plan.FetchID && r.Work.Fetches {
			return nil, refusal.Invalid("a retry keeps the snapshot of run %s; `heddle rebase` fetches anew", r.earlierID())
		}
		if i, ok := graph.Index(r.triedBy(id)); ok {
			reusable[i] = false
		} else if !added[id] { // The final check is made again in any case.
			return nil, ledger.NoTask(r.earlierID(), id)
		}
	}
	for _, i := range r.outworn() {
		reusable[i] = false
	}
	for _, landing := range r.Earlier.Landings {
		changes, err := r.Blobs.Changeset(landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		old, _ := r.Earlier.Work.Graph.Index(landing.GetTask())
		landed := dag.Landed{
			Task: -1, Paths: changes.Paths(), Scope: r.Earlier.Work.Graph.Node(old).Scope, TakesBack: landing.GetTakesBack(),
		}
		if i, ok := graph.Index(landing.GetTask()); ok {
			landed.Task = i
		}
		past.Landed = append(past.Landed, landed)
	}
	return dag.Retry(graph, reusable, past), nil
}

// triedBy returns the id of the task that a candidate or its judge was for, and any other id as it is.
func (r Retry) triedBy(id string) string {
	old, known := r.Earlier.Work.Graph.Index(id)
	if !known {
		return id
	}
	_, source := r.Earlier.Work.Contestant(old)
	return r.Earlier.Work.Graph.Node(source).ID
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
	after.Repo = before.GetRepo()
	after.Ref = before.GetRef()
	return proto.Equal(before, after)
}

// vouchesForWorkspace reports whether a task has to run again in a folder that is prepared
// another way. A person judged no folder, and in a snapshot the final check repeats a verify.
func (r Retry) vouchesForWorkspace(spec *heddlev1.TaskSpec) bool {
	judges := spec.GetGate() && spec.GetApproval() == ""
	verifiesOnce := spec.GetVerify() != "" && !r.Work.IsSnapshot()
	return !plan.IsGroup(spec) && (judges || verifiesOnce)
}

// sameWork reports whether two versions of a task differ only in what happens
// when it goes wrong, or in how the choice of its model is explained.
func sameWork(before, after *heddlev1.TaskSpec) bool {
	essence := func(spec *heddlev1.TaskSpec) *heddlev1.TaskSpec {
		if plan.IsGroup(spec) { // Its items are compared one by one.
			return &heddlev1.TaskSpec{ForEach: spec.GetForEach(), Needs: spec.GetNeeds(), After: spec.GetAfter()}
		}
		spec = proto.CloneOf(spec)
		spec.Timeout = nil
		spec.IdleTimeout = nil
		spec.QueueTimeout = nil
		spec.AnswerTimeout = nil
		spec.ByHand = false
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

// kept returns the record of a task that does not run again. heads are those of keepLandings.
func (r Retry) kept(i int, heads []uint32) *record.Task {
	before := r.before(i)
	old, _ := r.Earlier.Work.Graph.Index(r.Work.Graph.Node(i).ID)
	status := r.Work.Describe(i)
	status.KeptFrom = cmp.Or(before.GetStatus().GetKeptFrom(), r.earlierID())
	status.Superseded = before.GetStatus().GetSuperseded()
	status.Verdict = before.GetStatus().GetVerdict()
	status.Reservations = slices.Concat(status.Reservations, ledger.ReservationsOfChange(before.GetStatus()))
	rec := &record.Task{
		Status:       status,
		Kept:         cmp.Or(before.GetKept(), &record.TaskRef{Run: r.Earlier.Record.GetNumber(), Task: uint32(old)}),
		Landed:       before.GetLanded(),
		TakenBack:    before.GetTakenBack(),
		LandedShared: before.GetLandedShared(),
		Made:         before.GetMade(),
	}
	if saw := before.GetSuccess(); saw != nil {
		sameStart := r.Base == nil && r.sameWorkspace()
		rec.Success = &record.Success{
			Head:            heads[saw.GetHead()],
			Landing:         heads[saw.GetLanding()],
			ChangesetSha256: saw.GetChangesetSha256(),
			Elsewhere:       saw.GetElsewhere() || heads[saw.GetHead()] != saw.GetHead() || !sameStart,
		}
		if sameStart {
			rec.Success.Original = originalSuccess(before)
		}
	}
	return rec
}

// checkpoint returns that of a failed agent of the earlier run, if the corrected task should start from it.
func (r Retry) checkpoint(i, old int) (string, error) {
	checkpoint := r.Earlier.Tasks[old].GetCheckpointSha256()
	spec := r.Work.Spec(i)
	if checkpoint == "" || r.Fresh || r.Earlier.Work.Spec(old).GetPrompt() == "" || spec.GetPrompt() == "" {
		return "", nil
	}
	changes, err := r.Blobs.Changeset(checkpoint)
	if errors.Is(err, blob.ErrUnavailable) {
		return "", err
	}
	if err != nil {
		r.Logger.Warn("a retry starts without its checkpoint", "task", spec.GetId(), "error", err)
		return "", nil
	}
	// What had strayed is no reason to drop it. The runner leaves that out, unless it is allowed now.
	before := plan.MayChange(r.Earlier.Work.Plan.GetWorkspace(), r.Earlier.Work.Spec(old))
	now := plan.MayChange(r.Work.Plan.GetWorkspace(), spec)
	for _, path := range changes.Paths() {
		if before(path) && !now(path) {
			return "", nil
		}
	}
	return checkpoint, nil
}
