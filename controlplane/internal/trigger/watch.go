package trigger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// tolerated is how many looks in a row may fail unreported, as when a runner restarts.
const tolerated = 1

// looks is what a term remembers of its looks at each repository.
type looks struct {
	mu     sync.Mutex
	byRepo map[string]*lookState // by repo.Key
}

type lookState struct {
	underWay bool
	// failures counts the latest looks that had a problem.
	failures int
	// reported says that the ledger has heard of some look.
	reported bool
}

// begin returns those of the repositories at which no look is under way, and forgets all others.
func (ls *looks) begin(urls map[string]string) (begun []string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.byRepo, func(key string, state *lookState) bool { return urls[key] == "" && !state.underWay })
	for key, url := range urls {
		state := cmp.Or(ls.byRepo[key], &lookState{})
		ls.byRepo[key] = state
		if !state.underWay {
			state.underWay = true
			begun = append(begun, url)
		}
	}
	return begun
}

// count returns whether the ledger is to hear how a look went.
func (ls *looks) count(url string, failed bool) (report bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	state := ls.byRepo[repo.Key(url)]
	state.failures++
	if !failed {
		state.failures = 0
	}
	return !failed || state.failures > tolerated
}

func (ls *looks) end(url string, reported bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	state := ls.byRepo[repo.Key(url)]
	state.underWay = false
	state.reported = state.reported || reported
}

// known reports whether the ledger knows as much of a repository as this term can find out.
func (ls *looks) known(url string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	state := ls.byRepo[repo.Key(url)]
	return state != nil && state.reported
}

// keepWatch looks at each repository once an interval, until ctx ends. One that is slow holds up no other.
func (k *Keeper) keepWatch(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	ticker := time.NewTicker(k.Poll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		urls := map[string]string{}
		labels := map[string][]*record.Trigger{}
		if k.Loop.Do(func(l *ledger.Ledger, now time.Time) {
			l.Triggers.NoteStalls(now)
			for _, url := range l.Pulls.Repos() {
				urls[repo.Key(url)] = url
			}
			for _, t := range l.Triggers.Labels() {
				url := t.GetStatus().GetSpec().GetRepo()
				urls[repo.Key(url)] = url
				labels[repo.Key(url)] = append(labels[repo.Key(url)], t)
			}
		}) != nil {
			return
		}
		for _, url := range k.looks.begin(urls) {
			group.Go(func() { k.looks.end(url, k.poll(ctx, url, labels[repo.Key(url)])) })
		}
	}
}

func (k *Keeper) watches(url string) (watches []ledger.Watch) {
	k.note(func(l *ledger.Ledger, _ time.Time) { watches = l.Pulls.Watches(url) })
	return watches
}

// poll posts the replies that are due in a repository, looks at it, and acts on what is new.
// It reports whether the ledger has heard how that went.
func (k *Keeper) poll(ctx context.Context, url string, labels []*record.Trigger) (reported bool) {
	troubles := k.postReplies(ctx, k.watches(url))
	watches := k.watches(url)
	sighting, err := k.Errands.Look(ctx, url, lookFor(labels, watches))
	if ctx.Err() != nil {
		return false
	}
	states := statesOf(sighting)
	for _, w := range watches {
		number := w.Pull.GetStatus().GetNumber()
		if state := states[number]; state != nil {
			troubles[number] = cmp.Or(k.tend(w, state), troubles[number])
		}
	}
	if err == nil {
		for _, t := range labels {
			k.fireForIssues(ctx, t, sighting)
		}
	}

	unread := cmp.Or(problemOf(err), plain.Shorten(strings.Join(sighting.GetProblems(), "; "), maxProblemBytes))
	problem := unread
	for _, number := range slices.Sorted(maps.Keys(troubles)) {
		problem = cmp.Or(problem, problemOf(troubles[number]))
	}
	if !k.looks.count(url, problem != "") {
		return false
	}
	k.note(func(l *ledger.Ledger, now time.Time) {
		l.Triggers.NoteForge(now, url, problem)
		for _, w := range watches {
			if number := w.Pull.GetStatus().GetNumber(); states[number] != nil {
				l.Pulls.NoteProblem(now, w, problemOf(troubles[number]), true)
			} else {
				l.Pulls.NoteProblem(now, w, unread, false)
			}
		}
	})
	return true
}

// forgetClosed looks only for the pull requests that have been closed. If that fails, they count as open.
func (k *Keeper) forgetClosed(ctx context.Context, url string) {
	watches := k.watches(url)
	sighting, _ := k.Errands.Look(ctx, url, lookFor(nil, watches))
	states := statesOf(sighting)
	for _, w := range watches {
		if states[w.Pull.GetStatus().GetNumber()].GetClosed() {
			k.note(func(l *ledger.Ledger, now time.Time) { l.Pulls.Close(now, w) })
		}
	}
}

func statesOf(sighting *heddlev1.Sighting) map[uint64]*heddlev1.PullState {
	states := map[uint64]*heddlev1.PullState{}
	for _, state := range sighting.GetPulls() {
		states[state.GetNumber()] = state
	}
	return states
}

// lookFor has a watch for each trigger. A runner offers only the oldest issues of each, so with one
// watch for a label, a trigger that is stuck would hold up the others.
func lookFor(labels []*record.Trigger, watches []ledger.Watch) *heddlev1.Look {
	look := &heddlev1.Look{}
	for _, t := range labels {
		look.Labels = append(look.Labels, &heddlev1.LabelWatch{
			Label: t.GetStatus().GetSpec().GetIssueLabel(), Known: t.GetFired(), KnownUpTo: t.GetForgotten(),
			RestoredAt: t.GetRestoredAt(),
		})
	}
	for _, w := range watches {
		pull := w.Pull.GetStatus()
		look.Pulls = append(look.Pulls, &heddlev1.PullWatch{
			Number: pull.GetNumber(), Commit: pull.GetCommit(), KnownReviews: w.Pull.GetKnown().GetReviews(),
		})
	}
	return look
}
