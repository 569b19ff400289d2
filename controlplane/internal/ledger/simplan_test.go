package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// irrelevant are the fields of a task that no decision of the ledger depends on, and why.
var irrelevant = map[protoreflect.Name]string{
	"scratch":        "only the runner collects changes",
	"artifacts":      "only the runner collects outputs",
	"launch_command": "only the runner starts processes",
	"read_only":      "it only changes how the runner starts the tool",
	"idle_timeout":   "the runner measures it, and reports an ordinary failure",
	"skills":         "only the agent is pointed to them",
	"implied_writes": "only the runner judges whether an agent has finished",
	"inputs":         "they are among its needs or after, and only the runner fetches them",
	"approvers":      "it only refuses a decision, which changes nothing",
	"fetch":          "Heddle adds it, and repo_test.go restarts the ledger at each of its steps",
	"parent":         "the tasks that a result adds have it, which addTo makes",
	"deliver":        "like fetch",
	"contestant":     "the ledger gives it to the tasks that it adds for candidates",
	"reservations":   "they are only copied to the task's status",
}

func TestSimulationKnowsEveryFieldOfATask(t *testing.T) {
	w := newWorld(t, 1, map[string]int{})
	w.faulty = true
	generated := map[protoreflect.Name]bool{}
	for range 500 {
		for _, task := range w.randomPlan().GetTasks() {
			task.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
				generated[field.Name()] = true
				return true
			})
		}
	}
	fields := (&heddlev1.TaskSpec{}).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if name := fields.Get(i).Name(); generated[name] == (irrelevant[name] != "") {
			t.Errorf("the field %s must be either set by randomPlan or listed as irrelevant", name)
		}
	}
	for name := range irrelevant {
		if fields.ByName(name) == nil {
			t.Errorf("a task has no field %s", name)
		}
	}
}

// mergingPlan has the shape in which checks miss changes and commands are reworked, which chance seldom makes.
func (w *world) mergingPlan() *heddlev1.Plan {
	task := func(id, writes string, needs ...string) *heddlev1.TaskSpec {
		spec := shell(id, strings.Fields(writes)...)
		spec.Needs = needs
		spec.MaxRetries = new(uint32(5))
		spec.Verify = pick(w, "", "build", "lint")
		return spec
	}
	agent, gate := task("t0", "src"), task("t2", "", pick(w, "t0", "t1"))
	agent.Work = &heddlev1.TaskSpec_Prompt{Prompt: "work"}
	agent.Tool = "kilo"
	gate.Gate = true
	gate.Rework = 2
	late := task("t3", pick(w, "lib", "docs"))
	late.After = pick(w, nil, []string{"t0"})
	tasks := []*heddlev1.TaskSpec{agent, task("t1", "docs", "t0"), gate, late, task("t4", "web")}
	if w.chance(2) {
		w.letGrow(tasks)
	}
	w.letCompete(tasks)
	return &heddlev1.Plan{Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT}, Tasks: tasks}
}

func (w *world) randomPlan() *heddlev1.Plan {
	if w.chance(3) {
		return w.letShare(w.mergingPlan())
	}
	p := &heddlev1.Plan{
		MaxParallel: pick[uint32](w, 0, 0, 2),
		Workspace:   &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT},
	}
	if w.chance(10) {
		p.Budget = &heddlev1.Budget{Tokens: 300}
	}
	aborts := w.chance(4)
	for i := range 1 + w.rng.IntN(9) {
		task := w.randomTask(i)
		task.AbortOnFailure = aborts && !task.GetAllowFailure()
		p.Tasks = append(p.Tasks, task)
	}
	if w.chance(3) {
		w.letGrow(p.GetTasks())
	}
	w.letCompete(p.GetTasks())
	// The plan's order must not matter, least of all to a restart.
	w.rng.Shuffle(len(p.Tasks), func(i, j int) { p.Tasks[i], p.Tasks[j] = p.Tasks[j], p.Tasks[i] })
	return w.letShare(p)
}

func (w *world) randomTask(i int) *heddlev1.TaskSpec {
	task := &heddlev1.TaskSpec{
		Id:           fmt.Sprint("t", i),
		Work:         &heddlev1.TaskSpec_Run{Run: "true"},
		Gate:         w.chance(4),
		QueueTimeout: durationpb.New(5 * time.Minute),
		MaxRetries:   pick(w, nil, new(uint32(0)), new(uint32(2))),
	}
	for j := range i {
		if w.chance(3) {
			task.Needs = append(task.Needs, fmt.Sprint("t", j))
		} else if w.chance(8) {
			task.After = append(task.After, fmt.Sprint("t", j))
		}
	}
	if task.GetGate() {
		task.Rework = pick[uint32](w, 0, 1, 2)
	} else {
		task.AllowFailure = w.chance(6)
		task.Writes = pick(w, nil, []string{"."}, []string{"src"}, []string{"src/a"}, []string{"src/b", "docs"}, []string{"src-old"},
			[]string{"/srv/data"}, []string{"/srv/data/x", "docs"}, []string{"/link/x"})
		task.Protect = pick(w, nil, nil, []string{"src/a"}, []string{"**/*_test"})
	}
	if w.chance(2) {
		w.makeAgent(task)
	} else if task.GetGate() && w.chance(3) {
		task.Work = &heddlev1.TaskSpec_Approval{Approval: "Well?"}
		task.Timeout = pick(w, nil, durationpb.New(time.Minute))
	}
	if task.GetApproval() == "" && w.chance(2) {
		task.Verify = pick(w, "build", "lint")
		task.Env = pick(w, nil, nil, map[string]string{"MODE": "strict"})
	}
	if task.GetApproval() == "" && (task.GetGate() || task.GetVerify() != "") {
		task.NoRecheck = w.chance(8)
	}
	if task.GetApproval() == "" && w.chance(4) {
		task.Services = pick(w, nil, []*heddlev1.Service{{Run: "serve", Port: 80}})
		task.Secrets = pick(w, nil, nil, &heddlev1.SecretList{}, &heddlev1.SecretList{Names: []string{"TOKEN"}})
		task.Sandbox = pick(w, nil, nil, &heddlev1.Sandbox{Off: true}, &heddlev1.Sandbox{Write: []string{"~/.out"}},
			&heddlev1.Sandbox{Ports: []uint32{5432}}, &heddlev1.Sandbox{Network: &heddlev1.HostList{}})
	}
	if w.chance(30) {
		task.RunsOn = map[string]string{"os": "plan9"}
	}
	return task
}

// makeAgent gives a task to a tool, a harness or a producer.
func (w *world) makeAgent(task *heddlev1.TaskSpec) {
	task.Work = &heddlev1.TaskSpec_Prompt{Prompt: "work"}
	task.Fallback = pick(w, nil, []string{"other"})
	if !task.GetGate() {
		task.AnswerTimeout = pick(w, durationpb.New(10*time.Second), durationpb.New(3*time.Minute), durationpb.New(0))
	}
	switch {
	case w.chance(20) && !task.GetGate():
		task.Tool = "kilo"
		task.ByHand = true
	case w.chance(6):
		task.Role = "worker"
		task.Timeout = durationpb.New(2 * time.Minute)
	case w.chance(2):
		task.Tool = pick(w, "", "", "kilo")
		task.Strengths = pick(w, nil, []string{"vision"})
		task.Model = pick(w, "", "", "p1")
		if w.chance(4) {
			task.Route = &heddlev1.Route{
				Choice: &heddlev1.ModelChoice{Model: pick(w, "", "p2")}, Record: &heddlev1.Routing{Profile: "any"},
			}
		}
		if task.GetGate() && w.chance(3) {
			task.Panel = []string{"p1", "p2"}
		}
	default:
		task.Tool = "kilo"
	}
}
