package ledger

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// inherit takes over what a retry keeps. Nothing is leased until all of it is
// stored, since every attempt starts from the kept landings.
func (r *run) inherit(from *record.Inheritance, stored map[int]*record.Task) {
	if from == nil {
		return
	}
	for _, landing := range from.GetLandings()[r.record.GetStatus().GetHead():] {
		r.backlog = append(r.backlog, func(time.Time) { r.land(proto.CloneOf(landing)) })
	}
	var kept []int
	for _, index := range slices.Sorted(maps.Keys(from.GetTasks())) {
		i, rec := int(index), from.GetTasks()[index]
		if stored[i] != nil {
			continue
		}
		r.tasks[i].record = proto.CloneOf(rec)
		if rec.GetKept() != nil {
			r.decide(i)
			kept = append(kept, i)
		}
		r.backlog = append(r.backlog, func(now time.Time) {
			if rec.GetKept() != nil {
				r.writeEnd(i, now, heddlev1.TaskState_TASK_STATE_SUCCEEDED,
					"kept from run "+rec.GetStatus().GetKeptFrom())
			} else if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
				r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
			}
		})
	}
	r.backlog = append(r.backlog, func(time.Time) {
		r.record.InheritanceSha256 = ""
		r.dirty = true
	})
	for _, i := range kept {
		r.follow(r.scheduler.Finish(i, heddlev1.TaskState_TASK_STATE_SUCCEEDED))
	}
}
