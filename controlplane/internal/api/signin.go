package api

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the calls that let people into the team's page.

// Page describes the team's page.
type Page struct {
	// URL is empty if the controller serves none.
	URL             string
	SessionLifetime time.Duration
}

var passSecretPattern = lazy.Regexp(`^[A-Z2-7]{26,64}$`)

var errPassSecret = refusal.Invalid("a secret is 26 to 64 random characters of base32")

// CreateLink implements FleetService.
func (s *fleetService) CreateLink(
	ctx context.Context, req *heddlev1.CreateLinkRequest,
) (*heddlev1.CreateLinkResponse, error) {
	switch makesMember := req.GetKind() != heddlev1.CallerKind_CALLER_KIND_UNSPECIFIED; {
	case s.page.URL == "":
		return nil, refusal.New(refusal.ErrState,
			"this controller serves no page; start it with --ui, or use `heddle ui` for a page on this machine")
	case !passSecretPattern().MatchString(req.GetSecret()):
		return nil, errPassSecret
	case makesMember && checkMemberName(req.GetMember()) != nil:
		return nil, checkMemberName(req.GetMember())
	}
	link, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_LINK_CREATED,
		func(l *ledger.Ledger, now time.Time) (ledger.Link, string, error) {
			link, err := l.Members.CreateLink(now, auth.CallerOf(ctx), req, now.Add(s.certificateLifetime))
			holder := link.Member
			return link, fmt.Sprintf("for %s (%s %s)", holder.GetName(), words.Of(holder.GetKind()), holder.GetId()), err
		})
	return &heddlev1.CreateLinkResponse{
		PageUrl: s.page.URL, Link: link.Pass, Member: link.Member, ExpiresAt: timestamppb.New(link.Ends),
	}, err
}

// SignIn implements FleetService.
func (s *fleetService) SignIn(_ context.Context, req *heddlev1.SignInRequest) (*heddlev1.SignInResponse, error) {
	if req.GetSecret() != "" && !passSecretPattern().MatchString(req.GetSecret()) {
		return nil, errPassSecret
	}
	return loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.SignInResponse, error) {
		return l.SignIn(now, req, now.Add(s.page.SessionLifetime))
	})
}

// SignOut implements FleetService.
func (s *fleetService) SignOut(ctx context.Context, _ *heddlev1.SignOutRequest) (*heddlev1.SignOutResponse, error) {
	return &heddlev1.SignOutResponse{}, s.loop.Do(func(l *ledger.Ledger, _ time.Time) {
		l.Members.SignOut(auth.CallerOf(ctx))
	})
}
