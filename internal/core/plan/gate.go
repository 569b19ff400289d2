package plan

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/member"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// approvalKeys are all that mean anything for a task that a person decides.
var approvalKeys = []string{"id", "approval", "approvers", "needs", "after", "for_each", "gate", "rework", "timeout"}

const (
	maxQuestionBytes = 4 << 10
	maxApprovers     = 100
)

var errNoApprovers = errors.New("names nobody: list members, or remove it to let anybody decide")

// readApproval completes a task that a person decides. A default timeout is
// meant for work, so an approval has only its own.
func (r *reader) readApproval(t *heddlev1.TaskSpec) {
	t.Work = &heddlev1.TaskSpec_Approval{Approval: r.text("approval")}
	t.Gate = r.own("gate") == nil || r.flag("gate")
	t.Approvers = r.readApprovers()
	if r.own("timeout") != nil {
		t.Timeout = r.duration("timeout", defaultTimeout)
	}
	for _, f := range r.fields {
		if !slices.Contains(approvalKeys, f.Key) && r.own(f.Key) != nil {
			r.fault(f.Line, f.Key, errors.New("is refused on an approval, which a person decides: remove it"))
		}
	}
}

// readApprovers refuses an empty list, such as a var may give, since that would let anybody decide.
func (r *reader) readApprovers() []string {
	names := r.texts("approvers")
	for _, from := range []*section{r.section, r.defaults} {
		if f, ok := from.written("approvers"); ok && names == nil {
			r.fault(f.Line, f.Key, errNoApprovers)
			break
		}
	}
	return names
}

func (c *checker) checkApproval(i int, t *heddlev1.TaskSpec) {
	c.rule(i, "approval", checkInstruction(t.GetApproval()))
	if len(t.GetApproval()) > maxQuestionBytes {
		c.rule(i, "approval", fmt.Errorf("is longer than the limit of %d bytes", maxQuestionBytes))
	}
	if !t.GetGate() {
		c.rule(i, "gate", errors.New("cannot be false: an approval is always a gate"))
	}
	if t.GetTimeout() != nil {
		c.rule(i, "timeout", checkDuration(t.GetTimeout()))
	}
	c.checkApprovers(i, t)
	bare := &heddlev1.TaskSpec{
		Id: t.Id, Work: t.Work, Needs: t.Needs, After: t.After, Gate: t.Gate, Rework: t.Rework, Timeout: t.Timeout,
		ForEach: t.ForEach, Parent: t.Parent, Approvers: t.Approvers,
	}
	if !proto.Equal(bare, t) {
		c.rule(i, "approval", sentencef("an approval has only the keys %v", approvalKeys))
	}
}

func (c *checker) checkApprovers(i int, t *heddlev1.TaskSpec) {
	if len(t.GetApprovers()) > maxApprovers {
		c.rule(i, "approvers", fmt.Errorf("has more than the limit of %d names", maxApprovers))
		return
	}
	for _, name := range t.GetApprovers() {
		c.rule(i, "approvers", member.CheckName(name))
	}
}

// takesApprovers reports whether a task is an approval, or may plan some.
func takesApprovers(t *heddlev1.TaskSpec) bool { return t.GetApproval() != "" || t.GetPlans() }

// checkJudging holds the keys that belong to a gate.
func (c *checker) checkJudging(i int, t *heddlev1.TaskSpec) {
	onlyGates := errors.New("belongs to a gate: add gate: true")
	switch {
	case t.GetRework() > 0 && !t.GetGate():
		c.rule(i, "rework", onlyGates)
	case t.GetRework() > maxRework:
		c.rule(i, "rework", fmt.Errorf("is above the limit of %d", maxRework))
	}
	if t.GetPlans() {
		c.checkApprovers(i, t)
	}
	if t.GetApprovers() != nil && !takesApprovers(t) {
		c.rule(i, "approvers", errors.New("belongs to an approval, or a task that plans: remove it"))
	}
	if t.GetNoRecheck() && !t.GetGate() && t.GetVerify() == "" {
		c.rule(i, "recheck", errors.New("belongs to a gate or a task with verify: remove it"))
	}
	switch {
	case len(t.GetPanel()) == 0:
	case !t.GetGate():
		c.rule(i, "panel", onlyGates)
	case t.GetModel() != "" || len(t.GetFallback()) > 0:
		c.rule(i, "panel", errors.New("names every model that judges: remove model and fallback"))
	}
}

// Reworkable reports whether a gate that covers a task may send it back to work.
func Reworkable(t *heddlev1.TaskSpec) bool { return t.GetPrompt() != "" && !t.GetGate() && !IsGroup(t) }

// checkRework refuses rework that would have nobody to go to.
func (c *checker) checkRework(tasks []*heddlev1.TaskSpec, graph *dag.Graph) {
	coversAgent := graph.Covers(func(i int) bool {
		// What a group or a planning task adds may be an agent.
		return tasks[i].GetPrompt() != "" && !tasks[i].GetGate() || tasks[i].GetPlans()
	})
	for i, t := range tasks {
		if t.GetRework() > 0 && t.GetGate() && !coversAgent[i] {
			c.rule(i, "rework", errors.New("has nobody to go to: the gate needs no agent, directly or not"))
		}
	}
}

// Converses reports whether a task's agent keeps its conversation. One that judges keeps none, so
// that each verdict rests on the files alone.
func Converses(task *heddlev1.TaskSpec) bool {
	return task.GetPrompt() != "" && !task.GetGate() && len(task.GetPanel()) == 0 && !IsJudge(task)
}
