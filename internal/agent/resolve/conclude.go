package resolve

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/roster"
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
	wanted := cmp.Or(r.Routing.GetResolved().GetModel(), r.Model)
	advice := "check why " + wanted + " was unavailable"
	r.Reservations = append(r.Reservations, &heddlev1.Reservation{
		Concern:    fmt.Sprintf("%s answered in place of %s", ran.GetModel(), wanted),
		Suggestion: advice,
	})
	// A server may have a name of its own for the model, such as its file's.
	if r.Pinned && (r.Producer == nil || strings.HasPrefix(ran.GetModel(), gatewayPrefix)) {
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
		// One call that another provider served is enough to make the work partly that one's.
		promised := cmp.Or(r.promised, r.Model)
		other := slices.IndexFunc(served, func(provider string) bool { return provider != promised })
		return report(gatewayPrefix + served[max(other, 0)]), other < 0
	case r.Producer != nil && strings.HasPrefix(reported, gatewayPrefix):
		isMode := slices.Contains(slices.Collect(maps.Values(defaultModes)), r.Model)
		return report(reported), isMode || sameModel(r.Model, reported)
	case r.ViaGateway || strings.HasPrefix(r.Model, gatewayPrefix):
		// The tool knows only what it asked the gateway for.
		return nil, true
	case reported != "":
		return report(reported), r.Model == "" || sameModel(r.Model, reported)
	case launched && r.Model != "":
		return &heddlev1.RanModel{Model: r.Model, Evidence: heddlev1.Evidence_EVIDENCE_LAUNCHED}, true
	}
	return nil, true
}

// decoration is what a tool or a provider adds to a model's name: a date, or a context size in brackets.
var decoration = regexp.MustCompile(`([-@](\d{8}|\d{4}-\d\d-\d\d|latest))?(\[\w+\])?$`)

// sameModel reports whether a tool's name for the model that answered fits the
// one delivered. A name without a number, such as "sonnet", stands for a family.
func sameModel(delivered, reported string) bool {
	plain := func(model string) string { return decoration.ReplaceAllString(lastSegment(model), "") }
	if !strings.ContainsAny(plain(delivered), "0123456789") {
		return roster.HasWords(reported, plain(delivered))
	}
	return strings.EqualFold(lastSegment(delivered), lastSegment(reported)) ||
		strings.EqualFold(plain(delivered), plain(reported)) && !dated.MatchString(delivered)
}

var dated = regexp.MustCompile(`\d{8}|\d{4}-\d\d-\d\d`)
