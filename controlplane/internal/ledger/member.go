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
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds who may call: how a member joins, stays and is removed.

// Caller is who gave a command.
type Caller struct {
	// ID is a member id, or AdminID.
	ID   string
	Name string
	Kind heddlev1.CallerKind
	// Expiry is the end of a member's certificate.
	Expiry time.Time
}

// AdminID stands for whoever can open the controller's Unix socket.
const AdminID = "admin"

// Owns reports whether the caller may stop or serve a run with this owner.
func (c Caller) Owns(owner string) bool {
	return c.ID == owner || c.Kind == heddlev1.CallerKind_CALLER_KIND_ADMIN
}

// Enrol spends one use of a token to make the holder of a key a member, with a
// certificate that lasts until then.
func (l *Ledger) Enrol(now time.Time, memberID string, req *heddlev1.EnrolRequest, until time.Time) (*record.Member, error) {
	const getAnother = "; get a new one on the controller with `heddle token create`"
	sum := digest.Of(req.GetSecret())
	token := l.tokens[string(sum[:])]
	status := token.GetStatus()
	forRunner := status.GetKind() == heddlev1.CallerKind_CALLER_KIND_RUNNER
	switch member := l.members[memberID]; {
	case token == nil:
		return nil, refusal.New(refusal.ErrBadToken, "this controller does not know the token"+getAnother)
	case status.GetRevoked():
		return nil, refusal.New(refusal.ErrBadToken, "the token has been revoked"+getAnother)
	case forRunner != req.GetRunner() || (status.GetKind() == heddlev1.CallerKind_CALLER_KIND_CONTROLLER) != req.GetController():
		return nil, refusal.New(refusal.ErrBadToken, "this token is for `%s`; `%s` needs one from `heddle token create --kind %s`",
			words.JoinCommand(status.GetKind()), words.JoinCommand(kindOf(req)), words.Of(kindOf(req)))
	case member.GetToken() == status.GetId() && now.Before(member.GetExpiresAt().AsTime()):
		return proto.CloneOf(member), nil
	case !now.Before(status.GetExpiresAt().AsTime()):
		return nil, refusal.New(refusal.ErrBadToken, "the token expired at %s"+getAnother, status.GetExpiresAt().AsTime().Format(time.RFC3339))
	case status.GetUsesLeft() == 0:
		return nil, refusal.New(refusal.ErrBadToken, "the token has been used up"+getAnother)
	}

	member := &record.Member{
		Id: memberID, Kind: status.GetKind(), Name: cmp.Or(status.GetName(), req.GetName()), Token: status.GetId(),
		Labels: status.GetLabels(), JoinedAt: timestamppb.New(now), ExpiresAt: timestamppb.New(until),
	}
	if forRunner {
		if err := l.nameRunner(member, req.GetNameIsDefault() && status.GetName() == ""); err != nil {
			return nil, err
		}
	}
	status.UsesLeft--
	l.putToken(token)
	l.members[memberID] = member
	l.out.put(record.Table_TABLE_MEMBERS, []byte(memberID), member)
	l.Record(now, Caller{ID: memberID, Name: member.GetName()}, heddlev1.ActKind_ACT_KIND_MEMBER_JOINED, fmt.Sprintf("as %s, with token %s", words.Of(member.GetKind()), status.GetId()))
	return proto.CloneOf(member), nil
}

// kindOf returns the usual kind of token for whoever sent a request.
func kindOf(req *heddlev1.EnrolRequest) heddlev1.CallerKind {
	switch {
	case req.GetRunner():
		return heddlev1.CallerKind_CALLER_KIND_RUNNER
	case req.GetController():
		return heddlev1.CallerKind_CALLER_KIND_CONTROLLER
	}
	return heddlev1.CallerKind_CALLER_KIND_USER
}

// nameRunner gives member a name that no other runner has. A name that was
// asked for is taken over from a runner that is offline; a default gets a number.
func (l *Ledger) nameRunner(member *record.Member, isDefault bool) error {
	holders := map[string]string{}
	for id, other := range l.members {
		if other.GetKind() == heddlev1.CallerKind_CALLER_KIND_RUNNER && id != member.GetId() {
			holders[other.GetName()] = id
		}
	}
	asked := member.GetName()
	for n := 2; isDefault && holders[member.GetName()] != ""; n++ {
		member.Name = fmt.Sprintf("%s-%d", asked, n)
	}
	if former := holders[member.GetName()]; former != "" {
		if l.runners[asked].connected() {
			return refusal.New(refusal.ErrState, "a runner named %q is online; choose another --name, or stop that runner first", asked)
		}
		// A name is a label too, and may be what sends a task to that host.
		if len(member.GetLabels()) > 0 && !maps.Equal(member.GetLabels(), l.members[former].GetLabels()) {
			return refusal.New(refusal.ErrState, "a runner named %q joined with other labels than this token fixes; choose another --name, or revoke that runner first", asked)
		}
		l.removeMember(former)
	}
	return nil
}

// minIDPrefix keeps a mistyped name from matching an id.
const minIDPrefix = 6

func describeMember(m *record.Member) *heddlev1.Member {
	return &heddlev1.Member{
		Id: ShortID(m.GetId()), Kind: m.GetKind(), Name: m.GetName(), Token: m.GetToken(), Labels: m.GetLabels(), JoinedAt: m.GetJoinedAt(), ExpiresAt: m.GetExpiresAt(),
	}
}

// Members lists those who have joined, by name.
func (l *Ledger) Members() (members []*heddlev1.Member) {
	for _, member := range l.members {
		members = append(members, describeMember(member))
	}
	slices.SortFunc(members, func(a, b *heddlev1.Member) int {
		return cmp.Or(strings.Compare(a.GetName(), b.GetName()), strings.Compare(a.GetId(), b.GetId()))
	})
	return members
}

// Renew extends a member's certificate.
func (l *Ledger) Renew(id string, until time.Time) error {
	member := l.members[id]
	if member == nil {
		return refusal.New(refusal.ErrState, "only a member that joined with a token has a certificate to renew")
	}
	member.ExpiresAt = timestamppb.New(until)
	l.out.put(record.Table_TABLE_MEMBERS, []byte(id), member)
	return nil
}

// Revoke removes the member with a name, or with an id that starts so. A name that
// several have needs all. A runner's attempts are lost at once.
func (l *Ledger) Revoke(now time.Time, caller Caller, name string, all bool) (revoked []*heddlev1.Member, _ error) {
	var matches []*record.Member
	for _, id := range slices.Sorted(maps.Keys(l.members)) {
		if m := l.members[id]; m.GetName() == name || len(name) >= minIDPrefix && strings.HasPrefix(id, name) {
			matches = append(matches, m)
		}
	}
	switch {
	case matches == nil:
		return nil, refusal.New(refusal.ErrNotFound, "no member is named %.140q; `heddle members` lists them", name)
	case len(matches) > 1 && !all:
		return nil, refusal.New(refusal.ErrState, "%.140q matches %s; give an id from `heddle members`, or add --all", name, words.Count(len(matches), "member"))
	}
	for _, member := range matches {
		l.removeMember(member.GetId())
		revoked = append(revoked, describeMember(member))
		for _, key := range slices.Sorted(maps.Keys(l.runners)) {
			if host := l.runners[key]; host.record.GetMember() == member.GetId() {
				l.expel(host, now, fmt.Sprintf("%s was revoked by %s", member.GetName(), caller.Name))
			}
		}
	}
	return revoked, nil
}

func (l *Ledger) removeMember(id string) {
	delete(l.members, id)
	l.out.delete(record.Table_TABLE_MEMBERS, []byte(id))
	l.out.revoked = append(l.out.revoked, id)
}

// fixLabels holds a runner to the labels of its token, if that has any.
func fixLabels(member *record.Member, hello *heddlev1.Hello) error {
	fixed := member.GetLabels()
	if len(fixed) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(hello.GetLabels())) {
		want, listed := fixed[key]
		if claimed := hello.GetLabels()[key]; listed && claimed != want || !listed && key != "os" && key != "arch" && key != "name" {
			return refusal.New(refusal.ErrDenied, "the token that %s joined with fixes its labels to %s, so it may not claim %s=%s; leave that label out, or join with another token",
				member.GetName(), words.Pairs(fixed), key, claimed)
		}
	}
	maps.Copy(hello.Labels, fixed)
	return nil
}
