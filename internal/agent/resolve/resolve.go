// Package resolve owns the last step of routing, on the host that runs a task:
// it turns a tier or a bare name into the model to deliver, and afterwards
// decides what is known to have run. It starts no process.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// GatewayProvider is the provider of a model that the gateway serves, as in
// "faigate/ID". A tool's inline config must declare the gateway under this name.
const GatewayProvider = "faigate"

const gatewayPrefix = GatewayProvider + "/"

// Request is what one attempt's model is decided from.
type Request struct {
	// Route may be nil.
	Route *heddlev1.Route
	// Model is the task's own, and is read only when Route is nil.
	Model string
	// Override is a fallback or a panel's model. It is pinned, and replaces the route's choice.
	Override string
	// OverrideKind is the adjustment to record: "fallback", or empty for a panel.
	OverrideKind string
	Profile      *heddlev1.Profile
	// GatewayURL is FAIGATE_BASE_URL. Leave it empty where there is no gateway,
	// and for a tool that cannot be pointed at one.
	GatewayURL string
	// Producer is the one that the controller chose, if it did.
	Producer *heddlev1.Producer
	// Roster has the producers that this host can serve to the tool.
	Roster []*heddlev1.Producer
	// RosterOnly says that there is no tool, so only a producer or the gateway can serve a model.
	RosterOnly bool
	// AnyProducer says that one of the Roster will do if nothing is chosen.
	AnyProducer bool
	// BareNames says that the tool takes names such as "sonnet" itself.
	BareNames bool
	// List returns the tool's own listing of "provider/model". It is nil if the tool has none.
	List func(context.Context) ([]string, error)
}

// Resolution is the decision for one attempt.
type Resolution struct {
	// Routing is the route's record with this host's part. Conclude adds `ran`.
	Routing *heddlev1.Routing
	// Model is what to deliver. Empty means the tool's own default.
	Model string
	// ViaGateway says that Model is a name at the gateway, without GatewayProvider before it.
	ViaGateway bool
	// Producer is set if Model is that one's.
	Producer *heddlev1.Producer
	Pinned   bool
	// Reservations name no task.
	Reservations []*heddlev1.Reservation

	// promised is the provider that the gateway said would serve Model, and models has
	// the model of each that it has named.
	promised string
	models   map[string]string
}

// ServedModel returns the id of the model behind Model, which at the gateway is only a provider's name.
func (r Resolution) ServedModel() string { return cmp.Or(r.models[r.promised], r.Model) }

// AtGateway reports whether the gateway has said who will serve Model, be it for a producer or not.
func (r Resolution) AtGateway() bool { return r.promised != "" }

// Served returns the producer with ServedModel as its model, which is what a price and a window go by.
// It is nil if there is neither a producer nor the gateway.
func (r Resolution) Served() *heddlev1.Producer {
	if !r.AtGateway() {
		return r.Producer
	}
	p := proto.CloneOf(cmp.Or(r.Producer, &heddlev1.Producer{}))
	p.Model = r.ServedModel()
	return p
}

func (r *Resolution) promise(p provider) {
	r.promised = p.Name
	r.noteModels(p)
}

func (r *Resolution) noteModels(providers ...provider) {
	if r.models == nil {
		r.models = map[string]string{}
	}
	for _, p := range providers {
		if plainName().MatchString(p.Model) {
			r.models[p.Name] = p.Model
		}
	}
}

// Resolve decides the model. Routing is set beside an error too, and then says
// which sources were tried.
func Resolve(ctx context.Context, req Request) (Resolution, error) {
	route := routeOf(req)
	r := resolver{req: req, gatewayURL: req.GatewayURL, record: &heddlev1.ResolvedModel{Tier: route.GetChoice().GetTier()}}
	r.out = Resolution{Routing: route.Record, Pinned: route.GetPinned()}
	r.out.Routing.Resolved = r.record

	var err error
	switch choice := route.GetChoice(); {
	case req.Producer != nil:
		r.deliverProducer(req.Producer)
	case choice.GetModel() != "":
		// The adapter never overrides a flag, so nothing may translate such a model.
		r.verbatim = route.GetSource() == "launch_command"
		err = r.name(ctx, choice.GetModel(), route.GetSource())
	case choice.GetTier() != heddlev1.Tier_TIER_UNSPECIFIED:
		err = r.tier(ctx, words.Of(choice.GetTier()), route.GetRoleModel())
	case req.AnyProducer && r.producerOfTier(heddlev1.Tier_TIER_UNSPECIFIED):
	default:
		r.deliver("", "tool")
	}
	if err == nil && r.out.Producer != nil {
		err = r.askForProducer(ctx)
	}
	if err == nil && req.RosterOnly && r.out.Producer == nil && !r.out.ViaGateway {
		err = fmt.Errorf("neither a producer with a key on this host nor a gateway serves %s; "+
			"add one with `heddle setup`", cmp.Or(r.out.Model, describe(route.GetChoice())))
	}
	// A question that was cut short is not the gateway's or the tool's fault.
	return r.out, cmp.Or(ctx.Err(), err)
}

// routeOf returns a copy of the route with the override applied.
func routeOf(req Request) *heddlev1.Route {
	route := proto.CloneOf(req.Route)
	if route == nil {
		route = &heddlev1.Route{Choice: &heddlev1.ModelChoice{Model: req.Model}, Source: "task", Pinned: req.Model != ""}
	}
	if route.Record == nil {
		route.Record = &heddlev1.Routing{
			Mode: heddlev1.RoutingMode_ROUTING_MODE_PIN, Requested: proto.CloneOf(route.GetChoice()),
		}
	}
	if req.Override == "" {
		return route
	}
	record, choice := route.Record, route.GetChoice()
	if req.OverrideKind == "" {
		// The plan asked for each of a panel's models, so nothing moved.
		record.Requested, record.Adjustments = &heddlev1.ModelChoice{Model: req.Override}, nil
	} else if from := describe(choice); from != req.Override {
		record.Adjustments = append(record.Adjustments, &heddlev1.Adjustment{
			Kind: req.OverrideKind, From: from, To: req.Override,
		})
	}
	route.Choice = &heddlev1.ModelChoice{Model: req.Override}
	route.Source = cmp.Or(req.OverrideKind, "panel")
	route.Pinned = true
	return route
}

func describe(choice *heddlev1.ModelChoice) string {
	if choice.GetTier() == heddlev1.Tier_TIER_UNSPECIFIED {
		return cmp.Or(choice.GetModel(), "the tool's default")
	}
	return cmp.Or(choice.GetModel(), words.Of(choice.GetTier()))
}

type resolver struct {
	req      Request
	out      Resolution
	record   *heddlev1.ResolvedModel
	verbatim bool
	// gatewayURL is the request's, until a producer names another.
	gatewayURL string
	// unreachable keeps a second question from waiting for a gateway that the first did not reach.
	unreachable error
}

func (r *resolver) deliver(model, source string) {
	r.out.Model, r.record.Model, r.record.Source = model, model, source
}

func (r *resolver) deliverViaGateway(model string, p provider) {
	r.deliver(gatewayPrefix+model, GatewayProvider)
	r.out.Model = model
	r.out.ViaGateway = true
	r.out.promise(p)
}

func (r *resolver) passOver(source string, why error) {
	if line := source + ": " + why.Error(); !slices.Contains(r.record.PassedOver, line) {
		r.record.PassedOver = append(r.record.PassedOver, line)
	}
}

func (r *resolver) tier(ctx context.Context, tier, roleModel string) error {
	if model := r.req.Profile.GetTiers()[tier]; model != "" {
		return r.name(ctx, model, "tiers")
	}
	r.passOver("tiers", fmt.Errorf("the profile names no model for %s", tier))

	provider, err := r.askMode(ctx, r.gatewayMode(tier))
	if err == nil {
		r.deliverViaGateway(provider.Name, provider)
		return nil
	}
	r.passOver(GatewayProvider, err)
	if r.producerOfTier(r.record.GetTier()) {
		return nil
	}

	if r.req.GatewayURL != "" || r.out.Routing.GetMode() != heddlev1.RoutingMode_ROUTING_MODE_PIN {
		r.out.Reservations = append(r.out.Reservations, &heddlev1.Reservation{
			Concern: fmt.Sprintf("no model for the %s tier (%v), so %s stood in",
				tier, err, cmp.Or(roleModel, "the tool's default")),
			Suggestion: fmt.Sprintf("add `tiers: {%s: PROVIDER/MODEL}` to the profile, add a producer, "+
				"or give the runner a working FAIGATE_BASE_URL", tier),
		})
	}
	if roleModel != "" {
		return r.name(ctx, roleModel, "role")
	}
	r.passOver("role", errors.New("it names no model"))
	r.deliver("", "tool")
	return nil
}

func (r *resolver) name(ctx context.Context, name, source string) error {
	if alias := r.req.Profile.GetAliases()[name]; alias != "" && !r.verbatim {
		name, source = alias, "aliases"
	}
	if r.req.RosterOnly && r.producerNamed(name) == nil {
		return nil
	}
	if id, ok := strings.CutPrefix(name, gatewayPrefix); ok {
		return r.gatewayModel(ctx, id, source)
	}
	if r.verbatim || r.req.BareNames || strings.Contains(name, "/") {
		r.deliver(name, source)
		return nil
	}
	if source != "aliases" {
		r.passOver("aliases", fmt.Errorf("the profile has none for %s", name))
	}
	if r.producerNamed(name) == nil {
		return nil
	}
	provider, isMode, err := r.askName(ctx, name)
	if err == nil {
		r.out.Pinned = r.out.Pinned && !isMode
		r.deliverViaGateway(provider.Name, provider)
		return nil
	}
	r.passOver(GatewayProvider, err)
	if r.req.RosterOnly {
		r.deliver(name, source)
		return nil
	}
	return r.listed(ctx, name)
}

// gatewayModel resolves "faigate/ID", where ID is a model or one of the gateway's modes.
func (r *resolver) gatewayModel(ctx context.Context, id, source string) error {
	provider, isMode, err := r.askName(ctx, id)
	// A mode leaves the choice to the gateway, so there is no model to hold it to.
	r.out.Pinned = r.out.Pinned && !isMode
	switch {
	case errors.Is(err, errNoGateway):
		r.passOver(GatewayProvider, fmt.Errorf("%w, so the tool's own config must know it", err))
		r.deliver(gatewayPrefix+id, source)
	case err != nil:
		r.passOver(GatewayProvider, err)
		return fmt.Errorf("model %s%s is not confirmed: %w; check the gateway at this runner's FAIGATE_BASE_URL, "+
			"or name another model", gatewayPrefix, id, err)
	case r.verbatim: // The tool asks by this name, so the gateway must know it as it stands.
		r.deliverViaGateway(id, provider)
	default:
		r.deliverViaGateway(provider.Name, provider)
	}
	return nil
}

func (r *resolver) listed(ctx context.Context, name string) error {
	listing, err := []string(nil), errors.New("the tool has none")
	if r.req.List != nil {
		listing, err = r.req.List(ctx)
	}
	if err != nil {
		r.passOver("listing", err)
		return fmt.Errorf("cannot look up model %q in the tool's listing: %w; %s",
			name, err, aliasAdvice(name, "PROVIDER/MODEL"))
	}
	matches, err := match(name, listing)
	if err != nil {
		r.passOver("listing", fmt.Errorf("no single provider has %s", name))
		return err
	}
	r.deliver(matches[0], "listing")
	r.record.OtherMatches = matches[1:min(len(matches), 1+maxCandidates)]
	if strings.HasPrefix(matches[0], gatewayPrefix) && r.req.GatewayURL != "" {
		return r.gatewayModel(ctx, strings.TrimPrefix(matches[0], gatewayPrefix), "listing")
	}
	return nil
}
