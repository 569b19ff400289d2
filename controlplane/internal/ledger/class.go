package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// class is the state of the tasks of a run that have one demand.
type class struct {
	// able are the connected runners that could take such a task, given a slot.
	able []*runner
	// vacant are those of them that had a free slot at the dispatch numbered vacantAt.
	vacant   []*runner
	vacantAt uint64
	// resolved has each runner's answer about the class's real paths.
	resolved map[StreamID]*resolution
	// claimWait is why real paths were last found taken.
	claimWait string
	// producers are those of the roster that its tasks may have, and producerWait
	// is why none was last found available.
	producers    []*heddlev1.Producer
	producerWait string

	holdups holdups

	clock schedule.QueueClock
	// announced says that this stranding is in the journal.
	announced bool
	// alarm is when the queue will next be looked at.
	alarm time.Time

	ready int
	// queue has the ready tasks, oldest first, among entries that are out of date.
	queue []queued
}

type queued struct {
	task      int
	readiness uint32
	// clock is what the class's clock showed when the task became ready.
	clock time.Duration
}

// withRoom returns the able runners that had a free slot when this dispatch first
// asked. In a busy fleet they are few, so placing a task does not look at them all.
func (c *class) withRoom(dispatch uint64) []*runner {
	if c.vacantAt != dispatch {
		c.vacant, c.vacantAt = c.vacant[:0], dispatch
		for _, host := range c.able {
			if host.free() > 0 {
				c.vacant = append(c.vacant, host)
			}
		}
	}
	return c.vacant
}

// wait is what kept the class's last task from a free slot. Its Reason may be empty.
func (c *class) wait() Wait {
	if c.claimWait != "" {
		return Wait{heddlev1.WaitKind_WAIT_KIND_CLAIM, c.claimWait}
	}
	return Wait{heddlev1.WaitKind_WAIT_KIND_PRODUCER, c.producerWait}
}

func (r *run) classOf(task int) int { return r.work.classOf(task, r.tasks[task].record) }

// demandOf is that of a task's next or running attempt.
func (r *run) demandOf(task int) *demand { return &r.work.demands[r.classOf(task)] }

func (r *run) unready(i int) {
	if t := &r.tasks[i]; t.ready {
		t.ready = false
		r.classes[r.classOf(i)].ready--
	}
}

// oldest returns the class's task that has been ready for longest.
func (r *run) oldest(c *class) (queued, bool) {
	for ; len(c.queue) > 0; c.queue = c.queue[1:] {
		if head, t := c.queue[0], r.tasks[c.queue[0].task]; t.ready && t.readiness == head.readiness {
			return head, true
		}
	}
	return queued{}, false
}

// review brings a run's classes up to date with the fleet and with the
// tasks that have become ready.
func (pl *placer) review(r *run, now time.Time) {
	if r.reviewed != pl.fleet.version {
		r.reviewed = pl.fleet.version
		pl.askOwnRunner(r)
		for k, d := range r.work.demands {
			if d.Placed() {
				pl.findAble(r, k, now)
			}
		}
	}
	var later []int
	for len(r.newlyReady) > 0 {
		i := r.newlyReady[0]
		r.newlyReady = r.newlyReady[1:]
		t, k := &r.tasks[i], r.classOf(i)
		if t.decided || t.ready || t.lease != nil || !r.isReady(i) {
			continue
		}
		if ends := r.endsUnleased(i); ends || r.heldBack(i) {
			switch {
			// What it waited for may be a kept task that is not stored yet.
			case pl.out.full() || r.record.GetInheritanceSha256() != "":
				later = append(later, i)
			case ends:
				r.creditMover(i, now)
				r.endUnleased(i, now)
			default:
				r.pauseAtLimit(i, now)
			}
			continue
		}
		c := &r.classes[k]
		r.noteReady(i, now)
		t.ready = true
		t.readiness++
		c.ready++
		if r.work.demands[k].Approval {
			r.askApproval(i, now)
			continue
		}
		c.queue = append(c.queue, queued{i, t.readiness, c.clock.Read(now)})
		pl.watchQueue(r, k, now)
	}
	r.newlyReady = later
}

// findAble works out who could take a class's tasks.
func (pl *placer) findAble(r *run, k int, now time.Time) {
	c := &r.classes[k]
	c.able = c.able[:0]
	c.producers = r.work.demands[k].Draw.Eligible(pl.roster.sorted)
	for _, host := range pl.fleet.online {
		if r.fits(k, host) && pl.obstacle(r, k, host) == "" {
			c.able = append(c.able, host)
		}
	}
	if stranded := len(c.able) == 0; stranded != c.clock.Stranded() {
		c.clock = c.clock.Set(stranded, now)
		c.announced = false
		c.noteHoldup(now)
		r.scheduler.SetRunnable(k, !stranded)
	}
	pl.watchQueue(r, k, now)
}

// obstacle says why a runner that fits a class cannot take it now.
func (pl *placer) obstacle(r *run, k int, host *runner) string {
	return cmp.Or(r.lastingObstacle(k, host), host.withdrawn[r.work.demands[k].Need.Tool], pl.rosterObstacle(r, k, host))
}

// lastingObstacle is one that does not pass by itself.
func (r *run) lastingObstacle(k int, host *runner) string {
	return cmp.Or(
		r.work.demands[k].Unmet(host.record.GetHello().GetFeatures()),
		r.work.demands[k].Refused(host.record.GetHello().GetSandbox()),
		host.problem(),
		r.classes[k].resolved[host.stream].problem(),
	)
}

// fits reports whether host is the kind of runner that a class needs, well or not.
func (r *run) fits(k int, host *runner) bool {
	hello := host.record.GetHello()
	own := hello.GetOnlyRun() != ""
	if own && hello.GetOnlyRun() != r.id() {
		return false
	}
	d := &r.work.demands[k]
	return r.supply.allows(d, own) && d.Need.MetBy(hello) && (d.Repo == "" || r.supply.grants(hello, d.Repo))
}

// watchQueue says that a stranded class waits, and sets the alarm for the
// queue_timeout of its oldest task.
func (pl *placer) watchQueue(r *run, k int, now time.Time) {
	c := &r.classes[k]
	head, waiting := r.oldest(c)
	if !waiting || !c.clock.Stranded() {
		return
	}
	if !c.announced && !pl.startingUp(r, k) {
		c.announced = true
		r.journalWait(head.task, now, heddlev1.WaitKind_WAIT_KIND_RUNNER, "waits for "+pl.missingRunner(r, k))
	}
	due := now.Add(c.clock.Left(head.clock, r.work.demands[k].QueueTimeout, now))
	if pl.hopeless(r, k) {
		due = now
	}
	if c.alarm.IsZero() || due.Before(c.alarm) {
		c.alarm = due
		r.later(due, func(r *run, now time.Time) {
			if c := &r.classes[k]; c.alarm.Equal(due) {
				c.alarm = time.Time{}
				pl.expireQueue(r, k, now)
			}
		})
	}
}

// startingUp reports that the class waits only for a runner's first answers, which is no news.
func (pl *placer) startingUp(r *run, k int) bool {
	checking := func(host *runner) bool { return r.fits(k, host) && host.checking(r.classes[k].producers) }
	return r.supply.starting(r) || r.work.demands[k].Draw.Required && slices.ContainsFunc(pl.fleet.online, checking)
}

// hopeless reports that waiting cannot help the class.
func (pl *placer) hopeless(r *run, k int) bool {
	return r.supply.exhausted(r, &r.work.demands[k]) && !pl.startingUp(r, k)
}

// expireQueue fails the tasks that nobody has been able to take for too long.
func (pl *placer) expireQueue(r *run, k int, now time.Time) {
	c, limit := &r.classes[k], r.work.demands[k].QueueTimeout
	if r.reviewed != pl.fleet.version {
		return // The review that follows may find a runner, and sets the alarm again if not.
	}
	for c.clock.Stranded() && !pl.out.full() {
		head, waiting := r.oldest(c)
		if !waiting {
			return
		}
		switch missing := pl.missingRunner(r, k); {
		case pl.hopeless(r, k):
			r.endTask(head.task, now, heddlev1.TaskState_TASK_STATE_FAILED,
				"this machine cannot run it: it needs "+missing)
		case c.clock.Left(head.clock, limit, now) <= 0:
			r.endTask(head.task, now, heddlev1.TaskState_TASK_STATE_FAILED,
				fmt.Sprintf("waited %v (queue_timeout) for %s", limit, missing))
		default:
			pl.watchQueue(r, k, now)
			return
		}
	}
	r.reviewed = 0 // The Change is full; the next review goes on from here.
}

// missingRunner says what runner a stranded class needs, and why the nearest will not do.
func (pl *placer) missingRunner(r *run, k int) string {
	need := r.supply.describe(r, &r.work.demands[k])
	nearest := slices.IndexFunc(pl.fleet.online, func(host *runner) bool { return r.fits(k, host) })
	switch {
	case nearest >= 0:
		host := pl.fleet.online[nearest]
		return fmt.Sprintf("%s that can take it (%s: %s)", need, host.name(), pl.obstacle(r, k, host))
	case len(pl.fleet.online) == 0:
		return need + " (none is connected)"
	}
	return need
}
