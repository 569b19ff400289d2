package ledger

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how people sign in to the team's page. A link and a session are each a
// pass in their member's record, so they go when it does. A pass is written MEMBER.SECRET.

const (
	// Somebody who asks for a link is about to use it. One from an admin has to be read first.
	ownLinkLifetime   = 15 * time.Minute
	givenLinkLifetime = 24 * time.Hour
	// maxPasses is how many links a member has at once, and how many sessions. The oldest makes room.
	maxPasses = 16
)

// PassHolder returns the id of the member whose pass this claims to be.
func PassHolder(pass string) string {
	id, _, _ := strings.Cut(pass, ".")
	return id
}

// findPass returns the entry of a pass that has not ended, or nil.
func findPass(passes []*record.Pass, pass string, now time.Time) *record.Pass {
	sum := digest.Of([]byte(pass))
	for _, entry := range passes {
		if bytes.Equal(entry.GetSha256(), sum[:]) && now.Before(entry.GetExpiresAt().AsTime()) {
			return entry
		}
	}
	return nil
}

func newPass(pass string, until time.Time) *record.Pass {
	sum := digest.Of([]byte(pass))
	return &record.Pass{Sha256: sum[:], ExpiresAt: timestamppb.New(until)}
}

// sessionID is what the streams of a session are cut by.
func sessionID(session *record.Pass) string { return "session " + string(session.GetSha256()) }

// SignedIn returns the caller that a session stands for, and reports whether it still does.
func SignedIn(member *record.Member, session string, now time.Time) (Caller, bool) {
	entry := findPass(member.GetSessions(), session, now)
	if entry == nil {
		return Caller{}, false
	}
	caller := CallerOf(member)
	caller.Session = sessionID(entry)
	caller.Expiry = entry.GetExpiresAt().AsTime()
	return caller, true
}

// Link is a pass that signs its member in once.
type Link struct {
	Pass   string
	Member *heddlev1.Member
	Ends   time.Time
}

// CreateLink makes a link for the caller, or for whom an admin names. A member that it has to
// make lasts until then.
func (ms *Members) CreateLink(now time.Time, caller Caller, req *heddlev1.CreateLinkRequest, until time.Time) (Link, error) {
	member, err := ms.linkHolder(now, caller, req)
	if err != nil {
		return Link{}, err
	}
	switch kind := member.GetKind(); {
	case member.GetCi():
		return Link{}, refusal.New(refusal.ErrDenied, "%s is a CI job, and only people sign in", member.GetName())
	case !isPerson(kind):
		return Link{}, refusal.Invalid("%s is a %s, and only people sign in", member.GetName(), words.Of(kind))
	case member.GetToken() == "":
		member.ExpiresAt = timestamppb.New(until) // It has no certificate to renew.
	case !now.Before(member.GetExpiresAt().AsTime()):
		return Link{}, refusal.New(refusal.ErrState, "the certificate of %s has ended; give them a new token",
			member.GetName())
	}
	link := Link{Pass: member.GetId() + "." + req.GetSecret(), Member: describeMember(member)}
	link.Ends = now.Add(ownLinkLifetime)
	if req.GetMember() != "" {
		link.Ends = now.Add(givenLinkLifetime)
	}
	if earlier := findPass(member.GetLinks(), link.Pass, now); earlier != nil {
		link.Ends = earlier.GetExpiresAt().AsTime()
		return link, nil
	}
	member.Links = append(ms.makeRoom(member.GetLinks(), now), newPass(link.Pass, link.Ends))
	ms.put(member)
	return link, nil
}

func isPerson(kind heddlev1.CallerKind) bool {
	return kind == heddlev1.CallerKind_CALLER_KIND_ADMIN || kind == heddlev1.CallerKind_CALLER_KIND_USER ||
		kind == heddlev1.CallerKind_CALLER_KIND_VIEWER
}

// linkHolder returns a copy of the member whom a link is for.
func (ms *Members) linkHolder(now time.Time, caller Caller, req *heddlev1.CreateLinkRequest) (*record.Member, error) {
	switch name := req.GetMember(); {
	case name == "" && caller.ID == AdminID:
		// As a member, the socket's admin can be listed and revoked like anybody else.
		return ms.pageMember(now, "socket", caller.Name, caller.Kind), nil
	case name == "":
		return proto.CloneOf(ms.byID[caller.ID]), nil
	case caller.Kind != heddlev1.CallerKind_CALLER_KIND_ADMIN:
		return nil, refusal.New(refusal.ErrDenied, "only an admin makes a link for somebody else")
	case req.GetKind() != heddlev1.CallerKind_CALLER_KIND_UNSPECIFIED:
		member := ms.pageMember(now, words.Of(req.GetKind()), name, req.GetKind())
		member.NameFixed = true
		return member, nil
	}
	matches, err := ms.match(req.GetMember(), true)
	if err != nil {
		return nil, errcode.NobodyToLink.Wrap(
			refusal.New(refusal.ErrNotFound, "no member is named %.140q", req.GetMember()), req.GetMember())
	}
	return onePerson(req.GetMember(), matches)
}

// pageMember returns a member who has no key, and so comes only by the page.
func (ms *Members) pageMember(now time.Time, origin, name string, kind heddlev1.CallerKind) *record.Member {
	id := digest.Of([]byte("page " + origin + " " + name)).String()
	return proto.CloneOf(cmp.Or(ms.byID[id], &record.Member{Id: id, Name: name, Kind: kind, JoinedAt: timestamppb.New(now)}))
}

// onePerson chooses among the members of a name. Those for whom an admin fixed it are one
// person on several machines, unless their rights differ.
func onePerson(name string, matches []*record.Member) (*record.Member, error) {
	if slices.ContainsFunc(matches, (*record.Member).GetNameFixed) {
		matches = slices.DeleteFunc(matches, func(m *record.Member) bool { return !m.GetNameFixed() })
	}
	latest := slices.MaxFunc(matches, func(a, b *record.Member) int {
		return a.GetJoinedAt().AsTime().Compare(b.GetJoinedAt().AsTime())
	})
	for _, other := range matches {
		same := other.GetNameFixed() && other.GetName() == latest.GetName() && other.GetKind() == latest.GetKind()
		if other != latest && !same {
			return nil, refusal.New(refusal.ErrState, "%.140q matches %s; give an id from `heddle members`",
				name, words.Count(len(matches), "member"))
		}
	}
	return proto.CloneOf(latest), nil
}

// makeRoom drops the passes that have ended, and the oldest if there are too many for one more.
func (ms *Members) makeRoom(passes []*record.Pass, now time.Time) []*record.Pass {
	passes = slices.DeleteFunc(passes, func(p *record.Pass) bool { return !now.Before(p.GetExpiresAt().AsTime()) })
	surplus := max(0, len(passes)+1-maxPasses)
	ms.cut(passes[:surplus])
	return passes[surplus:]
}

// cut ends the streams of sessions.
func (ms *Members) cut(sessions []*record.Pass) {
	for _, session := range sessions {
		ms.out.revoked = append(ms.out.revoked, sessionID(session))
	}
}

// SignIn spends a link for a session that lasts until then, or until its member ends.
func (l *Ledger) SignIn(now time.Time, req *heddlev1.SignInRequest, until time.Time) (*heddlev1.SignInResponse, error) {
	member := l.Members.byID[PassHolder(req.GetLink())]
	reply := &heddlev1.SignInResponse{Name: member.GetName(), Kind: member.GetKind()}
	session := member.GetId() + "." + req.GetSecret()
	link := findPass(member.GetLinks(), req.GetLink(), now)
	switch {
	case findPass(member.GetSessions(), session, now) != nil:
		reply.Session = session
		return reply, nil
	case link == nil:
		return nil, errcode.LinkSpent.Wrap(refusal.New(refusal.ErrNotFound, "this link has been used, or is too old"))
	case req.GetSecret() == "":
		return reply, nil
	}
	if end := member.GetExpiresAt().AsTime(); end.Before(until) {
		until = end
	}
	member.Links = slices.DeleteFunc(member.GetLinks(), func(p *record.Pass) bool { return p == link })
	member.Sessions = append(l.Members.makeRoom(member.GetSessions(), now), newPass(session, until))
	l.Members.put(member)
	l.History.Record(now, CallerOf(member), heddlev1.ActKind_ACT_KIND_SIGNED_IN, "until "+until.UTC().Format(time.RFC3339))
	reply.Session = session
	return reply, nil
}

// SignOut ends the caller's session, if they have one.
func (ms *Members) SignOut(caller Caller) {
	member := ms.byID[caller.ID]
	if i := slices.IndexFunc(member.GetSessions(), func(p *record.Pass) bool { return sessionID(p) == caller.Session }); i >= 0 {
		ms.cut(member.GetSessions()[i : i+1])
		member.Sessions = slices.Delete(member.GetSessions(), i, i+1)
		ms.put(member)
	}
}
