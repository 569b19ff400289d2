// Package auth owns who a caller is, and which calls each kind of caller may make.
package auth

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/wire/link"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	admin  = heddlev1.CallerKind_CALLER_KIND_ADMIN
	user   = heddlev1.CallerKind_CALLER_KIND_USER
	viewer = heddlev1.CallerKind_CALLER_KIND_VIEWER
	runner = heddlev1.CallerKind_CALLER_KIND_RUNNER
	joiner = heddlev1.CallerKind_CALLER_KIND_CONTROLLER
	// stranger is a caller with no certificate, or with one that is not on record.
	stranger = heddlev1.CallerKind_CALLER_KIND_UNSPECIFIED
)

type kinds []heddlev1.CallerKind

var (
	admins  = kinds{admin}
	users   = kinds{admin, user}
	readers = kinds{admin, user, viewer}
	// A user may bring a runner for a run of their own.
	workers = kinds{admin, user, runner}
	members = kinds{admin, user, viewer, runner}
	anyone  = kinds{admin, user, viewer, runner, joiner, stranger}
)

// allowed is the one table of who may call what. A call that is missing from
// it is denied. Handlers add the rules about whose run or attempt it is.
var allowed = map[string]kinds{
	heddlev1.RunService_SubmitRun_FullMethodName:      users,
	heddlev1.RunService_CancelRun_FullMethodName:      users,
	heddlev1.RunService_DecideApproval_FullMethodName: users,
	heddlev1.RunService_Tell_FullMethodName:           users,
	heddlev1.RunService_GetEdits_FullMethodName:       readers,
	heddlev1.RunService_GetRun_FullMethodName:         readers,
	heddlev1.RunService_ListRuns_FullMethodName:       readers,
	heddlev1.RunService_ListTasks_FullMethodName:      readers,
	heddlev1.RunService_ListLandings_FullMethodName:   readers,
	heddlev1.RunService_WatchRun_FullMethodName:       readers,
	heddlev1.RunService_ReadOutput_FullMethodName:     readers,

	heddlev1.BlobService_FindMissingBlobs_FullMethodName: workers,
	heddlev1.BlobService_UploadBlobs_FullMethodName:      workers,
	heddlev1.BlobService_DownloadBlobs_FullMethodName:    members,

	heddlev1.RunnerService_Attach_FullMethodName:      workers,
	heddlev1.RunnerService_AppendLog_FullMethodName:   workers,
	heddlev1.RunnerService_GetLandings_FullMethodName: workers,
	heddlev1.RunnerService_GetHandoffs_FullMethodName: workers,
	heddlev1.RunnerService_GetParcel_FullMethodName:   workers,
	heddlev1.RunnerService_NotePush_FullMethodName:    workers,
	heddlev1.RunnerService_GetInputs_FullMethodName:   workers,
	heddlev1.RunnerService_NoteSkill_FullMethodName:   workers,

	heddlev1.TaskService_ListInPlaceTasks_FullMethodName: readers,
	heddlev1.TaskService_TakeTask_FullMethodName:         users,
	heddlev1.TaskService_GetTakenTask_FullMethodName:     users,
	heddlev1.TaskService_FinishTask_FullMethodName:       users,
	heddlev1.TaskService_ReleaseTask_FullMethodName:      users,

	// A user can run code on every runner already. The handler minds the prices that limits go by.
	heddlev1.RosterService_ListProducers_FullMethodName:  readers,
	heddlev1.RosterService_PutProducer_FullMethodName:    users,
	heddlev1.RosterService_RemoveProducer_FullMethodName: users,

	heddlev1.SkillService_ListSkills_FullMethodName:   readers,
	heddlev1.SkillService_SearchSkills_FullMethodName: members,
	heddlev1.SkillService_ReadSkill_FullMethodName:    members,
	heddlev1.SkillService_PutSkills_FullMethodName:    users,
	heddlev1.SkillService_RemoveSkill_FullMethodName:  users,

	heddlev1.TriggerService_ListTriggers_FullMethodName:     readers,
	heddlev1.TriggerService_ListPullRequests_FullMethodName: readers,
	heddlev1.TriggerService_AddTrigger_FullMethodName:       users,
	heddlev1.TriggerService_FireTrigger_FullMethodName:      users,
	heddlev1.TriggerService_PauseTrigger_FullMethodName:     users,
	heddlev1.TriggerService_RemoveTrigger_FullMethodName:    users,

	heddlev1.SpendingService_GetUsage_FullMethodName:    readers,
	heddlev1.SpendingService_ListLimits_FullMethodName:  readers,
	heddlev1.SpendingService_SetLimit_FullMethodName:    admins,
	heddlev1.SpendingService_RemoveLimit_FullMethodName: admins,

	heddlev1.StorageService_Backup_FullMethodName:         admins,
	heddlev1.StorageService_CollectGarbage_FullMethodName: admins,

	heddlev1.FleetService_GetController_FullMethodName:       members,
	heddlev1.FleetService_ListRunners_FullMethodName:         readers,
	heddlev1.FleetService_ListClaims_FullMethodName:          readers,
	heddlev1.FleetService_ReleaseClaim_FullMethodName:        admins,
	heddlev1.FleetService_CreateToken_FullMethodName:         admins,
	heddlev1.FleetService_ListTokens_FullMethodName:          admins,
	heddlev1.FleetService_RevokeToken_FullMethodName:         admins,
	heddlev1.FleetService_ListMembers_FullMethodName:         admins,
	heddlev1.FleetService_RevokeMember_FullMethodName:        admins,
	heddlev1.FleetService_DrainRunner_FullMethodName:         admins,
	heddlev1.FleetService_ListHistory_FullMethodName:         admins,
	heddlev1.FleetService_Leave_FullMethodName:               {runner},
	heddlev1.FleetService_CreateLink_FullMethodName:          readers,
	heddlev1.FleetService_SignIn_FullMethodName:              readers,
	heddlev1.FleetService_SignOut_FullMethodName:             readers,
	heddlev1.FleetService_RenewCertificate_FullMethodName:    members,
	heddlev1.FleetService_GetCluster_FullMethodName:          {admin, user, viewer, joiner},
	heddlev1.FleetService_GetClusterAuthority_FullMethodName: {admin, joiner},
	heddlev1.FleetService_AddNode_FullMethodName:             {admin, joiner},
	heddlev1.FleetService_RemoveNode_FullMethodName:          admins,
	heddlev1.FleetService_Enrol_FullMethodName:               anyone,

	healthv1.Health_Check_FullMethodName:                              anyone,
	healthv1.Health_List_FullMethodName:                               anyone,
	healthv1.Health_Watch_FullMethodName:                              members,
	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName: readers,
}

// Authorize returns a gRPC status unless this kind of caller may call method.
func Authorize(kind heddlev1.CallerKind, method string) error {
	switch {
	case slices.Contains(allowed[method], kind):
		return nil
	case kind == stranger:
		return status.Error(codes.Unauthenticated,
			"this controller does not know these credentials, or they were revoked or replaced; "+
				"join or log in again with a new token")
	}
	return status.Errorf(codes.PermissionDenied,
		"the %s token that you joined with does not allow this (%s); ask the controller's admin for one of another kind",
		words.Of(kind), path.Base(method))
}

// Identify says who is calling. A stranger is the zero Caller.
type Identify func(context.Context) (ledger.Caller, error)

// CertificateOf returns the caller's certificate, which the handshake has traced
// to our authority, or nil.
func CertificateOf(ctx context.Context) *x509.Certificate {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
			return info.State.PeerCertificates[0]
		}
	}
	return nil
}

// ByCertificate looks up the key of a client certificate. It does so on every
// call, so a member that is removed is out at once.
func ByCertificate(db *store.Store) Identify {
	return func(ctx context.Context) (caller ledger.Caller, err error) {
		certificate := CertificateOf(ctx)
		if certificate == nil {
			return caller, nil
		}
		err = db.View(func(r store.Reader) error {
			member, err := r.Member(pki.MemberID(certificate.RawSubjectPublicKeyInfo))
			caller = ledger.CallerOf(member)
			return err
		})
		if errors.Is(err, store.ErrNotFound) {
			return ledger.Caller{}, nil
		}
		// A connection outlives a renewal, and a restored record may be from before one.
		if certificate.NotAfter.After(caller.Expiry) {
			caller.Expiry = certificate.NotAfter
		}
		if err == nil && time.Now().After(caller.Expiry) {
			err = expired(caller)
		}
		return caller, err
	}
}

func expired(caller ledger.Caller) error {
	ended := fmt.Errorf("the certificate of %s ended on %s, before it could be renewed",
		caller.Name, caller.Expiry.UTC().Format(time.RFC3339))
	return link.ToStatus(codes.Unauthenticated,
		errcode.CertificateEnded.Wrap(ended, words.Of(caller.Kind), words.JoinCommand(caller.Kind)))
}

type callerKey struct{}

// CallerOf returns the caller of a call that Guard admitted.
func CallerOf(ctx context.Context) ledger.Caller {
	caller, _ := ctx.Value(callerKey{}).(ledger.Caller)
	return caller
}

// Guard returns the options that put every call of a server through the table.
func Guard(identify Identify, open *Streams) []grpc.ServerOption {
	admit := func(ctx context.Context, method string) (context.Context, error) {
		caller, err := identify(ctx)
		if err != nil {
			return nil, err
		}
		return context.WithValue(ctx, callerKey{}, caller), Authorize(caller.Kind, method)
	}
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(
			func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				ctx, err := admit(ctx, info.FullMethod)
				if err != nil {
					return nil, err
				}
				return next(ctx, req)
			}),
		grpc.ChainStreamInterceptor(
			func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
				ctx, err := admit(stream.Context(), info.FullMethod)
				if err != nil {
					return err
				}
				ctx, done := open.track(ctx, cmp.Or(CallerOf(ctx).Session, CallerOf(ctx).ID))
				defer done()
				// Again, in case the member was revoked before its stream could be cut.
				if _, err := admit(ctx, info.FullMethod); err != nil {
					return err
				}
				if err = next(server, admitted{stream, ctx}); errors.Is(context.Cause(ctx), errRevoked) {
					return errRevoked
				}
				return err
			}),
	}
}

type admitted struct {
	grpc.ServerStream
	ctx context.Context
}

func (a admitted) Context() context.Context { return a.ctx }

// A handler that only moves data does not look at its context.

func (a admitted) SendMsg(m any) error {
	if a.ctx.Err() != nil {
		return status.FromContextError(a.ctx.Err()).Err()
	}
	return a.ServerStream.SendMsg(m)
}

func (a admitted) RecvMsg(m any) error {
	if err := a.ServerStream.RecvMsg(m); err != nil || a.ctx.Err() == nil {
		return err
	}
	return status.FromContextError(a.ctx.Err()).Err()
}
