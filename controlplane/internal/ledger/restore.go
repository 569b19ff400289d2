package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Restore gives up all that a backup cannot know to be true still. The ledger
// must be new, and be flushed until it is idle before it serves anyone.
func (l *Ledger) Restore(now, takenAt time.Time, caller Caller) {
	backup := "the backup of " + takenAt.UTC().Format(time.RFC3339)
	reason := "the controller was restored from " + backup + ", when this run was unfinished; `heddle retry` continues it"
	for _, r := range l.runs {
		l.stopRun(r, now, heddlev1.RunState_RUN_STATE_FAILED, reason, caller.Name)
	}
	for _, id := range slices.Sorted(maps.Keys(l.leases)) {
		l.giveUp(l.leases[id], now, reason)
	}
	// A runner drops a start record once its result is accepted, which may have
	// happened since. So its silence about an attempt proves nothing.
	for _, id := range slices.Sorted(maps.Keys(l.claims)) {
		l.claims[id].Started = true
		l.putClaim(l.claims[id])
	}
	// It has forgotten the incarnation on record, if it has restarted since.
	for _, key := range slices.Sorted(maps.Keys(l.runners)) {
		host := l.runners[key]
		host.record.Hello.Incarnation = ""
		l.out.put(record.Table_TABLE_RUNNERS, []byte(key), host.record)
	}
	for _, id := range slices.Sorted(maps.Keys(l.uploads)) {
		l.CloseUpload(id)
	}
	l.Record(now, caller, heddlev1.ActKind_ACT_KIND_BACKUP_RESTORED, backup)
}
