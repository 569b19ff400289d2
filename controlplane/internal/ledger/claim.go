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
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds the claims on real paths, which span runs. A claim inside a
// run's own workspace is its lease, and the run's scheduler keeps those apart.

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

func (l *Ledger) machine(id string) *machine {
	if l.machines[id] == nil {
		l.machines[id] = &machine{held: scope.NewIndex[string]()}
	}
	return l.machines[id]
}

// mayClaim reports whether a class's real paths are known and free on host.
func (l *Ledger) mayClaim(r *run, k int, host *runner) bool {
	c := &r.classes[k]
	paths, known := l.resolve(r, k, host)
	if !known {
		return false
	}
	m := l.machine(host.machine())
	if !l.stillWaits(m) {
		m.next = nil
	}
	if conflict, taken := m.held.Conflict(paths); taken {
		c.claimWait = l.claimWait(conflict, host.name())
		if m.next == nil && l.claims[conflict.Key].GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_HELD {
			m.next = &reservation{run: r.id(), class: k, stream: host.stream, paths: paths}
		}
		return false
	}
	if m.next != nil && m.next.run != r.id() && m.next.paths.Overlaps(paths) {
		c.claimWait = fmt.Sprintf("waits for run %s, which is next in line for its paths on %s", m.next.run, host.name())
		return false
	}
	return true
}

func (l *Ledger) claimWait(conflict scope.Conflict[string], where string) string {
	holder := l.claims[conflict.Key].GetStatus()
	reason := fmt.Sprintf("waits for %s on %s, which task %s of run %s holds", conflict.Held, where, holder.GetTask(), holder.GetRun())
	if holder.GetState() == heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
		reason += fmt.Sprintf(" in quarantine; once its processes are gone, run `heddle claims release %s`", holder.GetId())
	}
	return reason
}

// stillWaits reports whether a machine's reservation could come good without
// anyone's help. One that could not must hold up nobody.
func (l *Ledger) stillWaits(m *machine) bool {
	if m.next == nil {
		return false
	}
	r := l.runsByID[m.next.run]
	if r == nil || r.classes[m.next.class].ready == 0 || !slices.Contains(r.classes[m.next.class].able, l.byStream[m.next.stream]) {
		return false
	}
	conflict, taken := m.held.Conflict(m.next.paths)
	return !taken || l.claims[conflict.Key].GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_HELD
}

// claimPaths takes the real paths of a new lease, on a machine.
func (l *Ledger) claimPaths(held *lease, machineID string, now time.Time) {
	r, paths := held.run, realScope(held.record.GetRealPaths())
	if len(paths) == 0 {
		return
	}
	m := l.machine(machineID)
	if m.next != nil && m.next.run == r.id() && m.next.class == r.classOf(held.task) {
		m.next = nil
	}
	m.held.Add(held.id(), paths)
	l.putClaim(&record.Claim{RunnerKey: held.host.record.GetKey(), Status: &heddlev1.Claim{
		Id: held.id(), State: heddlev1.ClaimState_CLAIM_STATE_HELD, Run: r.id(), Task: r.taskID(held.task),
		Runner: held.host.name(), MachineId: machineID, Paths: paths, Since: timestamppb.New(now),
	}})
}

func (l *Ledger) putClaim(claim *record.Claim) {
	l.claims[claim.GetStatus().GetId()] = claim
	l.out.put(record.Table_TABLE_CLAIMS, []byte(claim.GetStatus().GetId()), claim)
}

func (l *Ledger) dropClaim(id string) {
	if claim := l.claims[id]; claim != nil {
		l.machine(claim.GetStatus().GetMachineId()).held.Remove(id)
		delete(l.claims, id)
		l.out.delete(record.Table_TABLE_CLAIMS, []byte(id))
	}
}

// settleClaim frees an ended attempt's real paths if its processes are known
// to be gone or its harness has let go, and quarantines them if not.
func (l *Ledger) settleClaim(held *lease, now time.Time, reported bool) {
	claim, attempt := l.claims[held.id()], held.record.GetAttempt()
	if claim == nil {
		return
	}
	if attempt.GetCleanup() == heddlev1.Cleanup_CLEANUP_CONFIRMED || reported && held.host.isHarness() {
		l.dropClaim(held.id())
		return
	}
	claim.Started = claim.GetStarted() || reported
	claim.Status.State, claim.Status.Since = heddlev1.ClaimState_CLAIM_STATE_QUARANTINED, timestamppb.New(now)
	claim.Status.Reason = fmt.Sprintf("%s has not confirmed that the attempt's processes are gone", held.host.name())
	l.putClaim(claim)
	l.journal(held.run, now, held.event(heddlev1.EventKind_EVENT_KIND_CLAIM_QUARANTINED, heddlev1.TaskState_TASK_STATE_UNSPECIFIED, claim.GetStatus().GetReason()))
	l.retellClaimWaits()
}

// retellClaimWaits lets waiting tasks journal their wait again, since it now needs a person.
func (l *Ledger) retellClaimWaits() {
	for _, r := range l.runs {
		for k := range r.classes {
			if head, waiting := r.oldest(&r.classes[k]); waiting && r.classes[k].claimWait != "" {
				r.tasks[head.task].toldOfWait = false
			}
		}
	}
}

// settleLateClaim reads a result that came too late to land. Its word on the
// processes still counts.
func (l *Ledger) settleLateClaim(runnerKey string, result *heddlev1.AttemptResult) {
	claim := l.claims[result.GetAttempt()]
	switch {
	case claim == nil || claim.GetRunnerKey() != runnerKey:
	case result.GetHandedBack() || result.GetCleanup() == heddlev1.Cleanup_CLEANUP_CONFIRMED:
		l.dropClaim(result.GetAttempt())
	case !claim.GetStarted():
		claim.Started = true
		l.putClaim(claim)
	}
}

// reconcileClaims frees the quarantined claims whose attempts, by a returning
// runner's start records, never began.
func (l *Ledger) reconcileClaims(host *runner, listed map[string]bool, sameFolder bool) {
	for _, id := range slices.Sorted(maps.Keys(l.claims)) {
		claim := l.claims[id]
		switch {
		case claim.GetRunnerKey() != host.record.GetKey() || claim.GetStarted() || listed[id]:
		case sameFolder:
			l.dropClaim(id)
		default: // The start records are gone, so from now on their silence proves nothing.
			claim.Started = true
			l.putClaim(claim)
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
		return nil, refusal.New(refusal.ErrNotFound, "%q matches %s; `heddle claims` lists their ids", prefix, words.Count(len(matches), "claim"))
	}
	claim := matches[0]
	if claim.GetState() != heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
		return nil, refusal.New(refusal.ErrState, "claim %s belongs to a running attempt; stop it with `heddle cancel %s %s`", claim.GetId(), claim.GetRun(), claim.GetTask())
	}
	l.dropClaim(claim.GetId())
	return claim, nil
}

// Claims lists every claim, by id.
func (l *Ledger) Claims() (claims []*heddlev1.Claim) {
	for _, claim := range l.claims {
		claims = append(claims, proto.CloneOf(claim.GetStatus()))
	}
	for id, held := range l.leases {
		if spec := held.run.spec(held.task); l.claims[id] == nil && len(spec.GetWrites()) > 0 {
			claims = append(claims, &heddlev1.Claim{
				Id: id, State: heddlev1.ClaimState_CLAIM_STATE_HELD, Run: held.run.id(), Task: spec.GetId(),
				Runner: held.host.name(), Paths: spec.GetWrites(), Since: held.record.GetAttempt().GetStartedAt(),
			})
		}
	}
	slices.SortFunc(claims, func(a, b *heddlev1.Claim) int { return strings.Compare(a.GetId(), b.GetId()) })
	return claims
}
