package resolve

import (
	"cmp"
	"fmt"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// InHarness returns the record of a task that a harness did with a model of its
// own choosing. reported is empty if it did not say which.
func InHarness(
	route *heddlev1.Route, profile *heddlev1.Profile, reported string,
) (*heddlev1.Routing, []*heddlev1.Reservation) {
	route = routeOf(Request{Route: route})
	record, choice := route.GetRecord(), route.GetChoice()
	tierModel := profile.GetTiers()[words.Of(choice.GetTier())]
	wanted := roster.Unalias(cmp.Or(choice.GetModel(), tierModel, route.GetRoleModel()), profile)
	record.Resolved = &heddlev1.ResolvedModel{Tier: choice.GetTier(), Source: "harness"}
	if reported == "" {
		return record, nil
	}
	record.Ran = &heddlev1.RanModel{Model: reported, Evidence: heddlev1.Evidence_EVIDENCE_REPORTED}
	if wanted == "" || routing.Answers(wanted, reported) {
		return record, nil
	}
	return record, []*heddlev1.Reservation{{
		Concern:    fmt.Sprintf("the harness did it with %s, and role %s asks for %s", reported, record.GetRole(), wanted),
		Suggestion: "give the role a tool, or run with --in-place producer, to have its own model do it",
	}}
}
