package ledger

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// notify queues news for people, in the Change that makes it true. It follows a
// journal entry, whose key it shares.
func (l *Ledger) notify(r *run, now time.Time, notice *record.Notice) {
	if l.config.Notify {
		notice.Time, notice.Run = timestamppb.New(now), r.record.GetStatus()
		l.out.put(record.Table_TABLE_NOTICES, record.EventKey(r.number(), notice.GetRun().GetLastSeq()), notice)
		l.out.noticed = true
	}
}

// Delivered forgets a notice.
func (l *Ledger) Delivered(key []byte) { l.out.delete(record.Table_TABLE_NOTICES, key) }
