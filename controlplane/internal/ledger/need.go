package ledger

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// maxNeeds is how many of a run's needs are spelled out.
const maxNeeds = 10

// Needs returns the first of a run's tasks that wait for a person, and counts them all. Approvals
// and questions come first, since each has a decision of its own. It takes one glance at each task.
func (rs *Runs) Needs(runID string) (first []*heddlev1.Need, total uint32) {
	r := rs.byID[runID]
	if r == nil || r.stopping() {
		return nil, 0
	}
	var others []*heddlev1.Need
	for i := range r.tasks {
		list := &others
		kind := r.needKind(i)
		switch kind {
		case heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED:
			continue
		case heddlev1.WaitKind_WAIT_KIND_APPROVAL, heddlev1.WaitKind_WAIT_KIND_ANSWER:
			list = &first
		}
		total++
		if len(*list) < maxNeeds {
			*list = append(*list, r.describeNeed(i, kind))
		}
	}
	first = append(first, others...)
	return first[:min(len(first), maxNeeds)], total
}

// needKind is unspecified for a task that can go on without a person.
func (r *run) needKind(i int) heddlev1.WaitKind {
	switch t := &r.tasks[i]; {
	case t.decided || t.state != heddlev1.TaskState_TASK_STATE_WAITING:
	case t.record.GetStatus().GetQuestion() != "":
		return heddlev1.WaitKind_WAIT_KIND_ANSWER
	case t.waitsAtLimit():
		return heddlev1.WaitKind_WAIT_KIND_LIMIT
	case !t.ready:
	case t.record.GetAskedAt() != nil:
		return heddlev1.WaitKind_WAIT_KIND_APPROVAL
	case r.takeable(i):
		return heddlev1.WaitKind_WAIT_KIND_HARNESS
	}
	return heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED
}

func (r *run) describeNeed(i int, kind heddlev1.WaitKind) *heddlev1.Need {
	rec := r.tasks[i].record
	need := &heddlev1.Need{Task: r.taskID(i), Kind: kind, Round: r.round(i)}
	switch kind {
	case heddlev1.WaitKind_WAIT_KIND_APPROVAL:
		need.Text = fmt.Sprintf("%.4000s", r.work.shown(r.spec(i).GetApproval()))
		need.Approvers = r.spec(i).GetApprovers()
		need.Since = proto.CloneOf(rec.GetAskedAt())
	case heddlev1.WaitKind_WAIT_KIND_ANSWER:
		need.Text = rec.GetStatus().GetQuestion()
		need.Attempt = rec.GetAttempts()
		need.Since = timestamppb.New(rec.GetNotBefore().AsTime().Add(-r.answerTimeout(i)))
	case heddlev1.WaitKind_WAIT_KIND_LIMIT:
		need.Text = rec.GetPauseReason()
	}
	return need
}
