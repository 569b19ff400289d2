package ledger

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Inherited is what a run takes over from the one that it goes on from, and the blob that holds the same.
type Inherited struct {
	Inheritance       *record.Inheritance
	InheritanceSHA256 string
}

// inherit takes over what a retry keeps. Nothing is leased until all of it is
// stored, since every attempt starts from the kept landings.
func (r *run) inherit(from *record.Inheritance) {
	if from == nil {
		return
	}
	for _, landing := range from.GetLandings()[r.record.GetStatus().GetHead():] {
		r.backlog = append(r.backlog, func(time.Time) { r.land(proto.CloneOf(landing)) })
	}
	var kept []int
	for _, index := range slices.Sorted(maps.Keys(from.GetTasks())) {
		i, rec := int(index), from.GetTasks()[index]
		if r.tasks[i].record != nil || r.tasks[i].decided {
			continue // It was stored before a restart, or has been cancelled.
		}
		r.tasks[i].record = proto.CloneOf(rec)
		if rec.GetTurn() != nil {
			r.keepScope(i)
		}
		settled := rec.GetKept() != nil && !stays(rec)
		if settled {
			r.decide(i)
			kept = append(kept, i)
		}
		r.backlog = append(r.backlog, func(now time.Time) {
			if settled {
				r.writeEnd(i, now, heddlev1.TaskState_TASK_STATE_SUCCEEDED, keptReason(rec))
			} else if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
				r.writeTask(i, heddlev1.TaskState_TASK_STATE_WAITING)
			}
		})
	}
	r.backlog = append(r.backlog, func(time.Time) {
		r.record.InheritanceSha256 = ""
		r.record.TakeBack = slices.Clone(from.GetTakeBack())
		r.dirty = true
	})
	for _, i := range kept {
		r.follow(r.scheduler.Finish(i, heddlev1.TaskState_TASK_STATE_SUCCEEDED))
	}
}

func stays(rec *record.Task) bool { return rec.GetStays() != heddlev1.TaskState_TASK_STATE_UNSPECIFIED }

func keptReason(rec *record.Task) string {
	if rec.GetStays() == heddlev1.TaskState_TASK_STATE_FAILED {
		return "it failed in run " + rec.GetStatus().GetKeptFrom() + ", and is not tried again"
	}
	return "kept from run " + rec.GetStatus().GetKeptFrom()
}
