package api

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxCommentBytes = 4 << 10

// DecideApproval implements RunService.
func (s *runService) DecideApproval(
	ctx context.Context, req *heddlev1.DecideApprovalRequest,
) (*heddlev1.DecideApprovalResponse, error) {
	switch {
	case req.GetVerdict() != heddlev1.Verdict_VERDICT_PASS && req.GetVerdict() != heddlev1.Verdict_VERDICT_FAIL:
		return nil, refusal.Invalid("a decision's verdict is one of %v", words.All[heddlev1.Verdict]())
	case len(req.GetComment()) > maxCommentBytes:
		return nil, refusal.Invalid("a comment may have at most %d bytes", maxCommentBytes)
	}
	run, task, err := s.runs.Task(req.GetRun(), req.GetTask())
	if err != nil {
		return nil, err
	}
	reply, refused := loop.Decide(
		s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.DecideApprovalResponse, error) {
			return &heddlev1.DecideApprovalResponse{}, l.Runs.Decide(now, auth.CallerOf(ctx), req)
		})
	if !errors.Is(refused, refusal.ErrState) {
		return reply, refused
	}
	stored, err := s.runs.Status(run, task)
	if err != nil {
		return nil, refused
	}
	switch earlier := repeated(req, stored); {
	case earlier == nil:
		return nil, refused
	case earlier.GetVerdict() != req.GetVerdict():
		return nil, errcode.AlreadyEnded.Wrap(
			refusal.New(refusal.ErrState, "%s has already given %s the verdict %s in round %d",
				earlier.GetDecidedBy(), req.GetTask(), words.Of(earlier.GetVerdict()), earlier.GetRound()),
			req.GetRun())
	case req.GetComment() != "" && req.GetComment() != earlier.GetComment():
		return nil, errcode.AlreadyEnded.Wrap(
			refusal.New(refusal.ErrState, "%s has already given %s the same verdict in round %d, so your comment "+
				"was not recorded", earlier.GetDecidedBy(), req.GetTask(), earlier.GetRound()),
			req.GetRun())
	}
	return reply, nil
}

// repeated returns the decision on record that req asks for again, or nil.
func repeated(req *heddlev1.DecideApprovalRequest, task *heddlev1.Task) *heddlev1.Attempt {
	// A request that names nothing may be meant for the round that waits, and must not pass for done.
	if req.GetRound() == 0 && req.GetAttempt() == 0 && task.GetState() == heddlev1.TaskState_TASK_STATE_WAITING {
		return nil
	}
	for _, earlier := range slices.Backward(task.GetAttempts()) {
		sameRound := req.GetRound() == 0 || req.GetRound() == earlier.GetRound()
		sameNumber := req.GetAttempt() == 0 || req.GetAttempt() == earlier.GetNumber()
		if earlier.GetDecidedBy() != "" && sameRound && sameNumber {
			return earlier
		}
	}
	return nil
}
