package attempt

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// resolveModel decides the model of one launch: a panel's member if one is
// given, else the lease's fallback, else the route's choice.
func (a *attempt) resolveModel(ctx context.Context, member string) (resolve.Resolution, error) {
	traits := adapter.TraitsOf(a.tool())
	req := resolve.Request{
		Route: a.task.GetRoute(), Model: a.task.GetModel(), Override: member, Profile: a.lease.GetProfile(), BareNames: traits.BareNames,
		RosterOnly: a.builtin(),
	}
	if member == "" {
		req.Override, req.OverrideKind, req.Producer = a.lease.GetFallbackModel(), "fallback", a.lease.GetProducer()
	}
	if traits.Gateway {
		req.GatewayURL = a.host.GatewayURL
	}
	if traits.Gateway || a.builtin() {
		req.Roster = a.producers
	}
	if traits.Listing != nil {
		req.List = func(ctx context.Context) ([]string, error) { return a.listModels(ctx, traits) }
	}
	resolution, err := resolve.Resolve(ctx, req)
	if ctx.Err() != nil {
		return resolution, context.Cause(ctx)
	}
	// An adapter never overrides a flag, so the record would name a model that did not run.
	if own := traits.ModelIn(a.launchWords()); err == nil && own != "" && !delivers(resolution, req, own) {
		return resolution, faultf(heddlev1.FailureKind_FAILURE_KIND_MODEL,
			"launch_command names the model %s, so %q cannot be delivered; write {{model}} there instead", own, resolution.Routing.GetResolved().GetModel())
	}
	return resolution, blame(heddlev1.FailureKind_FAILURE_KIND_MODEL, err)
}

// delivers reports whether launching with a model carries out a resolution.
func delivers(r resolve.Resolution, req resolve.Request, model string) bool {
	asked := req.Override
	if asked == "" {
		asked = req.Route.GetChoice().GetModel()
	}
	resolved := r.Routing.GetResolved().GetModel()
	return resolved == "" || model == resolved || r.ViaGateway && model == asked
}

// plannedRouting is the record of an attempt that ends before it resolves a model.
func plannedRouting(lease *heddlev1.Lease) *heddlev1.Routing {
	return proto.CloneOf(lease.GetTask().GetRoute().GetRecord())
}
