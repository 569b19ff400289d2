package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// Models is what a host can deliver.
type Models struct {
	// GatewayURL is the runner's FAIGATE_BASE_URL, or empty.
	GatewayURL string
	// Producers are those that have their key here, and can be reached.
	Producers []*heddlev1.Producer
	Listings  *Listings
}

// resolve decides the model of one launch: a panel's member if one is given, else
// the lease's fallback, else the route's choice.
func (m Models) resolve(
	ctx context.Context, lease *heddlev1.Lease, tool Tool, member string, list lister,
) (resolve.Resolution, error) {
	task, traits := lease.GetTask(), adapter.TraitsOf(tool.Adapter())
	req := resolve.Request{
		Route:       task.GetRoute(),
		Model:       task.GetModel(),
		Override:    member,
		Profile:     lease.GetProfile(),
		BareNames:   traits.BareNames,
		RosterOnly:  tool.builtin() || traits.NeedsEndpoint,
		AnyProducer: traits.NeedsEndpoint,
	}
	if member == "" {
		req.Override = lease.GetFallbackModel()
		req.OverrideKind = "fallback"
		req.Producer = lease.GetProducer()
	}
	if traits.Gateway {
		req.GatewayURL = m.GatewayURL
	}
	if traits.Gateway || tool.builtin() {
		req.Roster = m.Producers
	}
	if traits.Listing != nil {
		// A project may declare models too, and so may the task's variables.
		// A read-only task gets less of the project's config.
		key := fmt.Sprintf("%q %q %q %t", tool.Name, lease.GetRun(), task.GetEnv(), readOnly(lease))
		req.List = func(ctx context.Context) ([]string, error) { return m.Listings.get(ctx, key, list) }
	}
	resolution, err := resolve.Resolve(ctx, req)
	if ctx.Err() != nil {
		return resolution, context.Cause(ctx)
	}
	// An adapter never overrides a flag, so the record would name a model that did not run.
	if own := traits.ModelIn(tool.ownWords()); err == nil && own != "" && !delivers(resolution, req, own) {
		return resolution, fault.New(fault.Model,
			"launch_command names the model %s, so %q cannot be delivered; write {{model}} there instead",
			own, resolution.Routing.GetResolved().GetModel())
	}
	return resolution, fault.Blame(fault.Model, err)
}

// delivers reports whether launching with a model carries out a resolution.
func delivers(r resolve.Resolution, req resolve.Request, model string) bool {
	asked := cmp.Or(req.Override, req.Route.GetChoice().GetModel())
	resolved := r.Routing.GetResolved().GetModel()
	return resolved == "" || model == resolved || r.ViaGateway && model == asked
}
