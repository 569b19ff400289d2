package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/routing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Conclude records what ran. served is from the Watcher, reported is the model
// that the tool's stream named, and launched says that a tool which refuses
// unknown models had the model on its command line and answered.
//
// Another model than the resolved one is a reservation, and an error if that was pinned.
func Conclude(r *Resolution, served []string, reported string, launched bool) error {
	ran, agreed := evidence(r, served, reported, launched)
	r.Routing.Ran = ran
	if agreed {
		return nil
	}
	wanted := cmp.Or(r.models[r.promised], r.Routing.GetResolved().GetModel(), r.Model)
	advice := "check why " + wanted + " was unavailable"
	r.Reservations = append(r.Reservations, &heddlev1.Reservation{
		Concern:    fmt.Sprintf("%s answered in place of %s", ran.GetModel(), wanted),
		Suggestion: advice,
	})
	// A server may have a name of its own for the model, such as its file's.
	if r.Pinned && (r.Producer == nil || ran.GetServedBy() != "") {
		return fmt.Errorf("%s answered in place of the pinned model %s; %s, or pin another model",
			ran.GetModel(), wanted, advice)
	}
	return nil
}

func evidence(r *Resolution, served []string, reported string, launched bool) (ran *heddlev1.RanModel, agreed bool) {
	report := func(model string) *heddlev1.RanModel {
		return &heddlev1.RanModel{Model: model, Evidence: heddlev1.Evidence_EVIDENCE_REPORTED}
	}
	switch {
	case len(served) > 0:
		// One call that another model served is enough to make the work partly that one's.
		other := slices.IndexFunc(served, func(provider string) bool { return !r.isPromised(provider) })
		provider := served[max(other, 0)]
		ran = report(cmp.Or(r.models[provider], gatewayPrefix+provider))
		ran.ServedBy = gatewayPrefix + provider
		return ran, other < 0
	case r.ViaGateway || r.promised != "" || strings.HasPrefix(r.Model, gatewayPrefix):
		// The tool knows only what it asked the gateway for.
		return nil, true
	case reported != "":
		return report(reported), r.Model == "" || routing.Answers(r.Model, reported)
	case launched && r.Model != "":
		return &heddlev1.RanModel{Model: r.Model, Evidence: heddlev1.Evidence_EVIDENCE_LAUNCHED}, true
	}
	return nil, true
}

// isPromised reports whether one of the gateway's providers has the model that was delivered.
func (r *Resolution) isPromised(provider string) bool {
	if r.promised == "" { // The gateway was not known for one, and so was not asked.
		return r.Model == defaultMode || routing.Answers(r.Model, provider)
	}
	model, known := r.models[provider]
	return provider == r.promised || known && routing.Identity(model) == routing.Identity(r.models[r.promised])
}
