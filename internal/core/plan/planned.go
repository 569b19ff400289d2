package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/launch"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the tasks that a task with `plans` writes. They are compiled and checked like a
// plan's, and may have nothing that their parent lacks.

const (
	// MaxSegments is how often a run may add tasks.
	MaxSegments = 500
	// MaxAddedAgents is how many agent tasks a run without a budget may add.
	MaxAddedAgents = 50
	// maxPlanned is how many tasks one task may plan, and maxDepth how many planning tasks may lead to one.
	maxPlanned = 20_000
	maxDepth   = 3
)

var plannedKeys = vocabulary{"vars", "defaults", "tasks"}

// Parent is a task with `plans`, and what its run leaves to it.
type Parent struct {
	Task      *heddlev1.TaskSpec
	Workspace *heddlev1.Workspace
	// Depth counts the planning tasks that it has come from.
	Depth int
	// AgentsLeft is nil if the run has a budget.
	AgentsLeft *uint32
	// Readlink may be nil.
	Readlink scope.Readlink
}

// ParsePlanned compiles the file that a task has written: a list of tasks, or a plan with only
// `tasks`, `defaults` and `vars`. The error is Faults.
func ParsePlanned(file string, data []byte, parent Parent, tools launch.Dialects) ([]*heddlev1.TaskSpec, error) {
	p, err := Parse(file, data, Options{Tools: tools, parent: &parent})
	return p.GetTasks(), err
}

// ValidatePlanned holds compiled tasks to the rules that ParsePlanned ends with. The error is Faults.
func ValidatePlanned(tasks []*heddlev1.TaskSpec, parent Parent) error {
	var report textfile.Report
	p := &heddlev1.Plan{Name: "planned", Workspace: parent.Workspace, Tasks: tasks}
	c := validator(p, parent.Readlink, &report)
	c.parent = &parent
	c.check(p)
	return report.Err()
}

// Adopt names planned tasks after their parent, as PARENT.ID. From its second plan on, they
// end with that number.
func Adopt(parent string, round int, tasks []*heddlev1.TaskSpec) error {
	suffix := ""
	if round > 1 {
		suffix = fmt.Sprint("@", round)
	}
	rename := func(id string) string {
		// An item's task is named after its group.
		if group, paired := strings.CutSuffix(id, "."+itemMark); paired {
			return parent + "." + group + suffix + "." + itemMark
		}
		return parent + "." + id + suffix
	}
	for _, t := range tasks {
		t.Id = rename(t.GetId())
		if err := checkID(t.GetId()); err != nil {
			return fmt.Errorf("the id %.200q %w", t.GetId(), err)
		}
		t.Parent = parent
		each := t.GetForEach()
		for _, names := range [][]string{t.Needs, t.After, t.Inputs, each.GetNeeds(), each.GetAfter(), each.GetPairsWith()} {
			for n, name := range names {
				names[n] = rename(name)
			}
		}
		if each != nil {
			each.From = rename(each.GetFrom())
		}
	}
	return nil
}

// CountAgents counts the tasks that are paid for.
func CountAgents(tasks []*heddlev1.TaskSpec) (agents int) {
	for _, t := range tasks {
		agents += agentsOf(t)
	}
	return agents
}

// CheckAgents refuses more agent tasks than are left. left is nil for a run with a budget.
func CheckAgents(tasks []*heddlev1.TaskSpec, left *uint32) error {
	if agents := CountAgents(tasks); left != nil && agents > int(*left) {
		return sentencef("%d agent tasks are more than the %d that the run may still add; "+
			"without a `budget` it adds at most %d", agents, *left, MaxAddedAgents)
	}
	return nil
}

// inheritBefore gives an agent its parent's tool and model unless it names its own, before it is routed.
func inheritBefore(t, parent *heddlev1.TaskSpec) {
	if t.GetPrompt() == "" || t.GetTool() != "" && t.GetTool() != parent.GetTool() {
		return
	}
	t.Tool = parent.GetTool()
	if t.GetModel() == "" && t.GetPanel() == nil {
		t.Model = parent.GetModel()
	}
}

// inherit gives a task what it must share with its parent, and has left out.
func inherit(t, parent *heddlev1.TaskSpec) {
	if takesApprovers(t) && t.GetApprovers() == nil {
		t.Approvers = parent.GetApprovers()
	}
	if t.GetApproval() != "" {
		return
	}
	if t.GetPrompt() != "" && parent.GetRole() != "" {
		t.Role = parent.GetRole()
		t.LaunchCommand = parent.GetLaunchCommand()
		t.Route = parent.GetRoute()
		t.AbortOnFailure = parent.GetAbortOnFailure() && !t.GetAllowFailure()
	}
	if t.GetImpliedWrites() {
		t.Writes, _ = scope.Scope(parent.GetWrites()).Split()
	}
	t.Protect = distinct(slices.Concat(parent.GetProtect(), t.GetProtect()))
	if t.GetSecrets() == nil && parent.GetSecrets() != nil {
		t.Secrets = &heddlev1.SecretList{}
	}
	if network := parent.GetSandbox().GetNetwork(); network != nil && t.GetSandbox().GetNetwork() == nil && !t.GetSandbox().GetOff() {
		if t.Sandbox == nil {
			t.Sandbox = &heddlev1.Sandbox{}
		}
		t.Sandbox.Network = network
	}
	if len(parent.GetRunsOn()) > 0 {
		labels := maps.Clone(parent.GetRunsOn())
		maps.Copy(labels, t.GetRunsOn())
		t.RunsOn = labels
	}
}

func (c *checker) checkPlanned(tasks []*heddlev1.TaskSpec) {
	if len(tasks) > maxPlanned {
		c.rule(noTask, "tasks", fmt.Errorf("has more than the limit of %d that one task may plan", maxPlanned))
		return
	}
	c.rule(noTask, "tasks", CheckAgents(tasks, c.parent.AgentsLeft))
	for i, t := range tasks {
		if t.GetPlans() && c.parent.Depth+1 >= maxDepth {
			c.rule(i, "plans", fmt.Errorf("is refused, since at most %d tasks may plan one another", maxDepth))
		}
		if key, err := Exceeds(t, c.parent.Task, SharedOf(c.parent.Workspace)); err != nil {
			c.rule(i, key, err)
		}
	}
}

// Exceeds says at which key a task asks for more than the one that it has come from.
func Exceeds(t, parent *heddlev1.TaskSpec, shared Shared) (key string, _ error) {
	beyond := func(what any) error {
		return sentencef("it asks for %v, which its parent %s does not have", what, parent.GetId())
	}
	writable := shared.Writable(parent)
	for _, entry := range t.GetWrites() {
		if IsGroup(t) && marked(entry) {
			continue // Each item's task is held to this, once its path is known.
		}
		if literal, _ := scope.Prefix(entry); !slices.Contains(writable, entry) && !writable.Contains(cmp.Or(literal, ".")) {
			return "writes", beyond(fmt.Sprintf("%.80q in writes", entry))
		}
		if shared.opensMore(entry, parent) {
			return "writes", fmt.Errorf("names the manifest %.80q, which its parent %s does not: leave it out, "+
				"since any task that writes may change its dependencies", entry, parent.GetId())
		}
	}
	granted := accessAsks(parent.GetSandbox(), parent.GetSecrets())
	for _, ask := range accessAsks(t.GetSandbox(), t.GetSecrets()) {
		if !slices.Contains(granted, ask) && (ask.Key == AskSecrets || !parent.GetSandbox().GetOff()) {
			key, _, _ := strings.Cut(ask.Key, ".")
			return key, beyond(ask)
		}
	}
	if allowed := parent.GetApprovers(); allowed != nil && takesApprovers(t) {
		own := t.GetApprovers()
		if own == nil || slices.ContainsFunc(own, func(name string) bool { return !slices.Contains(allowed, name) }) {
			return "approvers", fmt.Errorf("may name only %s, as its parent %s does", words.Or(allowed), parent.GetId())
		}
	}
	if t.GetApproval() != "" {
		return "", nil
	}
	for _, entry := range parent.GetProtect() {
		if !slices.Contains(t.GetProtect(), entry) {
			return "protect", fmt.Errorf("lacks %.80q, which its parent %s protects", entry, parent.GetId())
		}
	}
	if t.GetSecrets() == nil && parent.GetSecrets() != nil {
		return "secrets", beyond("the runner's secrets")
	}
	if allowed := parent.GetSandbox().GetNetwork(); allowed != nil {
		own := t.GetSandbox().GetNetwork()
		if own == nil || slices.ContainsFunc(own.GetHosts(), func(host string) bool { return !slices.Contains(allowed.GetHosts(), host) }) {
			return "sandbox", beyond("more of the network")
		}
	}
	for name, value := range parent.GetRunsOn() {
		if t.GetRunsOn()[name] != value {
			return "runs_on", beyond("another " + name)
		}
	}
	return exceedsRole(t, parent)
}

func exceedsRole(t, parent *heddlev1.TaskSpec) (key string, _ error) {
	bound := sentencef("it is done in the role %s of its parent %s, so it chooses no tool or model", parent.GetRole(), parent.GetId())
	switch {
	case t.GetPrompt() == "":
	case t.GetRole() != parent.GetRole() || !slices.Equal(t.GetLaunchCommand(), parent.GetLaunchCommand()):
		return "role", errors.New("must be that of its parent: remove it")
	case parent.GetRole() == "":
	case t.GetGate():
		return "gate", sentencef("the role %s writes, and so may not judge; use a command as the gate", parent.GetRole())
	case t.GetTool() != parent.GetTool():
		return "tool", bound
	case t.GetModel() != parent.GetModel() || !proto.Equal(t.GetRoute(), parent.GetRoute()):
		return "model", bound
	case len(t.GetFallback()) > 0 && !slices.Equal(t.GetFallback(), parent.GetFallback()):
		return "fallback", bound
	case CandidateModels(t) != nil:
		return "candidates", bound
	}
	return "", nil
}
