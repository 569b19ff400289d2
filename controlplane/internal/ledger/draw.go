package ledger

import (
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds how a task gets its producer.

// rosterObstacle says why a runner cannot take the tasks of a class that must
// have a producer.
func (pl *placer) rosterObstacle(r *run, k int, host *runner) string {
	draw := r.work.demands[k].Draw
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
	c := &r.classes[k]
	draw := r.work.demands[k].Draw
	rec := r.tasks[i].record
	if !draw.Wanted {
		return nil, true
	}
	producers := c.producers
	if moved := rec.GetFallbacks(); moved > 0 {
		producers = roster.Named(roster.Unalias(r.spec(i).GetFallback()[moved-1], r.work.Plan.GetProfile()),
			pl.roster.sorted)
	}
	served := servedBy(hosts, producers)
	if len(served) == 0 {
		// A tool then uses a model of its own, and a runner explains a fallback that it lacks.
		return nil, !slices.ContainsFunc(hosts, func(host *runner) bool { return host.checking(producers) })
	}

	standings := make([]schedule.Producer, len(served))
	for n, p := range served {
		hasRoom := slices.ContainsFunc(hosts, func(host *runner) bool { return host.free() > 0 && host.serves(p) })
		standings[n] = pl.roster.standing(p, hasRoom)
	}
	spec, profile := r.spec(i), r.work.Plan.GetProfile()
	tier := spec.GetRoute().GetChoice().GetTier()
	wish := roster.Wish{
		Floor: draw.Floor,
		Tier:  tier,
		Model: roster.Unalias(profile.GetTiers()[words.Of(tier)], profile),
		Tried: rec.GetFailedProducers(),
	}
	chosen, wait := schedule.ChooseProducer(wish, len(spec.GetFallback()) > 0, standings)
	c.producerWait = wait
	return chosen, chosen != nil
}

func servedBy(hosts []*runner, producers []*heddlev1.Producer) []*heddlev1.Producer {
	return slices.DeleteFunc(slices.Clone(producers), func(p *heddlev1.Producer) bool {
		return !slices.ContainsFunc(hosts, func(host *runner) bool { return host.serves(p) })
	})
}
