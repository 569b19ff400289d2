package ledger

import (
	"strings"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
)

// This file holds the rules for what people edit: the roster and the skill library.
// An entry is never changed in place, so it may be read outside the loop.

// entryKey keeps two names that differ only in letter case from both existing.
func entryKey(name string) string { return strings.ToLower(name) }

// checkVersion refuses a write that was not based on the entry as it is now.
func checkVersion(kind, name string, current, based uint64) error {
	switch {
	case current == based:
		return nil
	case based == 0:
		return refusal.New(refusal.ErrConflict, "someone else has just added the %s %s; look at it, and try again",
			kind, name)
	}
	return refusal.New(refusal.ErrConflict, "someone else has just changed or removed the %s %s; "+
		"look at it, and try again", kind, name)
}

// nextVersion follows the store's revision, so that an entry which was removed
// and added again does not get a version that it had before.
func (o *outbox) nextVersion(current uint64) uint64 { return max(o.revision, current) + 1 }
