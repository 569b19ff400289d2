package admit

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what a revision keeps. It is a round of rework that a person asks for: every
// landing stays, and the agents go on from the files as the earlier run left them.

const maxRevisionBytes = 256 << 10

func checkRevision(revision *heddlev1.Revision) error {
	switch {
	case strings.TrimSpace(revision.GetComment()) == "":
		return refusal.Invalid("a revision needs a comment that says what to change")
	case proto.Size(revision) > maxRevisionBytes:
		return refusal.Invalid("a revision may have at most %d KiB; put a longer text in a file of the workspace",
			maxRevisionBytes>>10)
	}
	return nil
}

// Agents returns the ids of those that a revision is for.
func (r Retry) Agents(revision *heddlev1.Revision) ([]string, error) {
	r.Work = r.Earlier.Work // A revision has the same plan, and all that was added to it.
	switch {
	case len(revision.GetTasks()) > 0:
		return r.namedAgents(revision.GetTasks())
	case len(revision.GetPaths()) > 0:
		return r.agentsOf(revision.GetPaths())
	}
	if wrote := r.agents(func(i int) bool { return r.before(i).GetLanded() }); wrote != nil {
		return wrote, nil
	}
	if mayWrite := r.agents(func(i int) bool { return len(r.Work.Spec(i).GetWrites()) > 0 }); mayWrite != nil {
		return mayWrite, nil
	}
	return nil, refusal.New(refusal.ErrState, "run %s has no agent that writes, so nobody could make that change", r.earlierID())
}

func (r Retry) agents(matches func(task int) bool) (ids []string) {
	for i, spec := range r.Work.Specs() {
		if plan.Reworkable(spec) && !r.before(i).GetStatus().GetSuperseded() && matches(i) {
			ids = append(ids, spec.GetId())
		}
	}
	return ids
}

func (r Retry) namedAgents(names []string) (ids []string, _ error) {
	for _, name := range names {
		named, known := r.Work.Graph.Index(name)
		if !known {
			return nil, ledger.NoTask(r.earlierID(), name)
		}
		tasks := []int{named}
		if r.Work.IsGroup(named) {
			tasks = r.Work.Members(named)
		}
		for _, i := range tasks {
			if !plan.Reworkable(r.Work.Spec(i)) || r.before(i).GetStatus().GetSuperseded() {
				return nil, refusal.Invalid("task %s is a command or a gate, or was superseded, and takes no instruction; "+
					"name an agent", r.Work.Graph.Node(i).ID)
			}
			ids = append(ids, r.Work.Graph.Node(i).ID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

// agentsOf returns the agents that changed some paths. For a path that none did, it takes those that may.
func (r Retry) agentsOf(paths []string) ([]string, error) {
	asked := map[string]bool{}
	for _, path := range paths {
		asked[path] = false
	}
	wrote := map[int]bool{}
	for _, landing := range r.Earlier.Landings {
		i, planned := r.Work.Graph.Index(landing.GetTask())
		if !planned || !plan.Reworkable(r.Work.Spec(i)) {
			continue
		}
		changes, err := r.Blobs.Changeset(landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		for _, entry := range changes {
			if _, isAsked := asked[entry.Path]; isAsked {
				asked[entry.Path] = true
				wrote[i] = true
			}
		}
	}
	orphans := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return asked[path] })
	ids := r.agents(func(i int) bool {
		return wrote[i] || slices.ContainsFunc(orphans, scope.Scope(r.Work.Spec(i).GetWrites()).Contains)
	})
	if ids == nil {
		return nil, refusal.New(refusal.ErrState, "no agent of run %s has changed %s, or has it in its `writes`",
			r.earlierID(), manifest.List(paths))
	}
	return ids, nil
}

// revised returns what a run takes over in which some agents go on. What had not succeeded runs
// too, as in a retry.
func (r Retry) revised() *record.Inheritance {
	graph := r.Work.Graph
	var first []int
	for _, id := range r.Revision.GetTasks() {
		i, _ := graph.Index(id)
		first = append(first, i)
	}
	for i, spec := range r.Work.Specs() {
		if !succeeded(r.before(i)) && !failedAsAllowed(r.before(i), spec) {
			first = append(first, i)
		}
	}
	again, spared := graph.Downstream(first), r.spared()
	for _, i := range first {
		spared[i] = false
	}

	inheritance := &record.Inheritance{Tasks: map[uint32]*record.Task{}}
	heads := r.keepLandings(inheritance, func(int) bool { return true })
	for i, spec := range r.Work.Specs() {
		before := r.before(i)
		switch {
		case !again[i] && succeeded(before):
			inheritance.Tasks[uint32(i)] = r.kept(i, heads)
		case !again[i] || spared[i]:
			inheritance.Tasks[uint32(i)] = r.staying(i, heads)
		default:
			inheritance.Tasks[uint32(i)] = r.nextRound(i)
			if before.GetLanded() && !before.GetTakenBack() && spec.GetPrompt() == "" {
				inheritance.TakeBack = append(inheritance.TakeBack, uint32(i))
			}
		}
	}
	return inheritance
}

// nextRound returns the record of a task that runs again on top of what it has landed.
func (r Retry) nextRound(i int) *record.Task {
	before := r.before(i)
	rec := &record.Task{
		Status:       r.Work.Describe(i),
		Landed:       before.GetLanded(),
		TakenBack:    before.GetTakenBack(),
		LandedShared: before.GetLandedShared(),
		Made:         before.GetMade(),
	}
	if before.GetLanded() {
		rec.EarlierRounds = before.GetEarlierRounds() + 1
	}
	if !succeeded(before) {
		rec.LastFailure = before.GetLastFailure()
		if !r.Fresh {
			rec.CheckpointSha256 = before.GetCheckpointSha256()
		}
	}
	return rec
}
