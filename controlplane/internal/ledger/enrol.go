package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how a member joins and is removed, which concerns tokens and runners too.

// Enrol spends one use of a token to make the holder of a key a member. lifetime is
// that of a usual certificate.
func (l *Ledger) Enrol(
	now time.Time, memberID string, req *heddlev1.EnrolRequest, lifetime time.Duration,
) (*record.Member, error) {
	token, err := l.Tokens.find(req)
	if err != nil {
		return nil, err
	}
	status := token.GetStatus()
	if joined := l.Members.byID[memberID]; joined.GetToken() == status.GetId() &&
		now.Before(joined.GetExpiresAt().AsTime()) {
		return proto.CloneOf(joined), nil
	}
	if err := checkUsable(status, now); err != nil {
		return nil, err
	}

	until := now.Add(CertificateLifetime(status.GetCi(), lifetime))
	member := &record.Member{
		Id: memberID, Kind: status.GetKind(), Name: cmp.Or(status.GetName(), req.GetName()), Token: status.GetId(),
		Labels: status.GetLabels(), JoinedAt: timestamppb.New(now), ExpiresAt: timestamppb.New(until),
		NameFixed: status.GetName() != "", Ci: status.GetCi(),
	}
	if req.GetRunner() {
		if err := l.nameRunner(member, req.GetNameIsDefault() && status.GetName() == ""); err != nil {
			return nil, err
		}
	}
	l.Tokens.spend(token)
	l.Members.cut(l.Members.byID[memberID].GetSessions()) // They were for the rights that it had.
	l.Members.put(member)
	joiner := Caller{ID: memberID, Name: member.GetName()}
	if member.GetCi() {
		l.ForgetMembers(now, joiner, time.Time{}, false)
	}
	l.History.Record(now, joiner, heddlev1.ActKind_ACT_KIND_MEMBER_JOINED,
		fmt.Sprintf("as %s, with token %s", words.Of(member.GetKind()), status.GetId()))
	return proto.CloneOf(member), nil
}

// nameRunner gives member a name that no other runner has. A name that was
// asked for is taken over from a runner that is offline; a default gets a number.
func (l *Ledger) nameRunner(member *record.Member, isDefault bool) error {
	holders := l.Members.runnerNames(member.GetId())
	asked := member.GetName()
	for n := 2; isDefault && holders[member.GetName()] != ""; n++ {
		member.Name = fmt.Sprintf("%s-%d", asked, n)
	}
	if former := holders[member.GetName()]; former != "" {
		if l.Fleet.byKey[asked].connected() {
			return refusal.New(refusal.ErrState,
				"a runner named %q is online; choose another --name, or stop that runner first", asked)
		}
		// A name is a label too, and may be what sends a task to that host.
		if len(member.GetLabels()) > 0 && !maps.Equal(member.GetLabels(), l.Members.byID[former].GetLabels()) {
			return refusal.New(refusal.ErrState,
				"a runner named %q joined with other labels than this token fixes; "+
					"choose another --name, or revoke that runner first", asked)
		}
		l.Members.remove(former)
	}
	return nil
}

// Revoke removes the member with a name, or with an id that starts so. A name that
// several have needs all. A runner's attempts are lost at once.
func (l *Ledger) Revoke(now time.Time, caller Caller, name string, all bool) (revoked []*heddlev1.Member, _ error) {
	matches, err := l.Members.match(name, all)
	if err != nil {
		return nil, err
	}
	for _, member := range matches {
		l.Members.remove(member.GetId())
		l.disown(now, member.GetId(), fmt.Sprintf("its owner %s was revoked", member.GetName()))
		revoked = append(revoked, describeMember(member))
		for _, key := range slices.Sorted(maps.Keys(l.Fleet.byKey)) {
			if host := l.Fleet.byKey[key]; host.record.GetMember() == member.GetId() {
				l.expel(host, now, fmt.Sprintf("%s was revoked by %s", member.GetName(), caller.Name))
			}
		}
	}
	return revoked, nil
}

// disown stops all that would start runs under the name of a member who is gone.
func (l *Ledger) disown(now time.Time, member, reason string) {
	l.Triggers.disown(now, member, reason)
	l.Pulls.disown(now, member, reason)
}

// owners returns the set of members under whose names runs go on, or may start.
func (l *Ledger) owners() map[string]bool {
	owners := map[string]bool{}
	for _, r := range l.Runs.live {
		owners[r.record.GetOwner()] = true
	}
	for _, t := range l.Triggers.all() {
		owners[t.GetOwner()] = true
	}
	for _, p := range l.Pulls.all() {
		owners[p.GetOwner()] = true
	}
	return owners
}

// ForgetMembers removes as many as fit one Change of the members whose certificates ended
// before a time, and returns their names. A CI job goes as soon as its certificate has ended,
// and nothing goes on under its name.
func (l *Ledger) ForgetMembers(now time.Time, caller Caller, endedBefore time.Time, dryRun bool) (names []string) {
	owners := l.owners()
	for _, id := range slices.Sorted(maps.Keys(l.Members.byID)) {
		member := l.Members.byID[id]
		limit := endedBefore
		if member.GetCi() && !owners[id] {
			limit = now
		}
		if member.GetExpiresAt() == nil || !member.GetExpiresAt().AsTime().Before(limit) || l.out.full() {
			continue
		}
		host := l.Fleet.byKey[member.GetName()]
		if host != nil && host.record.GetMember() != id {
			host = nil
		}
		if host.connected() {
			continue
		}
		names = append(names, member.GetName())
		if dryRun {
			continue
		}
		l.Members.remove(id)
		l.disown(now, id, fmt.Sprintf("the certificate of its owner %s ended long ago", member.GetName()))
		if host != nil {
			l.expel(host, now, member.GetName()+"'s certificate ended long ago")
		}
	}
	if len(names) > 0 && !dryRun {
		l.History.Record(now, caller, heddlev1.ActKind_ACT_KIND_MEMBERS_FORGOTTEN, strings.Join(names, ", "))
	}
	return names
}
