package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Caller is who gave a command.
type Caller struct {
	// ID is a member id, or AdminID.
	ID   string
	Name string
	Kind heddlev1.CallerKind
	// NameFixed says that an admin chose the name, and not its bearer.
	NameFixed bool
	// CI says that it is a job and no person.
	CI bool
	// Session is set for somebody who has signed in to the page.
	Session string
	// Expiry is the end of that session, or else of a member's certificate.
	Expiry time.Time
}

// AdminID stands for whoever can open the controller's Unix socket.
const AdminID = "admin"

// Owns reports whether the caller may stop or serve a run with this owner.
func (c Caller) Owns(owner string) bool {
	return c.ID == owner || c.Kind == heddlev1.CallerKind_CALLER_KIND_ADMIN
}

// CallerOf returns the caller that a member is.
func CallerOf(m *record.Member) Caller {
	return Caller{
		ID:        m.GetId(),
		Name:      m.GetName(),
		Kind:      m.GetKind(),
		NameFixed: m.GetNameFixed(),
		CI:        m.GetCi(),
		Expiry:    m.GetExpiresAt().AsTime(),
	}
}

// Members are those who have joined with a token.
type Members struct {
	byID map[string]*record.Member
	out  *outbox
}

func newMembers(stored []*record.Member, out *outbox) *Members {
	ms := &Members{byID: map[string]*record.Member{}, out: out}
	for _, member := range stored {
		ms.byID[member.GetId()] = member
	}
	return ms
}

func (ms *Members) put(member *record.Member) {
	ms.byID[member.GetId()] = member
	ms.out.put(record.Table_TABLE_MEMBERS, []byte(member.GetId()), member)
}

// has reports whether the holder of an id may still submit runs.
func (ms *Members) has(id string) bool { return id == AdminID || ms.byID[id] != nil }

// fixedName returns a member's name if an admin chose it, and otherwise nothing.
func (ms *Members) fixedName(id string) string {
	if member := ms.byID[id]; member.GetNameFixed() {
		return member.GetName()
	}
	return ""
}

// recallFixedNames marks the members of format 1 whose token is still on record with their name.
func (ms *Members) recallFixedNames(tokens []*record.Token) {
	names := map[string]string{}
	for _, token := range tokens {
		names[token.GetStatus().GetId()] = token.GetStatus().GetName()
	}
	for _, id := range slices.Sorted(maps.Keys(ms.byID)) {
		if member := ms.byID[id]; !member.GetNameFixed() && names[member.GetToken()] != "" {
			member.NameFixed = true
			ms.put(member)
		}
	}
}

// minIDPrefix keeps a mistyped name from matching an id.
const minIDPrefix = 6

func describeMember(m *record.Member) *heddlev1.Member {
	return &heddlev1.Member{
		Id:        ShortID(m.GetId()),
		Kind:      m.GetKind(),
		Name:      m.GetName(),
		Token:     m.GetToken(),
		Labels:    m.GetLabels(),
		JoinedAt:  m.GetJoinedAt(),
		ExpiresAt: m.GetExpiresAt(),
		NameFixed: m.GetNameFixed(),
		Ci:        m.GetCi(),
	}
}

// List lists those who have joined, by name.
func (ms *Members) List() (members []*heddlev1.Member) {
	for _, member := range ms.byID {
		members = append(members, describeMember(member))
	}
	slices.SortFunc(members, func(a, b *heddlev1.Member) int {
		return cmp.Or(strings.Compare(a.GetName(), b.GetName()), strings.Compare(a.GetId(), b.GetId()))
	})
	return members
}

// ciLifetime is the longest that the certificate of a CI job lasts. Each job joins anew.
const ciLifetime = 24 * time.Hour

// CertificateLifetime returns how long a member's certificate lasts, given the usual time.
func CertificateLifetime(ci bool, usual time.Duration) time.Duration {
	if ci {
		return min(usual, ciLifetime)
	}
	return usual
}

// Renew extends a member's certificate, and returns its new end.
func (ms *Members) Renew(now time.Time, caller Caller, lifetime time.Duration) (time.Time, error) {
	member := ms.byID[caller.ID]
	if member == nil || caller.Session != "" {
		return now, refusal.New(refusal.ErrState, "only a member that joined with a token has a certificate to renew")
	}
	member.ExpiresAt = timestamppb.New(now.Add(CertificateLifetime(member.GetCi(), lifetime)))
	ms.put(member)
	return member.GetExpiresAt().AsTime(), nil
}

// FixedNames returns the set of names that an admin has given to those who may decide approvals.
func (ms *Members) FixedNames() map[string]bool {
	names := map[string]bool{}
	for _, m := range ms.byID {
		if m.GetNameFixed() && isPerson(m.GetKind()) && m.GetKind() != heddlev1.CallerKind_CALLER_KIND_VIEWER {
			names[m.GetName()] = true
		}
	}
	return names
}

// voidPasses ends every link and session.
func (ms *Members) voidPasses() {
	for _, id := range slices.Sorted(maps.Keys(ms.byID)) {
		if member := ms.byID[id]; len(member.GetLinks())+len(member.GetSessions()) > 0 {
			member.Links = nil
			member.Sessions = nil
			ms.put(member)
		}
	}
}

func (ms *Members) remove(id string) {
	ms.cut(ms.byID[id].GetSessions())
	delete(ms.byID, id)
	ms.out.delete(record.Table_TABLE_MEMBERS, []byte(id))
	ms.out.revoked = append(ms.out.revoked, id)
}

// fixLabels holds a runner to the labels of its token, if that has any.
func fixLabels(member *record.Member, hello *heddlev1.Hello) error {
	fixed := member.GetLabels()
	if len(fixed) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(hello.GetLabels())) {
		want, listed := fixed[key]
		if claimed := hello.GetLabels()[key]; listed && claimed != want ||
			!listed && key != "os" && key != "arch" && key != "name" {
			return refusal.New(refusal.ErrDenied,
				"the token that %s joined with fixes its labels to %s, so it may not claim %s=%s; "+
					"leave that label out, or join with another token",
				member.GetName(), words.Pairs(fixed), key, claimed)
		}
	}
	maps.Copy(hello.Labels, fixed)
	return nil
}

// match finds the members with a name, or with an id that starts so.
func (ms *Members) match(name string, all bool) ([]*record.Member, error) {
	var matches []*record.Member
	for _, id := range slices.Sorted(maps.Keys(ms.byID)) {
		if m := ms.byID[id]; m.GetName() == name || len(name) >= minIDPrefix && strings.HasPrefix(id, name) {
			matches = append(matches, m)
		}
	}
	switch {
	case matches == nil:
		return nil, errcode.MemberNotFound.Wrap(refusal.New(refusal.ErrNotFound, "no member is named %.140q", name))
	case len(matches) > 1 && !all:
		return nil, errcode.MemberAmbiguous.Wrap(
			refusal.New(refusal.ErrState, "%.140q matches %s", name, words.Count(len(matches), "member")))
	}
	return matches, nil
}

// runnerNames gives the id that has each runner's name, but for one member's.
func (ms *Members) runnerNames(except string) map[string]string {
	holders := map[string]string{}
	for id, other := range ms.byID {
		if other.GetKind() == heddlev1.CallerKind_CALLER_KIND_RUNNER && id != except {
			holders[other.GetName()] = id
		}
	}
	return holders
}
