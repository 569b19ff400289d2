package api

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/trigger"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var errLaptop = errcode.NotListening.Wrap(refusal.New(refusal.ErrState,
	"triggers need a deployed controller, since a laptop's leaves when no run is under way"))

type triggerService struct {
	heddlev1.UnimplementedTriggerServiceServer
	loop   *loop.Loop
	admin  admin
	keeper *trigger.Keeper
	laptop bool
}

// ListTriggers implements TriggerService.
func (s *triggerService) ListTriggers(
	_ context.Context, req *heddlev1.ListTriggersRequest,
) (*heddlev1.ListTriggersResponse, error) {
	triggers, next, err := listPage(s.loop, req.GetPageToken(), func(l *ledger.Ledger) []*heddlev1.Trigger {
		return l.Triggers.List()
	})
	return &heddlev1.ListTriggersResponse{Triggers: triggers, NextPageToken: next}, err
}

// ListPullRequests implements TriggerService.
func (s *triggerService) ListPullRequests(
	_ context.Context, req *heddlev1.ListPullRequestsRequest,
) (*heddlev1.ListPullRequestsResponse, error) {
	pulls, next, err := listPage(s.loop, req.GetPageToken(), func(l *ledger.Ledger) []*heddlev1.PullRequest {
		return l.Pulls.List()
	})
	return &heddlev1.ListPullRequestsResponse{PullRequests: pulls, NextPageToken: next}, err
}

// AddTrigger implements TriggerService.
func (s *triggerService) AddTrigger(
	ctx context.Context, req *heddlev1.AddTriggerRequest,
) (*heddlev1.AddTriggerResponse, error) {
	if s.laptop {
		return nil, errLaptop
	}
	caller, spec := auth.CallerOf(ctx), req.GetSpec()
	warnings, err := s.keeper.Try(ctx, caller, spec)
	if err != nil {
		return nil, err
	}
	defer s.keeper.Reschedule()
	added, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_TRIGGER_ADDED,
		func(l *ledger.Ledger, now time.Time) (*heddlev1.Trigger, string, error) {
			next, err := trigger.NextTime(spec, now)
			if err != nil {
				return nil, "", err
			}
			added, err := l.Triggers.Add(now, caller, spec, next)
			return added, fmt.Sprintf("%s: %s of %s, on %q", spec.GetName(), spec.GetPlanPath(), spec.GetRepo(),
				spec.GetCron()+spec.GetIssueLabel()), err
		})
	return &heddlev1.AddTriggerResponse{Trigger: added, Warnings: warnings}, err
}

// FireTrigger implements TriggerService.
func (s *triggerService) FireTrigger(
	ctx context.Context, req *heddlev1.FireTriggerRequest,
) (*heddlev1.FireTriggerResponse, error) {
	if s.laptop {
		return nil, errLaptop
	}
	run, err := s.keeper.Fire(ctx, auth.CallerOf(ctx), req)
	return &heddlev1.FireTriggerResponse{Run: run}, err
}

// PauseTrigger implements TriggerService.
func (s *triggerService) PauseTrigger(
	ctx context.Context, req *heddlev1.PauseTriggerRequest,
) (*heddlev1.PauseTriggerResponse, error) {
	caller, kind := auth.CallerOf(ctx), heddlev1.ActKind_ACT_KIND_TRIGGER_RESUMED
	if req.GetPaused() {
		kind = heddlev1.ActKind_ACT_KIND_TRIGGER_PAUSED
	}
	defer s.keeper.Reschedule()
	changed, err := administer(ctx, s.admin, kind, func(l *ledger.Ledger, now time.Time) (*heddlev1.Trigger, string, error) {
		t, err := l.Triggers.Usable(caller, req.GetName())
		var next time.Time
		if err == nil && !req.GetPaused() {
			next, err = trigger.NextTime(t.GetStatus().GetSpec(), now)
		}
		if err != nil {
			return nil, "", err
		}
		changed, err := l.Triggers.Pause(caller, req.GetName(), req.GetPaused(), next)
		return changed, changed.GetSpec().GetName(), err
	})
	return &heddlev1.PauseTriggerResponse{Trigger: changed}, err
}

// RemoveTrigger implements TriggerService.
func (s *triggerService) RemoveTrigger(
	ctx context.Context, req *heddlev1.RemoveTriggerRequest,
) (*heddlev1.RemoveTriggerResponse, error) {
	removed, err := administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_TRIGGER_REMOVED,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.Trigger, string, error) {
			removed, err := l.Triggers.Remove(auth.CallerOf(ctx), req.GetName())
			return removed, removed.GetSpec().GetName(), err
		})
	return &heddlev1.RemoveTriggerResponse{Trigger: removed}, err
}
