package ledger

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/upkeep"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file carries out what package upkeep decides about a pull request.

const (
	// maxReplies bounds what piles up while a forge takes no comments. The oldest go.
	maxReplies = 20
	// maxTrouble is how long a pull request that cannot be seen is remembered.
	maxTrouble = 30 * 24 * time.Hour
)

// Watch is a pull request as it stood before a look at its forge.
type Watch struct {
	Pull *record.Pull
	// Busy says that a run for its branch went on, so the look may show a push that is not on record yet.
	Busy bool
}

// Watches returns those of a repository, by number.
func (ps *Pulls) Watches(url string) (watches []Watch) {
	for _, p := range ps.of(url) {
		watches = append(watches, Watch{Pull: proto.CloneOf(p), Busy: ps.busy(p)})
	}
	return watches
}

func (ps *Pulls) busy(p *record.Pull) bool {
	return slices.ContainsFunc(ps.runs.live, func(r *run) bool { return isFor(r.record.GetStatus(), p) })
}

// current returns nil for one that is no longer watched.
func (ps *Pulls) current(w Watch) *record.Pull {
	return ps.find(w.Pull.GetStatus().GetRepo(), w.Pull.GetStatus().GetNumber())
}

// unchanged returns the pull request if nothing of Heddle's has touched it since before the look, or else nil.
func (ps *Pulls) unchanged(w Watch) *record.Pull {
	p := ps.current(w)
	if p == nil || w.Busy || p.GetVersion() != w.Pull.GetVersion() || ps.busy(p) {
		return nil
	}
	return p
}

// BeginRound counts a round against the cap. It belongs in the command that submits its run.
func (ps *Pulls) BeginRound(w Watch, round *upkeep.Round, run string) error {
	p := ps.unchanged(w)
	if p == nil {
		return ErrStale
	}
	pull := p.GetStatus()
	pull.Rounds++
	pull.RoundRun = run
	p.Round = &record.Reply{
		Key: "round-" + run, Text: round.Purpose, Run: run, Round: pull.GetRounds(), Commit: pull.GetCommit(),
	}
	learn(p, round.Cause)
	ps.put(p)
	return nil
}

// ConfirmPush goes on from a run that has ended undelivered, since its commit is on the branch after all.
func (ps *Pulls) ConfirmPush(now time.Time, w Watch, run *record.Run, push *record.Push) {
	if p := ps.unchanged(w); p != nil {
		ps.advance(now, p, run, push.GetCommit())
		if p.GetStatus().GetStopped() == "" {
			queueReply(p, upkeep.Arrived(push))
		}
		ps.put(p)
	}
}

// giveWay cancels a round once somebody's own run is for the same branch. Otherwise the round
// might end later, and push over that.
func (ps *Pulls) giveWay(now time.Time) {
	if ps.count == 0 {
		return
	}
	for _, round := range ps.runs.live {
		status := round.record.GetStatus()
		if status.GetUpkeepOf() == 0 || round.stopping() {
			continue
		}
		p := ps.find(status.GetDeliver().GetRepo(), status.GetUpkeepOf())
		for _, r := range ps.runs.live {
			if p != nil && r != round && isFor(r.record.GetStatus(), p) {
				round.stop(now, heddlev1.RunState_RUN_STATE_CANCELLED, "it gave way to run "+r.id()+" for the same branch", "")
			}
		}
	}
}

// Decline answers a cause that no round can deal with. It counts no round.
func (ps *Pulls) Decline(w Watch, round *upkeep.Round, reason string) {
	if p := ps.unchanged(w); p != nil {
		learn(p, round.Cause)
		queueReply(p, upkeep.Declined(round, reason))
		ps.put(p)
	}
}

func learn(p *record.Pull, cause *record.Cause) {
	p.Known = &record.Cause{
		Reviews:    slices.Concat(p.GetKnown().GetReviews(), cause.GetReviews()),
		RedCommit:  cmp.Or(cause.GetRedCommit(), p.GetKnown().GetRedCommit()),
		BaseCommit: cmp.Or(cause.GetBaseCommit(), p.GetKnown().GetBaseCommit()),
	}
}

func queueReply(p *record.Pull, reply *record.Reply) {
	p.Replies = append(p.Replies, reply)
	p.Replies = p.Replies[max(0, len(p.Replies)-maxReplies):]
}

// Stop ends the upkeep of a pull request. It is still watched, to see it closed.
func (ps *Pulls) Stop(now time.Time, w Watch, reason string) {
	if p := ps.unchanged(w); p != nil {
		ps.stop(now, p, reason)
	}
}

func (ps *Pulls) stop(now time.Time, p *record.Pull, reason string) {
	p.Status.Stopped = reason
	queueReply(p, upkeep.Stopped(p.GetStatus()))
	ps.put(p)
	ps.news.post(now, &record.Notice{PullRequest: p.GetStatus()})
}

func (ps *Pulls) disown(now time.Time, member, reason string) {
	for _, p := range ps.all() {
		if p.GetOwner() == member && p.GetStatus().GetStopped() == "" {
			ps.stop(now, p, reason)
		}
	}
}

// Close forgets a pull request that is merged or closed, and cancels its round.
func (ps *Pulls) Close(now time.Time, w Watch) {
	p := ps.current(w)
	// One that was delivered to since the look may have been opened again.
	if p == nil || p.GetStatus().GetRun() != w.Pull.GetStatus().GetRun() {
		return
	}
	if r := ps.runs.byID[p.GetStatus().GetRoundRun()]; r != nil {
		r.stop(now, heddlev1.RunState_RUN_STATE_CANCELLED, "its pull request was closed", "")
	}
	ps.remove(p)
}

// Replied forgets a reply that has been posted.
func (ps *Pulls) Replied(w Watch, key string) {
	if p := ps.current(w); p != nil {
		p.Replies = slices.DeleteFunc(p.Replies, func(reply *record.Reply) bool { return reply.GetKey() == key })
		ps.put(p)
	}
}

// NoteProblem notes why a pull request cannot be seen or answered, or with an empty problem
// that it can. seen says that its forge has described it.
func (ps *Pulls) NoteProblem(now time.Time, w Watch, problem string, seen bool) {
	p := ps.current(w)
	if p == nil {
		return
	}
	since := p.GetTroubledSince()
	switch {
	case seen:
		since = nil
	case since == nil:
		since = timestamppb.New(now)
	case now.Sub(since.AsTime()) > maxTrouble:
		ps.remove(p)
		return
	}
	if since != p.GetTroubledSince() || !sameProblem(p.GetStatus().GetProblem(), problem) {
		p.TroubledSince = since
		p.Status.Problem = problem
		ps.put(p)
	}
}
