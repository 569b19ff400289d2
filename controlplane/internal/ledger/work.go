package ledger

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Work is a plan made ready to run. Making it takes time in proportion to the
// plan, so callers do that before they enter the loop. It never changes, and
// may be read from anywhere: a run that gains tasks gets a new one.
type Work struct {
	// Plan is without its tasks, which Spec gives out.
	Plan  *heddlev1.Plan
	Graph *dag.Graph
	// Planned counts the plan's own tasks. Those that were added come after them.
	Planned int
	// Fetches says that the first of them fetches a repository, and Uncompiled that it
	// has yet to compile the real plan.
	Fetches, Uncompiled bool
	// specs are encoded, which takes a tenth of the memory.
	specs      [][]byte
	demands    []demand // by class
	classByKey map[string]int
	// mergeClasses has the class of the attempts that merge a task's change, if it may change shared files.
	mergeClasses map[int]int
	// checks are the gates and verifies, in a snapshot. checkGroups has the first of each verifyKey.
	checks      checkTable
	checkGroups map[digest.Digest]int
	// closing has the tasks that the ledger adds when all others have ended: for each, the check
	// that it repeats, or nil for the delivery.
	closing map[int]*heddlev1.FinalCheck
	// contestants has those that it adds for candidates, and contested marks the tasks that have such.
	contestants map[int]*heddlev1.Contestant
	contested   map[int]bool
	growth      growth
	// gated marks the gates, and the tasks downstream of one.
	gated []bool
	// followed marks the tasks that a writing one comes after, if there are checks.
	followed []bool
	// reworks says that some gate can start a new round.
	reworks bool
	// inPlace is unspecified if no task is done in place.
	inPlace heddlev1.InPlaceMode
	// drawsProducers says that some task gets its model from the roster.
	drawsProducers bool
	// hide masks the secrets of the plan's env in what viewers read. It is nil if there are none.
	hide *strings.Replacer
}

// demand is what the tasks of one class ask for.
type demand struct {
	schedule.Demand
	// first is the class's first task, which stands for it in ResolvePaths.
	first int
}

// Prepare builds the graph and the classes of a plan that has passed preflight.
func Prepare(p *heddlev1.Plan) (*Work, error) { return prepare(p, feature.Of(p).Task) }

func prepare(p *heddlev1.Plan, featuresOf func(*heddlev1.TaskSpec) []string) (*Work, error) {
	empty := &Work{
		Plan:       shallowCopy(p),
		Graph:      &dag.Graph{},
		Planned:    len(p.GetTasks()),
		Fetches:    plan.FetchOf(p) != nil,
		Uncompiled: plan.FetchOf(p).GetSource() != nil,
		hide:       plan.Masker(p),

		classByKey:  map[string]int{},
		checkGroups: map[digest.Digest]int{},
		closing:     map[int]*heddlev1.FinalCheck{},
	}
	empty.Plan.Tasks = nil
	if plan.InPlace(p) != nil {
		empty.inPlace = cmp.Or(p.GetInPlace(), heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS)
	}
	return empty.with(p.GetTasks(), func(n int) entry { return empty.entryOf(p.GetTasks()[n], featuresOf) })
}

// entry is all that can be worked out about a task without the others.
type entry struct {
	encoded []byte
	demand  schedule.Demand
	key     string
	checks  []check
	// merge is the demand of the attempts that merge its change, if there can be any.
	merge     *schedule.Demand
	contested bool
}

func (w *Work) entryOf(task *heddlev1.TaskSpec, featuresOf func(*heddlev1.TaskSpec) []string) entry {
	e := entry{encoded: encode(task), demand: schedule.DemandOf(w.Plan, task, featuresOf(task))}
	e.key = e.demand.Key()
	if w.IsSnapshot() {
		e.checks = checksOf(task)
	}
	e.contested = len(task.GetCandidates()) > 0 && !plan.IsGroup(task) && !task.GetByHand()
	if e.contested || w.shared().For(task) != nil && !plan.IsGroup(task) {
		merge := plan.MergeTask(task)
		e.merge = new(schedule.DemandOf(w.Plan, merge, featuresOf(merge)))
	}
	return e
}

// with returns a Work that has more tasks. A plan only grows, so every index keeps its meaning.
func (w *Work) with(tasks []*heddlev1.TaskSpec, entryOf func(n int) entry) (_ *Work, err error) {
	grown := *w
	grown.specs = slices.Grow(slices.Clip(w.specs), len(tasks))
	grown.demands = slices.Clip(w.demands)
	grown.checks = slices.Clip(w.checks)
	grown.classByKey = maps.Clone(w.classByKey)
	grown.mergeClasses = cloned(w.mergeClasses)
	grown.contested = cloned(w.contested)
	grown.checkGroups = maps.Clone(w.checkGroups)
	classes := make([]int, len(tasks))
	for n, task := range tasks {
		classes[n] = grown.enter(entryOf(n))
		// What a task plans may have gates with rework, which must find all that came before.
		grown.reworks = grown.reworks || task.GetRework() > 0 || task.GetPlans()
		if task.GetByHand() {
			grown.inPlace = heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS
		}
	}
	classOf := func(n int) int { return classes[n] }
	if grown.Graph, err = plan.GraphWith(w.Graph, w.shared(), tasks, classOf); err != nil {
		return nil, err
	}
	grown.growth = w.growth.with(grown.Graph, w.Graph.Len(), tasks)
	var gates []int
	for i := range grown.Graph.Len() {
		if grown.Graph.Node(i).Gate {
			gates = append(gates, i)
		}
	}
	grown.gated = grown.Graph.Downstream(gates)
	if len(grown.checks) > 0 {
		grown.followed = grown.Graph.FollowedByWriter()
	}
	return &grown, nil
}

// enter appends a task to all but the graph of a Work that is being made, and returns its class.
func (w *Work) enter(e entry) int {
	i := len(w.specs)
	class := w.classFor(e.demand, e.key, i)
	if e.merge != nil {
		w.mergeClasses[i] = w.classFor(*e.merge, e.merge.Key(), i)
	}
	if e.contested {
		w.contested[i] = true
	}
	w.specs = append(w.specs, e.encoded)
	w.drawsProducers = w.drawsProducers || e.demand.Draw.Wanted
	for _, c := range e.checks {
		c.task, c.group = i, len(w.checks)
		if first, known := w.checkGroups[c.key]; known && c.verify {
			c.group = first
		} else if c.verify {
			w.checkGroups[c.key] = c.group
		}
		w.checks = append(w.checks, c)
	}
	return class
}

// classFor returns the class with a demand, which it adds if a task is the first to have that.
func (w *Work) classFor(d schedule.Demand, key string, task int) int {
	class, known := w.classByKey[key]
	if !known {
		class = len(w.demands)
		w.classByKey[key] = class
		w.demands = append(w.demands, demand{Demand: d, first: task})
	}
	return class
}

// shown makes a text of the plan fit for a viewer.
func (w *Work) shown(text string) string {
	if w.hide == nil {
		return text
	}
	return w.hide.Replace(text)
}

func (w *Work) shownWorkspace() *heddlev1.Workspace {
	workspace := proto.CloneOf(w.Plan.GetWorkspace())
	if workspace != nil {
		workspace.Setup = w.shown(workspace.GetSetup())
		for _, entry := range workspace.GetShared() {
			entry.Command = w.shown(entry.GetCommand())
		}
	}
	return workspace
}

// describeRun fills in what a run's status says of its plan.
func (w *Work) describeRun(status *heddlev1.Run) {
	status.Name = w.Plan.GetName()
	status.Workspace = w.shownWorkspace()
	status.InPlace = w.inPlace
	status.Budget = w.Plan.GetBudget()
	status.Deliver = w.Plan.GetDeliver()
	status.Profile = w.Plan.GetProfile().GetName()
	status.MinModelsRequired = w.Plan.GetProfile().GetMinModelsRequired()
	status.Added = uint32(w.Graph.Len() - w.Planned)
	status.Segments = w.growth.segments
}

func (w *Work) taskID(task int) string { return w.Graph.Node(task).ID }

// IsSnapshot reports whether the workspace is one.
func (w *Work) IsSnapshot() bool {
	return w.Plan.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
}

// remembers reports whether the ledger needs a task's record after its end.
func (w *Work) remembers(task int) bool {
	return w.reworks || w.closes(task) || w.isContestant(task) || task == 0 && w.Fetches || w.checks.has(task)
}

// Classes lists the classes of the tasks from one index up to another, each once.
func (w *Work) Classes(from, to int) []int {
	var classes []int
	for i := from; i < to; i++ {
		classes = append(classes, w.Graph.Node(i).Class)
		if merge, shares := w.mergeClasses[i]; shares {
			classes = append(classes, merge)
		}
	}
	slices.Sort(classes)
	return slices.Compact(classes)
}

// StandIn returns enough of a lost plan to end its run: so many tasks, named
// as far as their records tell.
func StandIn(total int, tasks map[int]*record.Task) (*Work, error) {
	p := &heddlev1.Plan{Tasks: make([]*heddlev1.TaskSpec, total)}
	for i := range p.Tasks {
		p.Tasks[i] = &heddlev1.TaskSpec{Id: cmp.Or(tasks[i].GetStatus().GetId(), fmt.Sprintf("#%d", i+1))}
	}
	return Prepare(p)
}

// Spec decodes a task.
func (w *Work) Spec(task int) *heddlev1.TaskSpec {
	spec := &heddlev1.TaskSpec{}
	_ = proto.Unmarshal(w.specs[task], spec) // Prepare encoded it.
	return spec
}

// Specs decodes the tasks one by one.
func (w *Work) Specs() iter.Seq2[int, *heddlev1.TaskSpec] {
	return func(yield func(int, *heddlev1.TaskSpec) bool) {
		for i := range w.specs {
			if !yield(i, w.Spec(i)) {
				return
			}
		}
	}
}

// Describe returns a task's status before anything has happened to it.
func (w *Work) Describe(task int) *heddlev1.Task {
	status := w.describe(w.Spec(task))
	status.FinalCheck, _ = w.Repeats(task)
	return status
}

func (w *Work) describe(spec *heddlev1.TaskSpec) *heddlev1.Task {
	status := &heddlev1.Task{
		Id:     spec.GetId(),
		State:  heddlev1.TaskState_TASK_STATE_WAITING,
		Kind:   plan.KindOf(spec),
		Parent: spec.GetParent(),
	}
	if plan.IsGroup(spec) {
		return status // Its other keys are for its items.
	}
	status.Contestant = spec.GetContestant()
	status.Gate = spec.GetGate()
	status.AllowFailure = spec.GetAllowFailure()
	spec = plan.AsLeased(spec)
	status.Tool = spec.GetTool()
	status.Role = spec.GetRole()
	status.Routing = spec.GetRoute().GetRecord()
	status.Reservations = spec.GetReservations()
	status.Approval = w.shown(spec.GetApproval())
	status.Approvers = spec.GetApprovers()
	return status
}

// shallowCopy shares every field with m.
func shallowCopy[M proto.Message](m M) M {
	copied := m.ProtoReflect().New()
	m.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		copied.Set(field, value)
		return true
	})
	return copied.Interface().(M)
}
