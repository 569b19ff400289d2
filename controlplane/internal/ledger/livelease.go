package ledger

import (
	"cmp"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what the handlers may know of a lease.

// LiveLease describes a running attempt. It may be read outside the loop.
type LiveLease struct {
	Attempt   string
	Run       string
	RunNumber uint64
	Snapshot  *heddlev1.Snapshot
	Work      *Work
	Task      int
	// Head counts the landings of HeadRun. That is Run, except for the baseline of a kept task.
	Head          uint32
	HeadRun       string
	HeadRunNumber uint64
	// Checkpoint is the changeset that it was given, in hex.
	Checkpoint string
	// Conversation is the one that its agent goes on with, in hex.
	Conversation string
	// Offers are those that it chooses among.
	Offers []string
	// Merges is the attempt whose change it merges, if that is all it does.
	Merges *record.Attempt
	// Findings is the gate's attempt that started its round, if any did.
	Findings *record.Findings
	// Revision is set if the run sends its agent back to work.
	Revision *heddlev1.Revision
	// Member is the member that its runner attached as.
	Member string
}

// Spec returns the leased task.
func (h LiveLease) Spec() *heddlev1.TaskSpec { return h.Work.Spec(h.Task) }

func (h *lease) describe() LiveLease {
	r, rec := h.run, h.run.tasks[h.task].record
	files := r.filesFor(h.task)
	revision := r.record.GetStatus().GetRevision()
	if !slices.Contains(revision.GetTasks(), r.taskID(h.task)) {
		revision = nil
	}
	return LiveLease{
		Revision:      revision,
		Attempt:       h.id(),
		Run:           r.id(),
		RunNumber:     r.number(),
		Snapshot:      r.record.GetStatus().GetSnapshot(),
		Work:          r.work,
		Task:          h.task,
		Head:          h.record.GetAttempt().GetHead(),
		HeadRun:       files.run,
		HeadRunNumber: files.runNumber,
		Checkpoint:    cmp.Or(h.checkpoint(), files.overlay),
		Conversation:  h.conversation(),
		Offers:        h.run.offersFor(h.task),
		Merges:        rec.GetTurn().GetWork(),
		Findings:      rec.GetFindings(),
		Member:        h.host.record.GetMember(),
	}
}

// heldBy returns the lease of an attempt, or nil unless this runner holds it.
func (ls *Leases) heldBy(runnerKey, attempt string) *lease {
	if held := ls.byID[attempt]; held != nil && held.host.record.GetKey() == runnerKey {
		return held
	}
	return nil
}

// Holds reports whether an attempt is running.
func (ls *Leases) Holds(attempt string) bool { return ls.byID[attempt] != nil }

// Holder returns the runner that can be asked about a running attempt.
func (ls *Leases) Holder(attempt string) (Messenger, error) {
	switch held := ls.byID[attempt]; {
	case held == nil:
		return Messenger{}, refusal.New(refusal.ErrState, "that attempt has ended")
	case held.host.isHarness():
		return Messenger{}, refusal.New(refusal.ErrState, "it is being done in place, so its edits are in %s",
			cmp.Or(held.record.GetAttempt().GetFolder(), "the folder of whoever took it"))
	case !held.host.connected():
		return Messenger{}, refusal.New(refusal.ErrState, "its runner %s is not connected; try again", held.host.name())
	default:
		return Messenger{Name: held.host.name(), Stream: held.host.stream}, nil
	}
}
