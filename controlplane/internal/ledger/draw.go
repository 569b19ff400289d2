package ledger

import (
	"slices"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how a task gets its producer.

// rosterObstacle says why a runner cannot take the tasks of a class that must
// have a producer.
func (pl *placer) rosterObstacle(r *run, k int, host *runner) string {
	draw := r.work.demands[k].draw
	if !draw.Required {
		return ""
	}
	if err := draw.Check(pl.roster.sorted); err != nil {
		return err.Error()
	}
	return host.whyServesNone(r.classes[k].producers)
}

// drawProducer chooses a task's producer among those that hosts serve. It is nil
// for a task that starts without one. ok is false if the task has to wait.
func (pl *placer) drawProducer(r *run, i int, hosts []*runner) (_ *heddlev1.Producer, ok bool) {
	k := r.classOf(i)
	c, draw, rec := &r.classes[k], r.work.demands[k].draw, r.tasks[i].record
	if !draw.Wanted {
		return nil, true
	}
	producers := c.producers
	if moved := rec.GetFallbacks(); moved > 0 {
		producers = roster.Named(roster.Unalias(r.spec(i).GetFallback()[moved-1], r.work.Plan.GetProfile()), pl.roster.sorted)
	}
	served := servedBy(hosts, producers)
	if len(served) == 0 {
		// A tool then uses a model of its own, and a runner explains a fallback that it lacks.
		return nil, !slices.ContainsFunc(hosts, func(host *runner) bool { return host.checking(producers) })
	}

	available := slices.DeleteFunc(slices.Clone(served), func(p *heddlev1.Producer) bool { return pl.roster.whyOccupied(p) != "" })
	if len(r.spec(i).GetFallback()) > 0 && !slices.ContainsFunc(served, func(p *heddlev1.Producer) bool { return !pl.roster.outOfQuota(p) }) {
		// Only a refusal of its own moves a task along its fallbacks, and paces it.
		available = slices.DeleteFunc(slices.Clone(served), pl.roster.atCap)
	}
	if len(available) == 0 {
		c.producerWait = "waits for a producer: " + explainEach(served, pl.roster.whyOccupied)
		return nil, false
	}
	meetsFloor := func(p *heddlev1.Producer) bool { return roster.Lacks(p.GetStrengths(), draw.Floor) == nil }
	if slices.ContainsFunc(available, meetsFloor) {
		// A full runner is no reason to go below the floor.
		available = slices.DeleteFunc(available, func(p *heddlev1.Producer) bool { return !meetsFloor(p) })
	}
	var offers []roster.Offer
	for _, p := range servedBy(slices.DeleteFunc(slices.Clone(hosts), func(host *runner) bool { return host.free() == 0 }), available) {
		offers = append(offers, roster.Offer{Producer: p, Busy: pl.roster.busy[entryKey(p.GetName())], LastTurn: pl.roster.state(p).lastGrant})
	}
	if len(offers) == 0 {
		return nil, false
	}
	profile, tier := r.work.Plan.GetProfile(), r.spec(i).GetRoute().GetChoice().GetTier()
	wish := roster.Wish{Floor: draw.Floor, Tier: tier, Model: roster.Unalias(profile.GetTiers()[words.Of(tier)], profile), Tried: rec.GetFailedProducers()}
	return offers[roster.Choose(wish, offers)].Producer, true
}

func servedBy(hosts []*runner, producers []*heddlev1.Producer) []*heddlev1.Producer {
	return slices.DeleteFunc(slices.Clone(producers), func(p *heddlev1.Producer) bool {
		return !slices.ContainsFunc(hosts, func(host *runner) bool { return host.serves(p) })
	})
}
