package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds the claims on real paths, which span runs. A claim inside a
// run's own workspace is its lease, and the run's scheduler keeps those apart.

// claims are the holds on real paths, which outlast a lease whose processes may not be gone.
type claims struct {
	byID     map[string]*record.Claim // by attempt id
	machines map[string]*machine
	// newlyQuarantined says that placement has yet to hear of a quarantine.
	newlyQuarantined bool
	out              *outbox
}

func newClaims(stored []*record.Claim, out *outbox) *claims {
	cs := &claims{byID: map[string]*record.Claim{}, machines: map[string]*machine{}, out: out}
	for _, claim := range stored {
		status := claim.GetStatus()
		cs.byID[status.GetId()] = claim
		cs.machine(status.GetMachineId()).held.Add(status.GetId(), status.GetPaths())
	}
	return cs
}

// machine is the real paths of one host, which several runners may share.
type machine struct {
	held *scope.Index[string] // by attempt id
	// next is the class that was first to find its paths taken. Other runs may
	// not take what it waits for, or a stream of narrow claims would starve it.
	next *reservation
}

type reservation struct {
	run    string
	class  int
	stream StreamID
	paths  scope.Scope
}

func (cs *claims) machine(id string) *machine {
	if cs.machines[id] == nil {
		cs.machines[id] = &machine{held: scope.NewIndex[string]()}
	}
	return cs.machines[id]
}

func (cs *claims) explain(conflict scope.Conflict[string], where string) string {
	holder := cs.byID[conflict.Key].GetStatus()
	reason := fmt.Sprintf("waits for %s on %s, which task %s of run %s holds",
		conflict.Held, where, holder.GetTask(), holder.GetRun())
	if holder.GetState() == heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
		reason += fmt.Sprintf(" in quarantine; once its processes are gone, run `heddle claims release %s`",
			holder.GetId())
	}
	return reason
}

// take takes the real paths of a new lease, on a machine.
func (cs *claims) take(held *lease, machineID string, now time.Time) {
	r, paths := held.run, realScope(held.record.GetRealPaths())
	if len(paths) == 0 {
		return
	}
	m := cs.machine(machineID)
	if m.next != nil && m.next.run == r.id() && m.next.class == r.classOf(held.task) {
		m.next = nil
	}
	m.held.Add(held.id(), paths)
	cs.put(&record.Claim{RunnerKey: held.host.record.GetKey(), Status: &heddlev1.Claim{
		Id: held.id(), State: heddlev1.ClaimState_CLAIM_STATE_HELD, Run: r.id(), Task: r.taskID(held.task),
		Runner: held.host.name(), MachineId: machineID, Paths: paths, Since: timestamppb.New(now),
	}})
}

func (cs *claims) put(claim *record.Claim) {
	cs.byID[claim.GetStatus().GetId()] = claim
	cs.out.put(record.Table_TABLE_CLAIMS, []byte(claim.GetStatus().GetId()), claim)
}

func (cs *claims) drop(id string) {
	if claim := cs.byID[id]; claim != nil {
		cs.machine(claim.GetStatus().GetMachineId()).held.Remove(id)
		delete(cs.byID, id)
		cs.out.delete(record.Table_TABLE_CLAIMS, []byte(id))
	}
}

// settle frees an ended attempt's real paths if its processes are known
// to be gone or its harness has let go, and quarantines them if not.
func (cs *claims) settle(held *lease, now time.Time, reported bool) {
	claim, attempt := cs.byID[held.id()], held.record.GetAttempt()
	if claim == nil {
		return
	}
	if attempt.GetCleanup() == heddlev1.Cleanup_CLEANUP_CONFIRMED || reported && held.host.isHarness() {
		cs.drop(held.id())
		return
	}
	claim.Started = claim.GetStarted() || reported
	claim.Status.State = heddlev1.ClaimState_CLAIM_STATE_QUARANTINED
	claim.Status.Since = timestamppb.New(now)
	claim.Status.Reason = fmt.Sprintf("%s has not confirmed that the attempt's processes are gone", held.host.name())
	cs.put(claim)
	held.run.journal(now, held.event(heddlev1.EventKind_EVENT_KIND_CLAIM_QUARANTINED,
		heddlev1.TaskState_TASK_STATE_UNSPECIFIED, claim.GetStatus().GetReason()))
	cs.newlyQuarantined = true
}

// settleLate reads a result that came too late to land. Its word on the
// processes still counts.
func (cs *claims) settleLate(runnerKey string, result *heddlev1.AttemptResult) {
	claim := cs.byID[result.GetAttempt()]
	switch {
	case claim == nil || claim.GetRunnerKey() != runnerKey:
	case result.GetHandedBack() || result.GetCleanup() == heddlev1.Cleanup_CLEANUP_CONFIRMED:
		cs.drop(result.GetAttempt())
	case !claim.GetStarted():
		claim.Started = true
		cs.put(claim)
	}
}

// reconcile frees the quarantined claims whose attempts, by a returning
// runner's start records, never began.
func (cs *claims) reconcile(host *runner, listed map[string]bool, sameFolder bool) {
	for _, id := range slices.Sorted(maps.Keys(cs.byID)) {
		claim := cs.byID[id]
		switch {
		case claim.GetRunnerKey() != host.record.GetKey() || claim.GetStarted() || listed[id]:
		case sameFolder:
			cs.drop(id)
		default: // The start records are gone, so from now on their silence proves nothing.
			claim.Started = true
			cs.put(claim)
		}
	}
}

// ReleaseClaim frees a quarantined claim on an operator's word.
func (l *Ledger) ReleaseClaim(prefix string) (*heddlev1.Claim, error) {
	var matches []*heddlev1.Claim
	for _, claim := range l.Claims() {
		if prefix != "" && strings.HasPrefix(claim.GetId(), prefix) {
			matches = append(matches, claim)
		}
	}
	if len(matches) != 1 {
		return nil, errcode.ClaimNotFound.Wrap(
			refusal.New(refusal.ErrNotFound, "%q matches %s", prefix, words.Count(len(matches), "claim")))
	}
	claim := matches[0]
	if claim.GetState() != heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
		return nil, errcode.ClaimInUse.Wrap(
			refusal.New(refusal.ErrState, "claim %s belongs to a running attempt", claim.GetId()),
			claim.GetRun(), claim.GetTask())
	}
	l.claims.drop(claim.GetId())
	return claim, nil
}

// claimedPaths are those that a lease keeps to itself in its run's workspace.
func (h *lease) claimedPaths() []string {
	work := h.run.work
	_, source := work.Contestant(h.task)
	return slices.Concat(work.Graph.Node(source).Scope, work.shared().Names(h.run.tasks[h.task].claimed()))
}

// Claims lists every claim, by id.
func (l *Ledger) Claims() (claims []*heddlev1.Claim) {
	for _, claim := range l.claims.byID {
		claims = append(claims, proto.CloneOf(claim.GetStatus()))
	}
	for id, held := range l.Leases.byID {
		if spec := held.run.spec(held.task); l.claims.byID[id] == nil && len(spec.GetWrites()) > 0 {
			claims = append(claims, &heddlev1.Claim{
				Id: id, State: heddlev1.ClaimState_CLAIM_STATE_HELD, Run: held.run.id(), Task: spec.GetId(),
				Runner: held.host.name(), Paths: held.claimedPaths(), Since: held.record.GetAttempt().GetStartedAt(),
			})
		}
	}
	slices.SortFunc(claims, func(a, b *heddlev1.Claim) int { return strings.Compare(a.GetId(), b.GetId()) })
	return claims
}

// assumeStarted is for when runners' start records no longer prove anything.
func (cs *claims) assumeStarted() {
	for _, id := range slices.Sorted(maps.Keys(cs.byID)) {
		cs.byID[id].Started = true
		cs.put(cs.byID[id])
	}
}
