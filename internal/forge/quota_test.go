package forge

import (
	"fmt"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// busyRepo is one of the repositories of a busy hour.
type busyRepo struct {
	*forges.Repo
	heddle *Repo
	asked  *heddlev1.Look
}

func TestWatchingAHundredPullRequestsTakesUnderAFifthOfGitHubsQuota(t *testing.T) {
	watchForAnHour(t, 1)
}

// watchForAnHour starts with empty caches. In the hour ten reviews arrive, each is answered with a push
// whose checks change for five minutes and fail, a base moves twenty times, and other people's pull
// requests change every minute.
func watchForAnHour(t *testing.T, repos int) {
	s := newStandIn(t, "github")
	runner := s.runner(s.forge.Token("bot"))
	var all []busyRepo
	for i := range repos {
		all = append(all, newBusyRepo(t, s.forge.Repo("ada", fmt.Sprint("shop", i)), runner, 100/repos, 300/repos))
	}
	reviews, failures := 0, map[string]bool{}
	begin := s.now()
	for step := range 120 {
		s.pass(begin.Add(time.Duration(step) * 30 * time.Second).Sub(s.now()))
		stir(all, step)
		for _, r := range all {
			sighting, err := r.heddle.Look(t.Context(), r.asked)
			if err != nil || len(sighting.Problems) > 0 || len(sighting.Pulls) != len(r.asked.Pulls) {
				t.Fatalf("got %v, %v", sighting, err)
			}
			for i, state := range sighting.Pulls {
				for _, review := range state.Reviews {
					reviews++
					r.asked.Pulls[i].KnownReviews = append(r.asked.Pulls[i].KnownReviews, review.Id)
				}
				if len(state.FailedChecks) > 0 {
					failures[state.Commit] = true
				}
			}
		}
	}
	usage := s.forge.Usage()
	t.Logf("%+v", usage)
	// GitHub's secondary limit is 900 points a minute.
	if usage.Paid >= forges.Quota/5 || usage.BusiestMinute > 900 || reviews != 10 || len(failures) != 10 {
		t.Errorf("%+v, for %d reviews and %d red commits", usage, reviews, len(failures))
	}
}

func newBusyRepo(t *testing.T, repo *forges.Repo, runner *Forges, own, others int) busyRepo {
	r := busyRepo{Repo: repo, asked: &heddlev1.Look{}}
	var err error
	r.heddle, err = runner.Open(r.URL)
	must(t, err)
	r.Grant("bot", forges.Write)
	for i := range own + others {
		name := fmt.Sprint("work-", i)
		watch := &heddlev1.PullWatch{Commit: r.Commit("bot", name, nil), Number: r.OpenPull("bot", name, name, "")}
		r.Job(watch.Commit, "unit", forges.Green, "")
		if i < own {
			r.asked.Pulls = append(r.asked.Pulls, watch)
		}
	}
	return r
}

// stir makes the changes of one half minute.
func stir(all []busyRepo, step int) {
	if other := all[step%len(all)]; step%2 == 0 {
		other.Comment("eve", uint64(len(other.asked.Pulls)+1), "Any news?")
	} else if step%6 == 1 {
		other.Commit("ada", "main", nil)
	}
	round := step / 12
	r := all[round%len(all)]
	watch := r.asked.Pulls[round%len(r.asked.Pulls)]
	switch phase := step % 12; {
	case phase == 0:
		r.Review("ada", watch.Number, "Nearly.", forges.Line{Path: "cart.go", Line: 1, Body: "Here."})
	case phase == 1:
		watch.Commit = r.Commit("bot", r.Pull(watch.Number).Branch, nil)
	case phase < 10:
		r.Job(watch.Commit, "unit", forges.Pending, "")
		r.Job(watch.Commit, fmt.Sprint("part ", phase), forges.Green, "")
	case phase == 10:
		r.Job(watch.Commit, "unit", forges.Red, "FAIL")
	}
}

func TestAChangeIsSeenThoughOtherPullRequestsFillThePage(t *testing.T) {
	s := newStandIn(t, "github")
	r := newBusyRepo(t, s.repo, s.runner(s.forge.Token("bot")), 1, 150)
	s.heddle = r.heddle
	watch := r.asked.Pulls[0]
	s.state(watch)
	r.Close("ada", watch.Number)
	for number := range uint64(150) {
		r.Comment("eve", number+2, "Any news?")
	}
	if !s.state(watch).Closed {
		t.Error("it is still taken to be open")
	}
}
