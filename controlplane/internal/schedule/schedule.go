// Package schedule owns placement policy: what a task demands, which run goes
// next, which runner and producer a task gets, and how long it may wait for a
// runner. Each is a function of its arguments. The ledger gathers those, and acts.
package schedule

import (
	"slices"
)

// Load is how full a runner is.
type Load struct{ Busy, Slots int }

// Free returns the number of slots that a lease could go to.
func (l Load) Free() int { return max(0, l.Slots-l.Busy) }

// OneMachine returns the load of a machine whose runners share it. It has its own slots,
// or those of the runner with the most, since whoever started that says it can bear them.
func OneMachine[R any](slots int, runners []R, load func(R) Load) Load {
	total := Load{Slots: slots}
	for _, runner := range runners {
		total.Busy += load(runner).Busy
		total.Slots = max(total.Slots, load(runner).Slots)
	}
	return total
}

// LeastLoaded returns the runner with the smallest share of its slots in use,
// among those that have a free slot and that accept admits. Ties go to the
// earliest. accept is asked only about a runner that would be the best so far.
func LeastLoaded[R any](runners []R, load func(R) Load, accept func(R) bool) (best R, found bool) {
	var lightest Load
	for _, runner := range runners {
		l := load(runner)
		if l.Free() == 0 || found && l.Busy*lightest.Slots >= lightest.Busy*l.Slots || !accept(runner) {
			continue
		}
		best = runner
		lightest = l
		found = true
		if l.Busy == 0 {
			break
		}
	}
	return best, found
}

// Without returns the choices that are not to be avoided, or all if each is.
func Without[T any](choices []T, avoid func(T) bool) []T {
	if others := slices.DeleteFunc(slices.Clone(choices), avoid); len(others) > 0 {
		return others
	}
	return choices
}

// ForRetry is LeastLoaded for a task that has failed. It takes the runner that the
// task failed on only if no other will do, in case that one was at fault.
func ForRetry[R any](runners []R, load func(R) Load, accept, failedOn func(R) bool) (best R, found bool) {
	best, found = LeastLoaded(runners, load, func(runner R) bool { return !failedOn(runner) && accept(runner) })
	if found {
		return best, true
	}
	return LeastLoaded(runners, load, accept)
}

// Share is how much of the fleet a run has had.
type Share struct {
	// Running counts its attempts that hold leases.
	Running int
	// LastGrant rises with every lease granted, across runs.
	LastGrant uint64
}

// NextRun returns the index of the run that goes next: the one with the
// fewest running attempts, then the one that has waited longest. So a large
// run cannot starve a small one, even on a single slot.
func NextRun[R any](runs []R, share func(R) Share) int {
	next, least := 0, share(runs[0])
	for i, run := range runs {
		if s := share(run); s.Running < least.Running || s.Running == least.Running && s.LastGrant < least.LastGrant {
			next, least = i, s
		}
	}
	return next
}
