package resolve

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const rosterSource = "roster"

func (r *resolver) deliverProducer(p *heddlev1.Producer) {
	r.deliver(p.GetModel(), rosterSource)
	r.out.Producer = p
}

// producerNamed delivers the producer that a name stands for, the newest model first.
func (r *resolver) producerNamed(name string) error {
	named := roster.Named(name, r.req.Roster)
	if named == nil {
		err := fmt.Errorf("no producer that this runner can serve has the model %s", name)
		r.passOver(rosterSource, err)
		return err
	}
	slices.SortStableFunc(named, func(a, b *heddlev1.Producer) int {
		return compareCandidates(rank(a.GetModel(), name), rank(b.GetModel(), name))
	})
	r.deliverProducer(named[0])
	for _, other := range named[1:min(len(named), 1+maxCandidates)] {
		r.record.OtherMatches = append(r.record.OtherMatches, other.GetModel())
	}
	return nil
}

// producerOfTier delivers the producer that is nearest to a tier. Only the
// controller knows their loads, so equals are chosen at random.
func (r *resolver) producerOfTier(tier heddlev1.Tier) bool {
	if len(r.req.Roster) == 0 {
		r.passOver(rosterSource, errors.New("it has no producer that this runner can serve to the tool"))
		return false
	}
	offers := make([]roster.Offer, len(r.req.Roster))
	for i, p := range r.req.Roster {
		offers[i] = roster.Offer{Producer: p, LastTurn: uint64(rand.Uint32())}
	}
	r.deliverProducer(offers[roster.Choose(roster.Wish{Tier: tier}, offers)].Producer)
	return true
}
