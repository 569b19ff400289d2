package api

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxToldBytes   = 8 << 10
	maxTellIDBytes = 64
)

// Tell implements RunService.
func (s *runService) Tell(ctx context.Context, req *heddlev1.TellRequest) (*heddlev1.TellResponse, error) {
	switch {
	case strings.TrimSpace(req.GetText()) == "":
		return nil, refusal.Invalid("the message is empty; say what the agent should know")
	case len(req.GetText()) > maxToldBytes:
		return nil, refusal.Invalid("a message may have at most %d KiB; say it in fewer words", maxToldBytes>>10)
	case len(req.GetRequestId()) > maxTellIDBytes:
		return nil, refusal.Invalid("a request's id may have at most %d bytes", maxTellIDBytes)
	}
	run, task, err := s.runs.Task(req.GetRun(), req.GetTask())
	if err != nil {
		return nil, err
	}
	reply, refused := loop.Decide(s.loop, func(l *ledger.Ledger, now time.Time) (*heddlev1.TellResponse, error) {
		message, err := l.Runs.Tell(now, auth.CallerOf(ctx), req)
		return &heddlev1.TellResponse{Message: message}, err
	})
	if !errors.Is(refused, refusal.ErrState) {
		return reply, refused
	}
	// The task may have ended since the first of two such requests was taken.
	stored, err := s.runs.Status(run, task)
	if earlier := ledger.Repeated(req, stored); err == nil && earlier != nil {
		return &heddlev1.TellResponse{Message: earlier}, nil
	}
	return nil, refused
}
