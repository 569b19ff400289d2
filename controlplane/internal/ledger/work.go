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
	// checks are the plan's gates and verifies, in a snapshot.
	checks checkTable
	// repeats says, for each added task, which check it repeats. That is nil for the delivery.
	repeats []*heddlev1.FinalCheck
	// gated marks the gates, and the tasks downstream of one.
	gated []bool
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
	work := &Work{Plan: shallowCopy(p), Planned: len(p.GetTasks()), classByKey: map[string]int{}}
	work.Plan.Tasks = nil
	work.Fetches = plan.FetchOf(p) != nil
	work.Uncompiled = plan.FetchOf(p).GetSource() != nil
	work.hide = plan.Masker(p)
	classes := make([]int, len(p.GetTasks()))
	var gates []int
	for i, task := range p.GetTasks() {
		classes[i] = work.enter(task, featuresOf(task))
		if task.GetGate() {
			gates = append(gates, i)
		}
	}
	if plan.InPlace(p) != nil {
		work.inPlace = cmp.Or(p.GetInPlace(), heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS)
	}
	var err error
	work.Graph, err = plan.Graph(p, func(task int) int { return classes[task] })
	if err != nil {
		return nil, err
	}
	work.gated = work.Graph.Downstream(gates)
	if work.isSnapshot() {
		work.checks = checksOf(p, work.Graph)
	}
	return work, nil
}

// enter appends a task to all but the graph of a Work that is being made, and returns its class.
func (w *Work) enter(task *heddlev1.TaskSpec, features []string) int {
	d := schedule.DemandOf(w.Plan, task, features)
	key := d.Key()
	class, known := w.classByKey[key]
	if !known {
		class = len(w.demands)
		w.classByKey[key] = class
		w.demands = append(w.demands, demand{Demand: d, first: len(w.specs)})
	}
	w.specs = append(w.specs, encode(task))
	w.reworks = w.reworks || task.GetRework() > 0
	w.drawsProducers = w.drawsProducers || d.Draw.Wanted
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
	}
	return workspace
}

// Grow returns a Work with the tasks that a run has gained, up to total in all. A plan
// only grows, so every index keeps its meaning. tasks has the records of the new ones.
func (w *Work) Grow(total int, tasks map[int]*record.Task) (*Work, error) {
	if total <= w.Graph.Len() {
		return w, nil
	}
	grown := *w
	grown.specs = slices.Clip(w.specs)
	grown.demands = slices.Clip(w.demands)
	grown.repeats = slices.Clip(w.repeats)
	grown.gated = slices.Clip(w.gated)
	grown.classByKey = maps.Clone(w.classByKey)
	needs := feature.Of(w.Plan)
	var nodes []dag.Node
	for i := w.Graph.Len(); i < total; i++ {
		spec, err := w.addedTask(tasks[i].GetStatus())
		if err != nil {
			return nil, err
		}
		class := grown.enter(spec, needs.Task(spec))
		nodes = append(nodes,
			dag.Node{ID: spec.GetId(), Gate: spec.GetGate(), AllowFailure: spec.GetAllowFailure(), Class: class})
		grown.repeats = append(grown.repeats, tasks[i].GetStatus().GetFinalCheck())
		grown.gated = append(grown.gated, true)
	}
	var err error
	grown.Graph, err = w.Graph.With(nodes)
	return &grown, err
}

// addedTask makes the spec of a task that a run has gained from its record.
func (w *Work) addedTask(task *heddlev1.Task) (*heddlev1.TaskSpec, error) {
	if task.GetKind() == heddlev1.TaskKind_TASK_KIND_DELIVERY {
		return plan.DeliveryTask(w.Plan.GetDeliver()), nil
	}
	source, found := w.Graph.Index(task.GetFinalCheck().GetOf())
	if !found {
		return nil, fmt.Errorf("the added task %q repeats no check of the plan", task.GetId())
	}
	return plan.FinalCheckTask(task.GetId(), task.GetFinalCheck(), w.Spec(source)), nil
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
}

func (w *Work) taskID(task int) string { return w.Graph.Node(task).ID }

func (w *Work) isSnapshot() bool {
	return w.Plan.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
}

// Repeats returns the check that a task repeats, and the task that this belongs to.
// For any other task that is nil, and the task itself.
func (w *Work) Repeats(task int) (check *heddlev1.FinalCheck, source int) {
	if task < w.Planned || w.repeats[task-w.Planned] == nil {
		return nil, task
	}
	check = w.repeats[task-w.Planned]
	source, _ = w.Graph.Index(check.GetOf()) // Grow has found it.
	return check, source
}

// Judged marks the tasks whose change a gate judges. A repeated verify judges that of its own task.
func (w *Work) Judged(gate int) []bool {
	check, source := w.Repeats(gate)
	if !check.GetVerify() || w.Graph.Node(source).Gate {
		return w.Graph.Covered(source)
	}
	judged := make([]bool, w.Graph.Len())
	judged[source] = true
	return judged
}

// remembers reports whether the ledger needs a task's record after its end.
func (w *Work) remembers(task int) bool {
	return w.reworks || task >= w.Planned || task == 0 && w.Fetches || w.checks.has(task)
}

// Classes lists the classes of the tasks from one index up to another, each once.
func (w *Work) Classes(from, to int) []int {
	var classes []int
	for i := from; i < to; i++ {
		classes = append(classes, w.Graph.Node(i).Class)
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
	return &heddlev1.Task{
		Id:           spec.GetId(),
		State:        heddlev1.TaskState_TASK_STATE_WAITING,
		Kind:         plan.KindOf(spec),
		Gate:         spec.GetGate(),
		AllowFailure: spec.GetAllowFailure(),
		Tool:         spec.GetTool(),
		Role:         spec.GetRole(),
		Routing:      spec.GetRoute().GetRecord(),
		Reservations: spec.GetReservations(),
		Approval:     w.shown(spec.GetApproval()),
	}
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
