package admit

import (
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file takes the tasks that were added to a run over into the one that goes on from it.

// withSegments extends a new plan by the earlier run's segments, but for those of the parents in
// leaveOut. relist has the makers whose list the plan cannot take over.
func (r Retry) withSegments(work *ledger.Work, leaveOut map[string]bool) (_ *ledger.Work, relist map[string]bool, _ error) {
	relist = map[string]bool{}
	lost := map[string]bool{}
	for n, segment := range r.Earlier.Segments {
		id := segment.GetParent()
		parent, known := work.Graph.Index(id)
		if !known || leaveOut[id] || lost[id] {
			continue
		}
		extended, err := r.withSegment(work, parent, segment, r.Earlier.Record.GetStatus().GetSegments()[n].GetSha256())
		if err != nil {
			return nil, nil, err
		}
		if extended == nil {
			lost[id] = true
		} else {
			work = extended
		}
	}
	for _, spec := range work.Specs() {
		switch id := spec.GetId(); {
		case plan.IsGroup(spec) && (lost[id] || !r.hadList(spec)):
			relist[spec.GetForEach().GetFrom()] = true
		case lost[id] || leaveOut[id]:
			relist[id] = true
		}
	}
	return work, relist, nil
}

// hadList reports whether the earlier run had this group, with items from the same task.
func (r Retry) hadList(group *heddlev1.TaskSpec) bool {
	old, known := r.Earlier.Work.Graph.Index(group.GetId())
	return known && r.Earlier.Work.Spec(old).GetForEach().GetFrom() == group.GetForEach().GetFrom()
}

// withSegment returns nil if the segment no longer fits. The items of a corrected group get new tasks.
func (r Retry) withSegment(work *ledger.Work, parent int, segment *heddlev1.Segment, sum string) (*ledger.Work, error) {
	old, _ := r.Earlier.Work.Graph.Index(segment.GetParent())
	before, now := r.Earlier.Work.Spec(old), work.Spec(parent)
	if plan.IsGroup(before) != plan.IsGroup(now) || plan.IsGroup(now) && !r.hadList(now) {
		return nil, nil
	}
	stored := segment
	if plan.IsGroup(now) && !proto.Equal(before, now) {
		items := make([]plan.Item, len(segment.GetItems()))
		for n, text := range segment.GetItems() {
			items[n].Text = text
		}
		tasks, unfit := plan.ForItems(work.Plan, now, items, nil)
		if unfit != nil {
			return nil, nil //nolint:nilerr // The maker runs again, and then says what is wrong.
		}
		segment = &heddlev1.Segment{Parent: now.GetId(), Tasks: tasks, Items: segment.GetItems(), Again: segment.GetAgain()}
	}
	segment, err := r.amendSegment(work.Plan.GetWorkspace(), segment)
	if err != nil {
		return nil, err
	}
	if segment != stored {
		if sum, err = putMessage(r.Blobs, segment); err != nil {
			return nil, err
		}
	}
	extended, _ := work.Extend(work.NewAddition(segment, sum, true)) // As above.
	return extended, nil
}

// noteReplanning adds to replanning the tasks that have planned others and run again. It reports whether it found any.
func (r Retry) noteReplanning(replanning map[string]bool, keep, spared []bool) (found bool) {
	for i := range keep {
		if !keep[i] && !spared[i] && r.Work.Rounds(i) > 0 && !r.Work.IsGroup(i) {
			replanning[r.Work.Graph.Node(i).ID] = true
			found = true
		}
	}
	return found
}
