package ledger

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file carries out what a contest decides. A task with `candidates` takes its claim and no
// lease, and the run gains a task for each candidate, which lands nothing. When all have ended, the
// task has a Turn with the winner's change, which lands as any that was held.

// contests are the tasks of a run that have to do with candidates, among some that had.
type contests struct {
	// open have a Contest. The list is never changed in place.
	open []int
	// members are the candidates and judges that have not ended.
	members []int
}

// Contestant returns a task's part in a contest, and whose that is. For any other task that is
// nil, and the task itself.
func (w *Work) Contestant(task int) (part *heddlev1.Contestant, source int) {
	if part = w.contestants[task]; part == nil {
		return nil, task
	}
	source, _ = w.Graph.Index(part.GetOf()) // Close has found it.
	return part, source
}

func (w *Work) isContestant(task int) bool { return w.contestants[task] != nil }

func (t *task) hasContest() bool { return t.record.GetContest() != nil && !t.decided }

func (r *run) contestOf(source int) contest {
	return contest{r.work, r.tasks, r.tasks[source].record.GetContest(), r.spec(source).GetPick() != ""}
}

// opensContest reports whether a task's next step is that of its candidates. Work that goes on
// from an earlier change is one agent's.
func (r *run) opensContest(i int) bool {
	rec := r.tasks[i].record
	return r.work.contested[i] && rec.GetAttempts() == 0 && !rec.GetLanded() && rec.GetCheckpointSha256() == "" &&
		rec.GetTurn() == nil
}

func (r *run) openContest(i int, now time.Time) {
	parts := make([]*heddlev1.Contestant, len(r.spec(i).GetCandidates()))
	held := &record.Contest{}
	for n := range parts {
		parts[n] = &heddlev1.Contestant{Of: r.taskID(i), Candidate: uint32(n + 1)}
		held.Candidates = append(held.Candidates, uint32(len(r.tasks)+n))
	}
	r.recordOf(i).Contest = held
	r.waitFor(i, now, forDependency)
	r.addContestants(i, parts, now)
}

func (r *run) addContestants(source int, parts []*heddlev1.Contestant, now time.Time) {
	r.writeTask(source, heddlev1.TaskState_TASK_STATE_WAITING)
	records, reasons := map[int]*record.Task{}, map[int]string{}
	for n, part := range parts {
		id := plan.ContestantID(part, func(id string) bool {
			_, taken := r.work.Graph.Index(id)
			return taken
		})
		records[len(r.tasks)+n] = &record.Task{Status: &heddlev1.Task{Id: id, Contestant: part}}
		reasons[len(r.tasks)+n] = "for the candidates of " + part.GetOf()
	}
	r.addClosing(records, reasons, now)
}

// findContests follows a new scheduler, and tells it who holds a claim for others.
func (r *run) findContests() {
	r.contests = contests{}
	if len(r.work.contestants) == 0 {
		return
	}
	for i := range r.tasks {
		if r.tasks[i].hasContest() {
			r.scheduler.Hold(i)
			r.contests.open = append(r.contests.open, i)
		} else if r.work.isContestant(i) && !r.tasks[i].decided {
			r.contests.members = append(r.contests.members, i)
		}
	}
}

// withContests lists the tasks that have one. The list is never changed in place.
func (r *run) withContests() []int {
	ended := func(i int) bool { return !r.tasks[i].hasContest() }
	if slices.ContainsFunc(r.contests.open, ended) {
		r.contests.open = slices.DeleteFunc(slices.Clone(r.contests.open), ended)
	}
	return r.contests.open
}

// advanceContests takes each as far as its members' ends allow.
func (r *run) advanceContests(now time.Time) {
	if r.stopping() {
		return
	}
	r.contests.members = slices.DeleteFunc(r.contests.members, func(i int) bool { return r.tasks[i].decided })
	for _, i := range r.contests.members {
		if _, source := r.work.Contestant(i); !slices.Contains(r.contestOf(source).members(), i) {
			r.dismiss(i, now, fmt.Sprintf("stopped, since %s no longer waits for it", r.taskID(source)))
		}
	}
	for _, i := range r.withContests() {
		r.advanceContest(i, now)
	}
}

func (r *run) advanceContest(i int, now time.Time) {
	c, rec := r.contestOf(i), r.recordOf(i)
	switch ruling := c.rule(); {
	case ruling.failure != "":
		r.endTask(i, now, heddlev1.TaskState_TASK_STATE_FAILED, ruling.failure)
	case ruling.callJudge:
		rec.Contest.Judge = uint32(len(r.tasks))
		r.addContestants(i, []*heddlev1.Contestant{{Of: r.taskID(i)}}, now)
	case ruling.winner != 0:
		for _, other := range c.members() {
			r.dismiss(other, now, fmt.Sprintf("stopped, since %s passed first", r.taskID(ruling.winner)))
		}
		// Until then the claim stays, so that what the others leave fits the head, and is kept on record.
		if c.over() {
			r.crown(i, ruling, now)
		}
	}
}

// dismiss stops a contestant, unless it has ended or is about to.
func (r *run) dismiss(i int, now time.Time, reason string) {
	switch t := &r.tasks[i]; {
	case t.decided:
	case t.lease == nil:
		r.endTask(i, now, heddlev1.TaskState_TASK_STATE_CANCELLED, reason)
	case !t.lease.stopping():
		r.leases.cancel(t.lease, now, reason, false)
	}
}

// crown gives a task its Turn with the winner's change.
func (r *run) crown(i int, ruling ruling, now time.Time) {
	rec, offer := r.recordOf(i), r.tasks[ruling.winner].record.GetOffer()
	rec.Contest = nil
	rec.Status.Winner = r.taskID(ruling.winner)
	if ruling.doubt != nil {
		addReservation(rec.GetStatus(), ruling.doubt)
	}
	r.hold(i, proto.CloneOf(offer.GetWork()), offer.GetShared())
	next := tryAgain(0)
	next.wait = heddlev1.WaitKind_WAIT_KIND_SCOPE
	r.requeue(i, now, next)
}

// notePart keeps what a contestant's successful attempt has made.
func (r *run) notePart(i int, attempt *record.Attempt, report Report) {
	part, source := r.work.Contestant(i)
	rec, c := r.recordOf(i), r.contestOf(source)
	if part.GetCandidate() == 0 {
		if ballot, _ := c.ballot(); int(report.Result.GetPick()) <= len(ballot) {
			rec.Picked = uint32(ballot[report.Result.GetPick()-1])
		}
		return
	}
	rec.Offer = &record.Offer{Work: attempt, Shared: report.Shared}
	// Should the run end before the contest does, a retry goes on from work that has passed.
	if of := r.tasks[source].record; report.Changed != nil && of.GetCheckpointSha256() == "" &&
		slices.Contains(c.members(), i) {
		of.CheckpointSha256 = changesetOf(attempt.GetStatus())
		r.writeTask(source, heddlev1.TaskState_TASK_STATE_WAITING)
	}
}

// offersFor returns the changesets that a task chooses among, if it is a judge.
func (r *run) offersFor(i int) []string {
	part, source := r.work.Contestant(i)
	if part == nil || part.GetCandidate() != 0 {
		return nil
	}
	_, changesets := r.contestOf(source).ballot()
	return changesets
}

// hasRival reports whether a runner is at work on another candidate of the same task.
func (r *run) hasRival(i int, host *runner) bool {
	_, source := r.work.Contestant(i)
	return slices.ContainsFunc(r.tasks[source].record.GetContest().GetCandidates(), func(other uint32) bool {
		held := r.tasks[other].lease
		return held != nil && held.host == host
	})
}
