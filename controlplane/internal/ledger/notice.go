package ledger

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// notify queues news for people, in the Change that makes it true. It follows a
// journal entry, whose key it shares.
func (r *run) notify(now time.Time, notice *record.Notice) {
	if r.notifies {
		notice.Time, notice.Run = timestamppb.New(now), r.record.GetStatus()
		r.out.put(record.Table_TABLE_NOTICES, record.EventKey(r.number(), notice.GetRun().GetLastSeq()), notice)
		r.out.noticed = true
	}
}

// news queues the notices that tell of no run.
type news struct {
	// wanted says that there is a webhook.
	wanted bool
	out    *outbox
}

func (n news) post(now time.Time, notice *record.Notice) {
	if n.wanted {
		notice.Time = timestamppb.New(now)
		n.out.put(record.Table_TABLE_NOTICES, record.NoticeKey(n.out.revision, len(n.out.writes)), notice)
		n.out.noticed = true
	}
}

// sameProblem overlooks digits, since the port or the time in an error differs at each try.
func sameProblem(a, b string) bool {
	return slices.Equal(strings.FieldsFunc(a, unicode.IsDigit), strings.FieldsFunc(b, unicode.IsDigit))
}

// Delivered forgets a notice.
func (l *Ledger) Delivered(key []byte) { l.out.delete(record.Table_TABLE_NOTICES, key) }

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
