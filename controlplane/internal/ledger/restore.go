package ledger

import (
	"maps"
	"slices"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Restore gives up all that a backup cannot know to be true still. The ledger
// must be new, and be flushed until it is idle before it serves anyone.
func (l *Ledger) Restore(now, takenAt time.Time, caller Caller) (voidedTokens int) {
	backup := "the backup of " + takenAt.UTC().Format(time.RFC3339)
	reason := "the controller was restored from " + backup + ", when this run was unfinished; `heddle retry` continues it"
	for _, r := range l.Runs.live {
		r.stop(now, heddlev1.RunState_RUN_STATE_FAILED, reason, caller.Name)
	}
	for _, id := range slices.Sorted(maps.Keys(l.Leases.byID)) {
		l.Leases.giveUp(l.Leases.byID[id], now, reason)
	}
	// A runner drops a start record once its result is accepted, which may have
	// happened since. So its silence about an attempt proves nothing.
	l.claims.assumeStarted()
	l.Fleet.forgetIncarnations()
	l.Triggers.noteRestore(now)
	l.Retention.closeUploads()
	l.History.Record(now, caller, heddlev1.ActKind_ACT_KIND_BACKUP_RESTORED, backup)
	// Any of these may have been spent, revoked or signed out of since.
	l.Members.voidPasses()
	return l.Tokens.voidUnspent(now)
}
