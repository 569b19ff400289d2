package ledger

import (
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Census is how things stand.
type Census struct {
	Runs, Running int
	Waiting       map[heddlev1.WaitKind]int
	// Slots counts those of the runners that are online and take work.
	Slots, Online, Offline int
	Quarantined            int
}

// Census counts. It looks at every task of every unfinished run.
func (l *Ledger) Census() Census {
	c := Census{Runs: len(l.Runs.live), Running: len(l.Leases.byID), Waiting: map[heddlev1.WaitKind]int{}}
	for _, r := range l.Runs.live {
		for i := range r.tasks {
			if r.tasks[i].state == heddlev1.TaskState_TASK_STATE_WAITING {
				c.Waiting[r.waitKind(i)]++
			}
		}
	}
	for _, host := range l.Fleet.byKey {
		if !host.connected() {
			c.Offline++
			continue
		}
		c.Online++
		if host.problem() == "" {
			c.Slots += host.load().Slots
		}
	}
	for _, claim := range l.claims.byID {
		if claim.GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
			c.Quarantined++
		}
	}
	return c
}
