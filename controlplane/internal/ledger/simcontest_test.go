package ledger

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds candidates in the simulation.

func (w *world) letCompete(tasks []*heddlev1.TaskSpec) {
	for _, task := range tasks {
		relative, absolute := scope.Scope(task.GetWrites()).Split()
		if !isAgent(task) || task.GetRole() != "" || task.GetPlans() || relative == nil || absolute != nil || !w.chance(3) {
			continue
		}
		for range 2 + w.rng.IntN(2) {
			task.Candidates = append(task.Candidates, &heddlev1.Candidate{})
		}
		task.Pick = pick(w, "", "the best")
	}
}

// checkContestant holds promises 1 and 2 for a candidate or a judge: it works only under its task's claim.
func (w *world) checkContestant(run *diskRun, work *Work, i int) {
	_, source := work.Contestant(i)
	members := contest{Contest: run.tasks[source].GetContest()}.members()
	if lease := run.tasks[i].GetLease(); lease != nil && lease.GetCancelled() == "" {
		if !slices.Contains(members, i) {
			w.fatalf("%v runs, and %v does not hold the claim for it", run.tasks[i], run.tasks[source])
		}
		w.checkNeeds(run, work, source)
	}
	if slices.ContainsFunc(run.landings, func(l *heddlev1.Landing) bool { return l.GetTask() == work.taskID(i) }) {
		w.fatalf("%v has landed by itself", run.tasks[i])
	}
	for part, what := range map[string]string{"passed first": "loser stopped", "no longer waits": "contest called off"} {
		if strings.Contains(run.tasks[i].GetStatus().GetReason(), part) {
			w.seen[what]++
		}
	}
}

// checkWinner holds that a change which is merged for another task is that of its candidate, and the
// one that its judge has chosen.
func (w *world) checkWinner(merge *heddlev1.Lease) {
	change := merge.GetCheckpointSha256()
	part := w.truth.leases[change].GetTask().GetContestant()
	if part == nil {
		return
	}
	w.seen["winner merged"]++
	if part.GetOf() != merge.GetTask().GetId() {
		w.fatalf("%v merges the change of %v", merge, part)
	}
	for id, chosen := range w.truth.picks {
		counts := w.disk.byID(w.truth.leases[id].GetRun()).attempts[id]
		if counts == nil || counts.GetStatus().GetFailure() != nil || !slices.Contains(w.truth.leases[id].GetOffers(), change) {
			continue
		}
		w.seen["judge obeyed"]++
		if chosen != change {
			w.fatalf("%v merges another change than %s, which its judge chose", merge, chosen)
		}
	}
}

// choose has a judge pick one of its offers, which must all have passed.
func (w *world) choose(lease *heddlev1.Lease, result *heddlev1.AttemptResult) {
	offers := lease.GetOffers()
	if len(offers) == 0 {
		return
	}
	if len(offers) == 1 || slices.ContainsFunc(offers, func(id string) bool { return !w.truth.succeeded[id] }) {
		w.fatalf("%v is asked to choose among what has not passed, or has no choice", lease)
	}
	n := w.rng.IntN(len(offers))
	result.Pick = uint32(n + 1)
	w.truth.picks[lease.GetAttempt()] = offers[n]
}
