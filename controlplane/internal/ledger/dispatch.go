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
		if !r.scheduler.Offers() && len(r.turns) == 0 {
			continue
		}
		// What review has put off may be a task that ends without a lease.
		if !r.stopping() && r.mayLease() && len(r.newlyReady) == 0 && r.counts().GetWaiting() > 0 {
			contenders = append(contenders, r)
		}
	}
	for len(contenders) > 0 && pl.fleet.freeSlots > 0 && !pl.out.full() {
		if crowded(pl.runs.supply) {
			tellOfCrowd(contenders, now)
			return
		}
		next := schedule.NextRun(contenders, func(r *run) schedule.Share {
			return schedule.Share{Running: int(r.counts().GetRunning()), LastGrant: r.lastGrant}
		})
		r := contenders[next]
		if pl.placeTurn(r, now) {
			continue
		}
		batch := r.scheduler.Next(1, func(task int) bool { return pl.place(r, task, now) })
		if len(batch) == 0 {
			contenders = slices.Delete(contenders, next, next+1)
		} else if r.opensContest(batch[0]) {
			r.openContest(batch[0], now)
			pl.review(r, now)
		}
	}
}

// tellOfCrowd says once, in the journal of each run that has nothing running, why that is.
func tellOfCrowd(runs []*run, now time.Time) {
	for _, r := range runs {
		if r.toldOfCrowd || r.counts().GetRunning() > 0 {
			continue
		}
		for k := range r.classes {
			c := &r.classes[k]
			if head, waiting := r.oldest(c); waiting && len(c.able) > 0 {
				r.toldOfCrowd = true
				wait := r.crowdWait()
				r.journalWait(head.task, now, wait.Kind, wait.Reason)
				break
			}
		}
	}
}

// place leases a task to the least loaded runner that can take it now. One that opens a contest
// gets no lease: the free slot is for its first candidate.
func (pl *placer) place(r *run, i int, now time.Time) bool {
	c := &r.classes[r.classOf(i)]
	c.claimWait, c.producerWait = "", ""
	defer func(k int) { r.classes[k].noteHoldup(now) }(r.classOf(i))
	hosts := r.eligible(i)
	if p, ok := pl.drawProducer(r, i, hosts); ok {
		if host, found := pl.chooseRunner(r, i, hosts, p); found {
			if r.opensContest(i) {
				r.noteStart(i, now)
			} else {
				pl.grant(r, i, host, p, now)
			}
			return true
		}
	}
	t := &r.tasks[i]
	if wait := c.wait(); wait.Reason != "" && !t.toldOfWait {
		t.toldOfWait = true
		r.journalWait(i, now, wait.Kind, wait.Reason)
	}
	return false
}

// chooseRunner finds one that serves p, unless that is nil, and where the task's real paths are free.
func (pl *placer) chooseRunner(r *run, i int, hosts []*runner, p *heddlev1.Producer) (*runner, bool) {
	k := r.classOf(i)
	if c := &r.classes[k]; len(hosts) == len(c.able) {
		hosts = c.withRoom(pl.dispatches)
	}
	claims := r.work.demands[k].NeedsResolving()
	accept := func(host *runner) bool {
		return (p == nil || host.serves(p)) && (!claims || pl.mayClaim(r, k, host))
	}
	last := r.tasks[i].record.GetLastRunner()
	if last == "" && !r.work.isContestant(i) {
		return schedule.LeastLoaded(hosts, (*runner).load, accept)
	}
	return schedule.ForRetry(hosts, (*runner).load, accept, func(host *runner) bool {
		return host.record.GetKey() == last || r.hasRival(i, host)
	})
}

// eligible are the able runners that have not handed the task back or refused it, or all
// of them if each has. One whose disk is too small for this checkout is well
// and idle, and would otherwise be first in line every time.
func (r *run) eligible(i int) []*runner {
	able := r.classes[r.classOf(i)].able
	declinedBy := r.tasks[i].declinedBy
	refusedBy := r.tasks[i].record.GetRefusedBy()
	if len(declinedBy)+len(refusedBy) == 0 {
		return able
	}
	return schedule.Without(able, func(host *runner) bool {
		return slices.Contains(declinedBy, host) || slices.Contains(refusedBy, host.record.GetKey())
	})
}

// grant takes a lease and its claims, in one Change. p may be nil.
func (pl *placer) grant(r *run, i int, host *runner, p *heddlev1.Producer, now time.Time) {
	pl.grants++
	r.lastGrant = pl.grants
	if p != nil {
		pl.roster.state(p).lastGrant = pl.grants
	}
	k := r.classOf(i)
	delay := now.Sub(r.tasks[i].waiting.since)
	held := pl.leases.open(r, i, host, now, func(rec *record.Lease) {
		rec.Attempt.Producer = p.GetName()
		if len(r.work.demands[k].RealPaths) > 0 {
			rec.RealPaths = r.classes[k].resolved[host.stream].answer.GetPaths()
		}
	})
	pl.claims.take(held, host.machine(), now)
	pl.out.granted = append(pl.out.granted, Grant{r.id(), r.taskID(i), held.id(), host.name(), delay})
	message := held.message()
	message.Producer = p
	pl.out.sendLease(host.stream, message)
}
