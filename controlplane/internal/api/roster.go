package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ListProducers implements RosterService.
func (a *API) ListProducers(context.Context, *heddlev1.ListProducersRequest) (*heddlev1.ListProducersResponse, error) {
	return decide(a, func(l *ledger.Ledger, _ time.Time) (*heddlev1.ListProducersResponse, error) {
		return &heddlev1.ListProducersResponse{Producers: l.Producers()}, nil
	})
}

// PutProducer implements RosterService.
func (a *API) PutProducer(ctx context.Context, req *heddlev1.PutProducerRequest) (*heddlev1.PutProducerResponse, error) {
	p, err := roster.Complete(req.GetProducer())
	if err != nil {
		return nil, refusal.Invalid("%v", err)
	}
	return administer(ctx, a, heddlev1.ActKind_ACT_KIND_PRODUCER_PUT, func(l *ledger.Ledger, _ time.Time) (*heddlev1.PutProducerResponse, string, error) {
		put, err := l.PutProducer(p)
		return &heddlev1.PutProducerResponse{Producer: put}, fmt.Sprintf("%s: %s at %s, with the key %s", p.GetName(), p.GetModel(), p.GetBaseUrl(), cmp.Or(p.GetKeyEnv(), "none")), err
	})
}

// RemoveProducer implements RosterService.
func (a *API) RemoveProducer(ctx context.Context, req *heddlev1.RemoveProducerRequest) (*heddlev1.RemoveProducerResponse, error) {
	return administer(ctx, a, heddlev1.ActKind_ACT_KIND_PRODUCER_REMOVED, func(l *ledger.Ledger, _ time.Time) (*heddlev1.RemoveProducerResponse, string, error) {
		return &heddlev1.RemoveProducerResponse{}, req.GetName(), l.RemoveProducer(req.GetName(), req.GetVersion())
	})
}

// checkRoster refuses a plan with a task that no producer could ever run. A task
// that a retry keeps will not run.
func (a *API) checkRoster(s ledger.Submission) error {
	var producers []*heddlev1.Producer
	if err := a.Loop.Inspect(func(l *ledger.Ledger) { producers = l.Roster.List() }); err != nil {
		return err
	}
	for i, task := range s.Work.Specs() {
		if s.Inheritance.GetTasks()[uint32(i)].GetKept() != nil {
			continue
		}
		if err := roster.CheckTask(task, s.Work.Plan.GetProfile(), producers); err != nil {
			return refusal.Invalid("task %s: %v", task.GetId(), err)
		}
	}
	return nil
}
