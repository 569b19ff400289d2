package ledger

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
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
