package roster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Wish is what a task would like of its producer. All of it is soft.
type Wish struct {
	Floor []string
	Tier  heddlev1.Tier
	// Model is the one that the profile gives for the tier.
	Model string
	// Tried are the producers that the task has failed on.
	Tried []string
}

// Offer is a producer that could start on the task now.
type Offer struct {
	Producer *heddlev1.Producer
	// Busy counts its attempts, over all runs.
	Busy int
	// LastTurn rises with every task that any producer is given.
	LastTurn uint64
}

// Choose returns the index of the best offer. There must be one.
func Choose(wish Wish, offers []Offer) int {
	producers := make([]*heddlev1.Producer, len(offers))
	for i, offer := range offers {
		producers[i] = offer.Producer
	}
	named := Named(wish.Model, producers)
	// A rank is compared from its start, and lower is better.
	rank := func(o Offer) []int {
		p := o.Producer
		missing, weakness := len(Lacks(p.GetStrengths(), wish.Floor)), 0
		if missing > 0 {
			weakness = -int(p.GetTier())
		}
		return []int{
			missing, slices.Index(wish.Tried, p.GetName()), weakness,
			unless(slices.Contains(named, p)), distance(p.GetTier(), wish.Tier),
			o.Busy, costRank(p.GetCost()), int(o.LastTurn),
		}
	}
	best, bestRank := 0, rank(offers[0])
	for i, offer := range offers {
		if r := rank(offer); slices.Compare(r, bestRank) < 0 {
			best, bestRank = i, r
		}
	}
	return best
}

func unless(condition bool) int {
	if condition {
		return 0
	}
	return 1
}

// costRank takes an unknown cost for an ordinary one.
func costRank(cost heddlev1.CostClass) int {
	return int(cmp.Or(cost, heddlev1.CostClass_COST_CLASS_PAID_CLOUD))
}

// tierOf returns the routing tier that a model's tier stands for.
func tierOf(tier heddlev1.ModelTier) heddlev1.Tier {
	switch {
	case tier <= heddlev1.ModelTier_MODEL_TIER_GENERALIST:
		return heddlev1.Tier_TIER_FAST
	case tier <= heddlev1.ModelTier_MODEL_TIER_TOOL_USING:
		return heddlev1.Tier_TIER_BALANCED
	}
	return heddlev1.Tier_TIER_DEEP
}

func distance(have heddlev1.ModelTier, want heddlev1.Tier) int {
	if want == heddlev1.Tier_TIER_UNSPECIFIED {
		return 0
	}
	gap := int(tierOf(have) - want)
	return max(gap, -gap)
}

// Lacks returns the part of a floor that strengths do not meet.
func Lacks(strengths, floor []string) (missing []string) {
	for _, strength := range floor {
		if !slices.Contains(strengths, strength) {
			missing = append(missing, strength)
		}
	}
	return missing
}

// Shortfall returns the reservation for a model that is below a task's floor, or
// nil. producer is nil for a model that is not from the roster.
func Shortfall(floor []string, producer *heddlev1.Producer, model string) *heddlev1.Reservation {
	who, strengths := cmp.Or(model, "the tool's default model"), Infer(model, "").Strengths
	if producer != nil {
		who, strengths = fmt.Sprintf("producer %s (%s)", producer.GetName(), producer.GetModel()), producer.GetStrengths()
	}
	missing := Lacks(strengths, floor)
	if missing == nil {
		return nil
	}
	return &heddlev1.Reservation{
		Concern: fmt.Sprintf("its floor was not met: it ran on %s, which is not known for %s",
			who, strings.Join(missing, ", ")),
		Suggestion: fmt.Sprintf("check its work, and add a producer that has it "+
			"(`heddle producer add NAME --model ID --base-url URL --strength %s`), "+
			"or raise the cap of one that does",
			strings.Join(missing, " --strength ")),
	}
}
