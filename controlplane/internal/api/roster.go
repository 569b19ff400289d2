package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type rosterService struct {
	heddlev1.UnimplementedRosterServiceServer
	loop  *loop.Loop
	admin admin
}

// ListProducers implements RosterService.
func (s *rosterService) ListProducers(
	context.Context, *heddlev1.ListProducersRequest,
) (*heddlev1.ListProducersResponse, error) {
	return loop.Decide(s.loop, func(l *ledger.Ledger, _ time.Time) (*heddlev1.ListProducersResponse, error) {
		return &heddlev1.ListProducersResponse{Producers: l.Producers()}, nil
	})
}

// PutProducer implements RosterService.
func (s *rosterService) PutProducer(
	ctx context.Context, req *heddlev1.PutProducerRequest,
) (*heddlev1.PutProducerResponse, error) {
	p, err := roster.Complete(req.GetProducer())
	if err != nil {
		return nil, refusal.Invalid("%v", err)
	}
	return administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_PRODUCER_PUT,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.PutProducerResponse, string, error) {
			if err := l.Limits.CheckRoster(auth.CallerOf(ctx)); err != nil {
				return nil, "", err
			}
			put, err := l.PutProducer(p)
			return &heddlev1.PutProducerResponse{Producer: put}, fmt.Sprintf("%s: %s at %s, with the key %s, %s",
				p.GetName(), p.GetModel(), p.GetBaseUrl(), cmp.Or(p.GetKeyEnv(), "none"), pricing(p)), err
		})
}

// pricing is in the history because limits in dollars go by it.
func pricing(p *heddlev1.Producer) string {
	price := p.GetPrice()
	if price == nil {
		return "cost " + roster.DescribeCost(p)
	}
	text := fmt.Sprintf("price %g,%g", price.GetInput(), price.GetOutput())
	if price.CacheRead != nil {
		text += fmt.Sprintf(", cached %g,%g", price.GetCacheRead(), price.GetCacheWrite())
	}
	return text
}

// RemoveProducer implements RosterService.
func (s *rosterService) RemoveProducer(
	ctx context.Context, req *heddlev1.RemoveProducerRequest,
) (*heddlev1.RemoveProducerResponse, error) {
	return administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_PRODUCER_REMOVED,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.RemoveProducerResponse, string, error) {
			return &heddlev1.RemoveProducerResponse{}, req.GetName(), l.RemoveProducer(req.GetName(), req.GetVersion())
		})
}
