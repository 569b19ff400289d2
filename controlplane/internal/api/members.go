package api

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/member"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the calls about tokens, members and their certificates.

const maxTokenBytes = 4 << 10

var errNoAddress = errcode.NotListening.Wrap(
	refusal.New(refusal.ErrState, "this controller listens on no address, so nobody can join it"))

func checkMemberName(name string) error {
	if err := member.CheckName(name); err != nil {
		return refusal.Invalid("%v", err)
	}
	return nil
}

// CreateToken implements FleetService.
func (s *fleetService) CreateToken(
	ctx context.Context, req *heddlev1.CreateTokenRequest,
) (*heddlev1.CreateTokenResponse, error) {
	_, knownKind := heddlev1.CallerKind_name[int32(req.GetKind())]
	_, labelsName := req.GetLabels()["name"]
	forRunner := req.GetKind() == heddlev1.CallerKind_CALLER_KIND_RUNNER
	switch {
	case s.authority == nil:
		return nil, errNoAddress
	case len(req.GetSecret()) != pki.SecretSize:
		return nil, refusal.Invalid("a token's secret has %d random bytes", pki.SecretSize)
	case !knownKind || req.GetKind() == heddlev1.CallerKind_CALLER_KIND_UNSPECIFIED:
		return nil, refusal.Invalid("a token's kind is one of %v", words.All[heddlev1.CallerKind]())
	case req.GetUses() == 0 || req.GetTtl().AsDuration() <= 0:
		return nil, refusal.Invalid("a token needs at least one use and some time to live")
	case req.GetCi() && req.GetKind() != heddlev1.CallerKind_CALLER_KIND_USER:
		return nil, refusal.Invalid("a token for CI jobs is of the kind user")
	case len(req.GetLabels()) > 0 && !forRunner:
		return nil, refusal.Invalid("only a runner's token has labels")
	case labelsName:
		return nil, refusal.Invalid("the label name is always the runner's name; fix that with --name")
	case proto.Size(req) > maxTokenBytes:
		return nil, refusal.Invalid("a token's labels may have at most %d bytes", maxTokenBytes)
	case req.GetName() != "" && checkMemberName(req.GetName()) != nil:
		return nil, checkMemberName(req.GetName())
	}
	token, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_TOKEN_CREATED,
		func(l *ledger.Ledger, now time.Time) (*heddlev1.Token, string, error) {
			token := l.Tokens.Create(now, auth.CallerOf(ctx), req)
			return token, strings.TrimSpace(fmt.Sprintf("%s (%s, %s) %s %s",
				token.GetId(), words.KindOf(token), words.Count(req.GetUses(), "use"), token.GetName(),
				words.Pairs(token.GetLabels()))), nil
		})
	text := pki.Token{
		Authority: s.authority.Digest(), Secret: [pki.SecretSize]byte(req.GetSecret()), Addresses: s.addresses.list(),
	}
	return &heddlev1.CreateTokenResponse{Token: token, Text: text.String(), Addresses: s.addresses.list()}, err
}

// ListTokens implements FleetService.
func (s *fleetService) ListTokens(
	_ context.Context, req *heddlev1.ListTokensRequest,
) (*heddlev1.ListTokensResponse, error) {
	tokens, next, err := listPage(s.loop, req.GetPageToken(), func(l *ledger.Ledger) []*heddlev1.Token {
		return l.Tokens.List()
	})
	return &heddlev1.ListTokensResponse{Tokens: tokens, NextPageToken: next}, err
}

// RevokeToken implements FleetService.
func (s *fleetService) RevokeToken(
	ctx context.Context, req *heddlev1.RevokeTokenRequest,
) (*heddlev1.RevokeTokenResponse, error) {
	token, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_TOKEN_REVOKED,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.Token, string, error) {
			token, err := l.Tokens.Revoke(req.GetId())
			return token, token.GetId(), err
		})
	return &heddlev1.RevokeTokenResponse{Token: token}, err
}

// Enrol implements FleetService.
func (s *fleetService) Enrol(ctx context.Context, req *heddlev1.EnrolRequest) (*heddlev1.EnrolResponse, error) {
	if s.authority == nil {
		return nil, errNoAddress
	}
	succeeded, err := s.enrolments.Admit(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	if err := checkMemberName(req.GetName()); err != nil {
		return nil, err
	}
	request, err := x509.ParseCertificateRequest(req.GetCertificateRequest())
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, refusal.Invalid("the certificate request is not valid: %v", err)
	}
	joined, err := loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*record.Member, error) {
		return l.Enrol(now, pki.MemberID(request.RawSubjectPublicKeyInfo), req, s.certificateLifetime)
	})
	if err != nil {
		s.logger.Warn("a join was refused", "name", req.GetName(), "error", err)
		return nil, err
	}
	succeeded()
	s.logger.Info("member joined", "name", joined.GetName(), "kind", words.Of(joined.GetKind()),
		"token", joined.GetToken())
	certificate, err := s.authority.SignMember(joined.GetName(), request.PublicKey, joined.GetExpiresAt().AsTime())
	return &heddlev1.EnrolResponse{Certificate: certificate, Name: joined.GetName()}, err
}

// renewAfter is how soon a caller's certificate is half used up, or nil if it has none.
func (s *fleetService) renewAfter(ctx context.Context) *durationpb.Duration {
	caller := auth.CallerOf(ctx)
	if caller.Expiry.IsZero() || caller.Session != "" {
		return nil
	}
	lifetime := ledger.CertificateLifetime(caller.CI, s.certificateLifetime)
	return durationpb.New(max(0, time.Until(caller.Expiry)-lifetime/2))
}

// RenewCertificate implements FleetService.
func (s *fleetService) RenewCertificate(
	ctx context.Context, _ *heddlev1.RenewCertificateRequest,
) (*heddlev1.RenewCertificateResponse, error) {
	caller := auth.CallerOf(ctx)
	until, err := loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (time.Time, error) {
		return l.Members.Renew(now, caller, s.certificateLifetime)
	})
	if err != nil {
		return nil, err
	}
	certificate, err := s.authority.SignMember(caller.Name, auth.CertificateOf(ctx).PublicKey, until)
	return &heddlev1.RenewCertificateResponse{Certificate: certificate}, err
}

// Leave implements FleetService.
func (s *fleetService) Leave(ctx context.Context, _ *heddlev1.LeaveRequest) (*heddlev1.LeaveResponse, error) {
	caller := auth.CallerOf(ctx)
	s.logger.Info("runner leaves", "name", caller.Name)
	return &heddlev1.LeaveResponse{}, s.loop.Do(func(l *ledger.Ledger, now time.Time) { l.Leave(now, caller.ID) })
}

// ListMembers implements FleetService.
func (s *fleetService) ListMembers(
	_ context.Context, req *heddlev1.ListMembersRequest,
) (*heddlev1.ListMembersResponse, error) {
	members, next, err := listPage(s.loop, req.GetPageToken(), func(l *ledger.Ledger) []*heddlev1.Member {
		return l.Members.List()
	})
	return &heddlev1.ListMembersResponse{Members: members, NextPageToken: next}, err
}

// RevokeMember implements FleetService.
func (s *fleetService) RevokeMember(
	ctx context.Context, req *heddlev1.RevokeMemberRequest,
) (*heddlev1.RevokeMemberResponse, error) {
	members, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_MEMBER_REVOKED,
		func(l *ledger.Ledger, now time.Time) ([]*heddlev1.Member, string, error) {
			members, err := l.Revoke(now, auth.CallerOf(ctx), req.GetName(), req.GetAll())
			var names []string
			for _, m := range members {
				names = append(names, fmt.Sprintf("%s (%s %s)",
					m.GetName(), words.Of(m.GetKind()), m.GetId()))
			}
			return members, strings.Join(names, ", "), err
		})
	return &heddlev1.RevokeMemberResponse{Members: members}, err
}
