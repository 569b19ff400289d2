package api

import (
	"context"
	"crypto/x509"
	"regexp"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/pki"
	"github.com/heddle-run/heddle/internal/version"
	"github.com/heddle-run/heddle/internal/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The length is checked apart, since a counted repeat of these classes takes
// milliseconds to compile, in every process.
var memberNamePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@-]*$`)

const maxNameBytes = 128

var errNoAddress = status.Error(codes.FailedPrecondition, "this controller listens on no address, so nobody can join it; start one with `heddle controller --listen :7480`")

// GetController implements FleetService.
func (a *API) GetController(ctx context.Context, _ *heddlev1.GetControllerRequest) (*heddlev1.GetControllerResponse, error) {
	caller := auth.CallerOf(ctx)
	return &heddlev1.GetControllerResponse{
		Version: version.String(), Laptop: a.Laptop, Addresses: a.Addresses, CallerName: caller.Name, CallerKind: caller.Kind,
	}, nil
}

// ListRunners implements FleetService.
func (a *API) ListRunners(_ context.Context, req *heddlev1.ListRunnersRequest) (*heddlev1.ListRunnersResponse, error) {
	runners, next, err := listPage(a, req.GetPageToken(), (*ledger.Ledger).Runners)
	return &heddlev1.ListRunnersResponse{Runners: runners, NextPageToken: next}, err
}

// ListClaims implements FleetService.
func (a *API) ListClaims(_ context.Context, req *heddlev1.ListClaimsRequest) (*heddlev1.ListClaimsResponse, error) {
	claims, next, err := listPage(a, req.GetPageToken(), (*ledger.Ledger).Claims)
	return &heddlev1.ListClaimsResponse{Claims: claims, NextPageToken: next}, err
}

func listPage[T any](a *API, token string, list func(*ledger.Ledger) []T) (page []T, next string, err error) {
	from, err := parsePageToken(token)
	if err != nil {
		return nil, "", err
	}
	if err := a.Loop.Inspect(func(l *ledger.Ledger) { page = list(l) }); err != nil {
		return nil, "", err
	}
	if page = page[min(from, len(page)):]; len(page) > pageSize {
		return page[:pageSize], strconv.Itoa(from + pageSize), nil
	}
	return page, "", nil
}

// ReleaseClaim implements FleetService.
func (a *API) ReleaseClaim(ctx context.Context, req *heddlev1.ReleaseClaimRequest) (*heddlev1.ReleaseClaimResponse, error) {
	claim, err := decide(a, func(l *ledger.Ledger, _ time.Time) (*heddlev1.Claim, error) { return l.ReleaseClaim(req.GetId()) })
	if err == nil {
		a.Logger.Info("claim released", "claim", claim.GetId(), "by", auth.CallerOf(ctx).Name)
	}
	return &heddlev1.ReleaseClaimResponse{Claim: claim}, err
}

// CreateToken implements FleetService.
func (a *API) CreateToken(ctx context.Context, req *heddlev1.CreateTokenRequest) (*heddlev1.CreateTokenResponse, error) {
	_, knownKind := heddlev1.CallerKind_name[int32(req.GetKind())]
	switch {
	case a.Authority == nil:
		return nil, errNoAddress
	case len(req.GetSecret()) != pki.SecretSize:
		return nil, invalid("a token's secret has %d random bytes", pki.SecretSize)
	case !knownKind || req.GetKind() == heddlev1.CallerKind_CALLER_KIND_UNSPECIFIED:
		return nil, invalid("a token's kind is one of %v", words.All[heddlev1.CallerKind]())
	case req.GetUses() == 0 || req.GetTtl().AsDuration() <= 0:
		return nil, invalid("a token needs at least one use and some time to live")
	}
	token, err := decide(a, func(l *ledger.Ledger, now time.Time) (*heddlev1.Token, error) {
		return l.CreateToken(now, auth.CallerOf(ctx), req), nil
	})
	text := pki.Token{Authority: a.Authority.Digest(), Secret: [pki.SecretSize]byte(req.GetSecret()), Addresses: a.Addresses}
	return &heddlev1.CreateTokenResponse{Token: token, Text: text.String(), Addresses: a.Addresses}, err
}

// Enrol implements FleetService.
func (a *API) Enrol(_ context.Context, req *heddlev1.EnrolRequest) (*heddlev1.EnrolResponse, error) {
	if a.Authority == nil {
		return nil, errNoAddress
	}
	if len(req.GetName()) > maxNameBytes || !memberNamePattern.MatchString(req.GetName()) {
		return nil, invalid("%.140q is not a name: use letters, digits and _ . @ -, up to %d bytes", req.GetName(), maxNameBytes)
	}
	request, err := x509.ParseCertificateRequest(req.GetCertificateRequest())
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, invalid("the certificate request is not valid: %v", err)
	}
	member, err := decide(a, func(l *ledger.Ledger, now time.Time) (*record.Member, error) {
		return l.Enrol(now, pki.MemberID(request.RawSubjectPublicKeyInfo), req)
	})
	if err != nil {
		return nil, err
	}
	a.Logger.Info("member joined", "name", member.GetName(), "kind", words.Of(member.GetKind()), "token", member.GetToken())
	certificate, err := a.Authority.SignMember(member.GetName(), request.PublicKey, time.Now())
	return &heddlev1.EnrolResponse{Certificate: certificate, Kind: member.GetKind(), Name: member.GetName()}, err
}
