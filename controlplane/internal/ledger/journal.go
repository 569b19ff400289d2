package ledger

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// journal appends event to the run's journal, in the Change that holds the
// state it describes.
func (r *run) journal(now time.Time, event *heddlev1.Event) {
	status := r.record.GetStatus()
	status.LastSeq++
	event.Seq = status.GetLastSeq()
	event.Time = timestamppb.New(now)
	event.RunState = status.GetState()
	r.out.put(record.Table_TABLE_JOURNAL, record.EventKey(r.number(), event.GetSeq()), event)
	r.dirty = true
}

func (r *run) journalWait(i int, now time.Time, kind heddlev1.WaitKind, reason string) {
	r.journal(now, &heddlev1.Event{
		Kind: heddlev1.EventKind_EVENT_KIND_TASK_WAITING, Task: r.taskID(i),
		TaskState: heddlev1.TaskState_TASK_STATE_WAITING, Waiting: kind, Round: r.round(i), Reason: reason,
	})
}
