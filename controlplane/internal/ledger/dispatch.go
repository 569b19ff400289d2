package ledger

import (
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// placer gives ready tasks to runners. It gathers what package schedule decides
// on, and carries the decisions out.
type placer struct {
	// grants counts the leases granted, which tells who had one longest ago.
	grants uint64
	// dispatches counts the calls of dispatch. During one, no slot becomes free.
	dispatches uint64

	runs   *Runs
	leases *Leases
	fleet  *Fleet
	roster *Roster
	claims *claims
	out    *outbox
}

// dispatch grants leases until no run can place another task.
func (pl *placer) dispatch(now time.Time) {
	if pl.claims.newlyQuarantined {
		pl.claims.newlyQuarantined = false
		pl.retellClaimWaits()
	}
	if pl.fleet.freeSlots == 0 {
		return
	}
	pl.dispatches++
	var contenders []*run
	for _, r := range pl.runs.live {
		if !r.stopping() && r.record.GetInheritanceSha256() == "" && r.counts().GetWaiting() > 0 {
			contenders = append(contenders, r)
		}
	}
	for len(contenders) > 0 && pl.fleet.freeSlots > 0 && !pl.out.full() {
		turn := schedule.NextRun(contenders, func(r *run) schedule.Share {
			return schedule.Share{Running: int(r.counts().GetRunning()), LastTurn: r.lastGrant}
		})
		r := contenders[turn]
		if batch := r.scheduler.Next(1, func(task int) bool { return pl.place(r, task, now) }); len(batch) == 0 {
			contenders = slices.Delete(contenders, turn, turn+1)
		}
	}
}

// place leases a task to the least loaded runner that can take it now.
func (pl *placer) place(r *run, i int, now time.Time) bool {
	k := r.classOf(i)
	c, candidates := &r.classes[k], r.candidates(i)
	c.claimWait, c.producerWait = "", ""
	if p, ok := pl.drawProducer(r, i, candidates); ok {
		if len(candidates) == len(c.able) {
			candidates = c.withRoom(pl.dispatches)
		}
		choose := func(notKey string) (*runner, bool) {
			return schedule.LeastLoaded(candidates, (*runner).load, func(host *runner) bool {
				return host.record.GetKey() != notKey && (p == nil || host.serves(p)) && (!r.work.demands[k].needsResolving() || pl.mayClaim(r, k, host))
			})
		}
		// A retry prefers another runner, in case the first was at fault.
		failedOn := r.tasks[i].record.GetLastRunner()
		host, found := choose(failedOn)
		if !found && failedOn != "" {
			host, found = choose("")
		}
		if found {
			pl.grant(r, i, host, p, now)
			return true
		}
	}
	if wait, t := c.wait(), &r.tasks[i]; wait.Reason != "" && !t.toldOfWait {
		t.toldOfWait = true
		r.journalWait(i, now, wait.Kind, wait.Reason)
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

// grant takes a lease and its claims, in one Change. p may be nil.
func (pl *placer) grant(r *run, i int, host *runner, p *heddlev1.Producer, now time.Time) {
	pl.grants++
	r.lastGrant = pl.grants
	if p != nil {
		pl.roster.state(p).lastGrant = pl.grants
	}
	k := r.classOf(i)
	held := pl.leases.open(r, i, host, now, func(rec *record.Lease) {
		rec.Attempt.Producer = p.GetName()
		if len(r.work.demands[k].realPaths) > 0 {
			rec.RealPaths = r.classes[k].resolved[host.stream].answer.GetPaths()
		}
	})
	pl.claims.take(held, host.machine(), now)
	pl.out.granted = append(pl.out.granted, Grant{r.id(), r.taskID(i), held.id(), host.name(), now.Sub(r.tasks[i].readySince)})
	message := held.message()
	message.Producer = p
	pl.out.sendLease(host.stream, message)
}
