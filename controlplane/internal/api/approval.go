package api

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxCommentBytes = 4 << 10

// DecideApproval implements RunService.
func (a *API) DecideApproval(ctx context.Context, req *heddlev1.DecideApprovalRequest) (*heddlev1.DecideApprovalResponse, error) {
	switch {
	case req.GetVerdict() != heddlev1.Verdict_VERDICT_PASS && req.GetVerdict() != heddlev1.Verdict_VERDICT_FAIL:
		return nil, invalid("a decision's verdict is one of %v", words.All[heddlev1.Verdict]())
	case len(req.GetComment()) > maxCommentBytes:
		return nil, invalid("a comment may have at most %d bytes", maxCommentBytes)
	}
	run, task, err := a.task(req.GetRun(), req.GetTask())
	if err != nil {
		return nil, err
	}
	reply, refusal := decide(a, func(l *ledger.Ledger, now time.Time) (*heddlev1.DecideApprovalResponse, error) {
		return &heddlev1.DecideApprovalResponse{}, l.Decide(now, auth.CallerOf(ctx), req)
	})
	if !errors.Is(refusal, ledger.ErrRefused) {
		return reply, refusal
	}
	stored, err := read(a, func(r store.Reader) (*record.Attempt, error) {
		return r.Attempt(run.GetNumber(), task, req.GetAttempt())
	})
	switch earlier := stored.GetStatus(); {
	case err != nil || earlier.GetDecidedBy() == "":
		return nil, refusal
	case earlier.GetVerdict() != req.GetVerdict():
		return nil, status.Errorf(codes.FailedPrecondition, "%s has already given %s the verdict %s", earlier.GetDecidedBy(), req.GetTask(), words.Of(earlier.GetVerdict()))
	}
	return reply, nil
}
