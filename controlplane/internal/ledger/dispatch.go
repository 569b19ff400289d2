package ledger

import (
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
)

// dispatch grants leases until no run can place another task.
func (l *Ledger) dispatch(now time.Time) {
	if l.freeSlots == 0 {
		return
	}
	l.dispatches++
	var contenders []*run
	for _, r := range l.runs {
		if !r.stopping() && r.record.GetInheritanceSha256() == "" && r.counts().GetWaiting() > 0 {
			contenders = append(contenders, r)
		}
	}
	for len(contenders) > 0 && l.freeSlots > 0 && !l.out.full() {
		turn := schedule.NextRun(contenders, func(r *run) schedule.Share {
			return schedule.Share{Running: int(r.counts().GetRunning()), LastTurn: r.lastTurn}
		})
		r := contenders[turn]
		if batch := r.scheduler.Next(1, func(task int) bool { return l.place(r, task, now) }); len(batch) == 0 {
			contenders = slices.Delete(contenders, turn, turn+1)
		}
	}
}

// place leases a task to the least loaded runner that can take it now.
func (l *Ledger) place(r *run, i int, now time.Time) bool {
	k := r.classOf(i)
	c, candidates := &r.classes[k], r.candidates(i)
	c.claimWait, c.producerWait = "", ""
	if p, ok := l.drawProducer(r, i, candidates); ok {
		if len(candidates) == len(c.able) {
			candidates = c.withRoom(l.dispatches)
		}
		choose := func(notKey string) (*runner, bool) {
			return schedule.LeastLoaded(candidates, (*runner).load, func(host *runner) bool {
				return host.record.GetKey() != notKey && (p == nil || host.serves(p)) && (!r.work.demands[k].needsResolving() || l.mayClaim(r, k, host))
			})
		}
		// A retry prefers another runner, in case the first was at fault.
		failedOn := r.tasks[i].record.GetLastRunner()
		host, found := choose(failedOn)
		if !found && failedOn != "" {
			host, found = choose("")
		}
		if found {
			l.grant(r, i, host, p, now)
			return true
		}
	}
	if wait, t := c.wait(), &r.tasks[i]; wait.Reason != "" && !t.toldOfWait {
		t.toldOfWait = true
		l.journalWait(r, i, now, wait.Kind, wait.Reason)
	}
	return false
}

// candidates are the able runners that have not handed the task back or refused it, or all
// of them if each has. One whose disk is too small for this checkout is well
// and idle, and would otherwise be first in line every time.
func (r *run) candidates(i int) []*runner {
	able, declinedBy := r.classes[r.classOf(i)].able, r.tasks[i].declinedBy
	refusedBy := r.tasks[i].record.GetRefusedBy()
	if len(declinedBy)+len(refusedBy) == 0 {
		return able
	}
	if others := slices.DeleteFunc(slices.Clone(able), func(host *runner) bool {
		return slices.Contains(declinedBy, host) || slices.Contains(refusedBy, host.record.GetKey())
	}); len(others) > 0 {
		return others
	}
	return able
}
