package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file decides what the gateway's answers come to.

const defaultMode = "auto"

var defaultModes = map[string]string{"fast": "eco", "balanced": defaultMode, "deep": "premium"}

// unknownName is one that no gateway has a rule for.
const unknownName = "heddle-asks-for-no-model"

// provider is one of the gateway's. Several may serve one model.
type provider struct {
	Name, Model, Backend string
	Healthy              *bool
	Readiness            struct{ Status string } `json:"request_readiness"`
}

// dropsTools is true of the back ends that never pass an agent's tools on.
func (p provider) dropsTools() bool { return strings.HasPrefix(p.Backend, "google-") }

func (p provider) isUnhealthy() bool { return p.Healthy != nil && !*p.Healthy }

// isKeyless does not go by whether it is called ready, which any one failure ends.
func (p provider) isKeyless() bool {
	return p.Readiness.Status == "missing-key" || p.Readiness.Status == "unresolved-key"
}

// chosen returns the provider that a reply selects, if an agent can work with it.
func (reply routeReply) chosen() (provider, error) {
	switch selected := reply.Selected; {
	case selected == nil:
		return provider{}, fmt.Errorf("the gateway chose %.100q, which it has not loaded", reply.Decision.Provider)
	case !plainName().MatchString(selected.Name):
		return provider{}, fmt.Errorf("the gateway chose %.100q, which is no usable name", selected.Name)
	case selected.dropsTools():
		return provider{}, fmt.Errorf("the gateway chose %s, to which it passes no tools", selected.Name)
	default:
		return *selected, nil
	}
}

func (r *resolver) gatewayMode(tier string) string {
	return cmp.Or(r.req.Profile.GetGatewayModes()[tier], defaultModes[tier])
}

// askMode returns the provider that the gateway picks for one of its modes.
func (r *resolver) askMode(ctx context.Context, mode string) (provider, error) {
	// The gateway's rule for tools outranks a mode, and would give every tier the same model.
	q := question{model: mode, mode: mode, withTools: mode == defaultMode}
	reply, err := r.ask(ctx, q)
	if err != nil {
		return provider{}, err
	}
	if reply.Mode == "" && mode != defaultMode {
		return provider{}, fmt.Errorf("the gateway does not know the mode %s, and would substitute %.100q",
			mode, reply.Decision.Provider)
	}
	if p := reply.Selected; p != nil && (p.dropsTools() || p.isKeyless()) && !q.withTools {
		r.passOver(GatewayProvider, fmt.Errorf("its first choice for %s, %.100q, takes no tools or has no key", mode, p.Name))
		q.withTools = true
		if reply, err = r.ask(ctx, q); err != nil {
			return provider{}, err
		}
	}
	p, err := reply.chosen()
	if err == nil && p.isUnhealthy() {
		err = fmt.Errorf("the gateway chose %s, which it calls unhealthy", p.Name)
	}
	return p, err
}

// askName returns the provider that a name stands for, even if the gateway calls it unhealthy,
// since only a call that succeeds clears that. isMode says that the name left the choice to the gateway.
func (r *resolver) askName(ctx context.Context, name string) (_ provider, isMode bool, _ error) {
	reply, err := r.ask(ctx, question{model: name, withTools: true})
	switch {
	case err != nil:
		return provider{}, false, err
	case reply.Mode != "" || name == defaultMode:
		p, err := r.askMode(ctx, cmp.Or(reply.Mode, name))
		return p, true, err
	case reply.Decision.Layer == "direct" || r.isAlias(ctx, reply):
		p, err := reply.chosen()
		return p, false, err
	}
	// It sends a name that it does not know to its default provider, with no error.
	p, err := r.findByWords(ctx, name)
	if errors.Is(err, errNoMatch) {
		err = fmt.Errorf("the gateway does not know %s, and would substitute %.100q", name, reply.Decision.Provider)
	}
	return p, false, err
}

// isAlias reports whether a fixed rule has answered because of the name that was asked for.
func (r *resolver) isAlias(ctx context.Context, reply routeReply) bool {
	if reply.Decision.Layer != "static" {
		return false
	}
	other, err := postRoute(ctx, r.gatewayURL, question{model: unknownName, withTools: true})
	return err == nil && other.Decision.Rule != reply.Decision.Rule
}

var errNoMatch = errors.New("no provider has that model")

// findByWords returns the provider of the newest model that has a name's words in its id.
func (r *resolver) findByWords(ctx context.Context, name string) (provider, error) {
	all, _ := listProviders(ctx, r.gatewayURL) // Then the name is just not known.
	found := slices.DeleteFunc(all, func(p provider) bool {
		return !roster.HasWords(p.Model, name) || !plainName().MatchString(p.Name) || p.dropsTools() || p.isKeyless()
	})
	// Of those that serve a model, the one that the gateway's owner has called after it is the one meant.
	letters := func(text string) string { return strings.Join(roster.Words(text), "") }
	called := slices.DeleteFunc(slices.Clone(found), func(p provider) bool {
		return !strings.Contains(letters(p.Name), letters(name))
	})
	if len(called) > 0 {
		found = called
	}
	slices.SortStableFunc(found, func(a, b provider) int { return compareCandidates(rank(a.Model, name), rank(b.Model, name)) })
	switch {
	case len(found) == 0:
		return provider{}, errNoMatch
	case len(found) > 1 && len(called) == 0: // To choose would be to choose whose bill it is.
		return provider{}, fmt.Errorf("the gateway has %s under %d providers, such as %s and %s; name one as %s%[3]s",
			name, len(found), found[0].Name, found[1].Name, gatewayPrefix)
	}
	return found[0], nil
}

func (r *resolver) ask(ctx context.Context, q question) (routeReply, error) {
	if r.unreachable != nil {
		return routeReply{}, r.unreachable
	}
	reply, err := postRoute(ctx, r.gatewayURL, q)
	r.unreachable = err
	if err == nil {
		r.record.GatewayReply = reply.String()
		r.out.noteModels(reply.Others...)
	}
	return reply, err
}

// askForProducer has a producer whose server is the gateway call the provider that its model
// stands for there. A server that does not answer as one is left alone.
func (r *resolver) askForProducer(ctx context.Context) error {
	p := r.out.Producer
	own, _ := GatewayAPI(r.req.GatewayURL)
	if api, _ := GatewayAPI(p.GetBaseUrl()); api != own && !roster.LooksLikeGateway(p.GetModel(), p.GetBaseUrl()) {
		return nil
	}
	r.gatewayURL = p.GetBaseUrl()
	r.unreachable = nil
	chosen, isMode, err := r.askName(ctx, strings.TrimPrefix(p.GetModel(), gatewayPrefix))
	switch {
	case r.unreachable != nil:
		return nil
	case err != nil:
		return fmt.Errorf("producer %s: %w", p.GetName(), err)
	}
	r.out.Producer = proto.CloneOf(p)
	r.out.Producer.Model = chosen.Name
	if slices.Contains(p.GetInferred(), "cost") && p.GetCost() == heddlev1.CostClass_COST_CLASS_FREE_LOCAL {
		r.out.Producer.Cost = heddlev1.CostClass_COST_CLASS_PAID_CLOUD // Only the gateway is local.
	}
	r.out.Model = chosen.Name
	r.record.Model = chosen.Name
	r.out.Pinned = r.out.Pinned && !isMode
	r.out.promise(chosen)
	return nil
}
