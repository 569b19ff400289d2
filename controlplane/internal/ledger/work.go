package ledger

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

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
// may be read from anywhere.
type Work struct {
	// Plan is without its tasks, which Spec gives out.
	Plan  *heddlev1.Plan
	Graph *dag.Graph
	// specs are encoded, which takes a tenth of the memory.
	specs   [][]byte
	demands []demand // by class
	// gated marks the gates, and the tasks downstream of one.
	gated []bool
	// reworks says that some gate can start a new round.
	reworks bool
	// inPlace is unspecified if no task is done in place.
	inPlace heddlev1.InPlaceMode
	// drawsProducers says that some task gets its model from the roster.
	drawsProducers bool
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
	work := &Work{Plan: shallowCopy(p), specs: make([][]byte, len(p.GetTasks()))}
	work.Plan.Tasks = nil
	classes := make([]int, len(p.GetTasks()))
	var gates []int
	known := map[string]int{}
	for i, task := range p.GetTasks() {
		work.specs[i] = encode(task)
		d := schedule.DemandOf(p, task, featuresOf(task))
		key := d.Key()
		class, ok := known[key]
		if !ok {
			class = len(work.demands)
			known[key] = class
			work.demands = append(work.demands, demand{Demand: d, first: i})
		}
		classes[i] = class
		if task.GetGate() {
			gates = append(gates, i)
		}
		work.reworks = work.reworks || task.GetRework() > 0
		work.drawsProducers = work.drawsProducers || d.Draw.Wanted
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
	return work, nil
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
func (w *Work) Describe(task int) *heddlev1.Task { return describe(w.Spec(task)) }

func describe(spec *heddlev1.TaskSpec) *heddlev1.Task {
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
		Approval:     spec.GetApproval(),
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
