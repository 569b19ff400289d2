package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxPulls is how many pull requests a controller watches. Further ones get no upkeep.
	MaxPulls      = 10_000
	defaultRounds = 5
	// maxEarlierCommits is how far behind a forge may be.
	maxEarlierCommits = 4
	// maxPushes is how many deliveries in a row may end unconfirmed between two looks.
	maxPushes = 4
)

// Pulls are the open pull requests that runs have delivered. This file has how they come
// to be watched, and upkeep.go what is done about them.
type Pulls struct {
	byRepo map[string]map[uint64]*record.Pull // by repo.Key and number
	count  int
	// off is set on a laptop, where nobody stays to watch.
	off bool

	runs    *Runs
	members *Members
	news    news
	out     *outbox
}

func newPulls(stored []*record.Pull, runs *Runs, members *Members, news news, out *outbox) *Pulls {
	ps := &Pulls{byRepo: map[string]map[uint64]*record.Pull{}, runs: runs, members: members, news: news, out: out}
	for _, p := range stored {
		ps.add(p)
	}
	return ps
}

func (ps *Pulls) add(p *record.Pull) {
	key := repo.Key(p.GetStatus().GetRepo())
	if ps.byRepo[key] == nil {
		ps.byRepo[key] = map[uint64]*record.Pull{}
	}
	ps.byRepo[key][p.GetStatus().GetNumber()] = p
	ps.count++
}

func pullKey(p *record.Pull) []byte {
	return record.PullKey(repo.Key(p.GetStatus().GetRepo()), p.GetStatus().GetNumber())
}

func (ps *Pulls) put(p *record.Pull) {
	p.Version = ps.out.nextVersion(p.GetVersion())
	ps.out.put(record.Table_TABLE_PULLS, pullKey(p), p)
}

func (ps *Pulls) remove(p *record.Pull) {
	key := repo.Key(p.GetStatus().GetRepo())
	delete(ps.byRepo[key], p.GetStatus().GetNumber())
	if len(ps.byRepo[key]) == 0 {
		delete(ps.byRepo, key)
	}
	ps.count--
	ps.out.delete(record.Table_TABLE_PULLS, pullKey(p))
}

// find returns nil for one that is not watched.
func (ps *Pulls) find(url string, number uint64) *record.Pull {
	return ps.byRepo[repo.Key(url)][number]
}

// of returns those of a repository, by number.
func (ps *Pulls) of(url string) []*record.Pull {
	return slices.SortedFunc(maps.Values(ps.byRepo[repo.Key(url)]), func(a, b *record.Pull) int {
		return cmp.Compare(a.GetStatus().GetNumber(), b.GetStatus().GetNumber())
	})
}

func (ps *Pulls) all() (pulls []*record.Pull) {
	for _, key := range slices.Sorted(maps.Keys(ps.byRepo)) {
		pulls = append(pulls, ps.of(key)...)
	}
	return pulls
}

// Repos returns a URL for each repository that has any.
func (ps *Pulls) Repos() (urls []string) {
	for _, key := range slices.Sorted(maps.Keys(ps.byRepo)) {
		urls = append(urls, ps.of(key)[0].GetStatus().GetRepo())
	}
	return urls
}

// List lists them, by repository and number.
func (ps *Pulls) List() (pulls []*heddlev1.PullRequest) {
	for _, p := range ps.all() {
		pulls = append(pulls, proto.CloneOf(p.GetStatus()))
	}
	return pulls
}

// NeededRuns lists the runs that upkeep goes on from, or has yet to tell of.
func (ps *Pulls) NeededRuns() (runs []string) {
	for _, p := range ps.all() {
		if p.GetStatus().GetStopped() == "" {
			runs = append(runs, p.GetStatus().GetRun())
		}
		for _, push := range p.GetPushes() {
			runs = append(runs, push.GetRun())
		}
		for _, reply := range p.GetReplies() {
			if reply.GetRun() != "" {
				runs = append(runs, reply.GetRun())
			}
		}
	}
	return runs
}

// isFor reports whether a run is a round of a pull request, or will push to its branch.
func isFor(run *heddlev1.Run, p *record.Pull) bool {
	pull, deliver := p.GetStatus(), run.GetDeliver()
	return run.GetId() == pull.GetRoundRun() ||
		deliver.GetBranch() == pull.GetBranch() && repo.Key(deliver.GetRepo()) == repo.Key(pull.GetRepo())
}

// noteEnd charges a finished run to the pull request that it was for, and watches one that it has delivered.
func (ps *Pulls) noteEnd(now time.Time, rec *record.Run) {
	run := rec.GetStatus()
	url := cmp.Or(run.GetDeliver().GetRepo(), run.GetWorkspace().GetRepo())
	if ps.off || url == "" {
		return
	}
	delivered := run.GetDelivered()
	pushed := delivered.GetPullRequest() != 0 && delivered.GetCommit() != ""
	// A round whose pull request has been closed meanwhile must not give it a fresh count.
	if pushed && ps.find(url, delivered.GetPullRequest()) == nil && run.GetUpkeepOf() == 0 && ps.count < MaxPulls {
		ps.add(&record.Pull{
			Status: &heddlev1.PullRequest{
				Repo: url, Number: delivered.GetPullRequest(), Branch: run.GetDeliver().GetBranch(),
				Spent: run.GetEarlierUsage(),
			},
			KnownCostUsd: run.GetEarlierUsage().GetCostUsd(),
		})
	}
	for _, p := range ps.of(url) {
		pull := p.GetStatus()
		if !isFor(run, p) {
			continue
		}
		pull.Spent = usage.Sum(pull.GetSpent(), run.GetUsage())
		p.KnownCostUsd += rec.GetKnownCostUsd()
		if pull.GetRoundRun() == run.GetId() {
			queueReply(p, p.GetRound())
			p.Round = nil
			pull.RoundRun = ""
		}
		if pushed && delivered.GetPullRequest() == pull.GetNumber() {
			ps.advance(now, p, rec, delivered.GetCommit())
		}
		ps.put(p)
	}
}

// NotePush remembers what a run is about to push. It may be cancelled or fail before it can
// say that it has, and that commit must not pass for a person's.
func (ps *Pulls) NotePush(runID, commit string) error {
	r := ps.runs.byID[runID]
	if r == nil || r.stopping() {
		return refusal.New(refusal.ErrState, "run %s has been stopped", runID)
	}
	run, push := r.record.GetStatus(), &record.Push{Run: runID, Commit: commit}
	for _, p := range ps.of(run.GetDeliver().GetRepo()) {
		if isFor(run, p) {
			p.Pushes = append(slices.DeleteFunc(p.Pushes, func(o *record.Push) bool { return o.GetCommit() == commit }), push)
			p.Pushes = p.Pushes[max(0, len(p.Pushes)-maxPushes):]
			ps.put(p)
		}
	}
	return nil
}

// advance makes a delivered run the one that upkeep goes on from. The rounds and the spending stay.
func (ps *Pulls) advance(now time.Time, p *record.Pull, rec *record.Run, commit string) {
	run, pull := rec.GetStatus(), p.GetStatus()
	if commit != pull.GetCommit() {
		noteEarlier(p, pull.GetCommit())
		pull.Commit = commit
		p.DeliveredAt = timestamppb.New(now)
	}
	// A forge that lags may yet show a push from before this one, and a later one may have arrived.
	if i := slices.IndexFunc(p.Pushes, func(push *record.Push) bool { return push.GetCommit() == commit }); i >= 0 {
		for _, push := range p.Pushes[:i] {
			noteEarlier(p, push.GetCommit())
		}
		p.Pushes = p.Pushes[i+1:]
	}
	pull.Run = run.GetId()
	pull.Url = cmp.Or(run.GetDelivered().GetUrl(), pull.GetUrl())
	p.Subfolder = run.GetSnapshot().GetSubfolder()
	if run.GetUpkeepOf() != 0 {
		return
	}

	if p.Known != nil {
		p.Known.BaseCommit = "" // A conflict of this run's is a new one, though the base be the same.
	}
	p.Owner = rec.GetOwner()
	pull.Owner = run.GetOwner()
	pull.Trigger = cmp.Or(run.GetTrigger(), pull.GetTrigger())
	pull.Issue = cmp.Or(run.GetIssue(), pull.GetIssue())
	pull.Budget = run.GetBudget()
	pull.MaxRounds = defaultRounds
	if run.GetDeliver().Rounds != nil {
		pull.MaxRounds = run.GetDeliver().GetRounds()
	}
	// The branch is Heddle's again. A cap or a budget that is still used up stops it anew.
	pull.Stopped = ""
	switch {
	case pull.GetMaxRounds() == 0:
		pull.Stopped = "its plan asks for no upkeep"
	case !ps.members.has(p.GetOwner()):
		pull.Stopped = fmt.Sprintf("its owner %s was revoked", pull.GetOwner())
	}
}

func noteEarlier(p *record.Pull, commit string) {
	if commit != "" {
		kept := p.GetEarlierCommits()[:min(len(p.GetEarlierCommits()), maxEarlierCommits-1)]
		p.EarlierCommits = append([]string{commit}, kept...)
	}
}
