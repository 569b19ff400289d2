package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Producer is how a producer stands that some able runner serves.
type Producer struct {
	roster.Offer
	// Cooling is the error that keeps it from new work, until CoolsUntil.
	Cooling    string
	CoolsUntil time.Time
	// OutOfQuota says that this error is a quota's.
	OutOfQuota bool
	// HasRoom says that a runner which serves it has a free slot.
	HasRoom bool
}

func (p Producer) atCap() bool    { return p.Busy >= int(p.Producer.GetCap()) }
func (p Producer) occupied() bool { return p.Cooling != "" || p.atCap() }

func (p Producer) whyOccupied() string {
	name := p.Producer.GetName()
	if p.Cooling != "" {
		return fmt.Sprintf("%s cools down until %s (%s)", name, p.CoolsUntil.UTC().Format(time.RFC3339), p.Cooling)
	}
	return fmt.Sprintf("%s is at its cap of %d", name, p.Producer.GetCap())
}

// ChooseProducer returns a task's producer, or nil if the task has to wait. wait
// then says why, unless all that it lacks is a slot.
func ChooseProducer(wish roster.Wish, hasFallback bool, served []Producer) (chosen *heddlev1.Producer, wait string) {
	unavailable := Producer.occupied
	if hasFallback && !slices.ContainsFunc(served, func(p Producer) bool { return !p.OutOfQuota }) {
		// Only a refusal of its own moves a task along its fallbacks, and paces it.
		unavailable = Producer.atCap
	}
	available := slices.DeleteFunc(slices.Clone(served), unavailable)
	if len(available) == 0 {
		return nil, "waits for a producer: " + ExplainEach(served, Producer.whyOccupied)
	}
	// This comes before the slots, since a full runner is no reason to go below the floor.
	available = Without(available, func(p Producer) bool {
		return roster.Lacks(p.Producer.GetStrengths(), wish.Floor) != nil
	})
	var offers []roster.Offer
	for _, p := range available {
		if p.HasRoom {
			offers = append(offers, p.Offer)
		}
	}
	if len(offers) == 0 {
		return nil, ""
	}
	return offers[roster.Choose(wish, offers)].Producer, ""
}

// ExplainEach joins what is said of the first few producers.
func ExplainEach[P any](producers []P, explain func(P) string) string {
	const shown = 8
	var parts []string
	for _, p := range producers[:min(len(producers), shown)] {
		parts = append(parts, explain(p))
	}
	if len(producers) > shown {
		parts = append(parts, "and "+words.Count(len(producers)-shown, "more producer"))
	}
	return strings.Join(parts, "; ")
}
