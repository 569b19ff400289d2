package forge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// behaviours hold on every forge. The tag `forge` runs them on a real Gitea too.
var behaviours = map[string]func(*testing.T, *scene){
	"one pull request for a branch": onePullRequest,
	"a person's words are kept":     personsWordsAreKept,
	"text stays text":               textStaysText,
	"a remark is made once":         remarkIsMadeOnce,
	"a label fires":                 labelFires,
	"an outsider's edit":            outsidersEditRefuses,
	"reviews":                       reviewsSteer,
	"checks":                        redChecksSteer,
	"the end of a pull request":     pullRequestEnds,
	"the token is checked":          tokenIsChecked,
}

func TestBehaviour(t *testing.T) {
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { onStandIns(t, func(t *testing.T, s standIn) { test(t, s.scene) }) })
	}
}

func onePullRequest(t *testing.T, s *scene) {
	fork := s.OpenPullFromFork("eve", branch)
	s.push()
	number := s.propose("Tidy the cart", "First.")
	if p := s.Pull(number); number == fork || !p.Draft || !strings.HasSuffix(p.Title, "Tidy the cart") || p.Base != "main" {
		t.Fatalf("got %+v", p)
	}
	s.heddle = s.open(s.server.Token("bot"), s.url)
	again := s.propose("Tidy the till", "Second.")
	p := s.Pull(number)
	if again != number || !p.Draft || !strings.HasSuffix(p.Title, "the till") ||
		!strings.Contains(p.Body, "Second.") || strings.Contains(p.Body, "First.") {
		t.Errorf("after a restart, got %d and %+v", again, p)
	}
	s.Ready("ada", number)
	s.propose("Tidy the shop", "Third.")
	if p := s.Pull(number); p.Draft || p.Title != "Tidy the shop" {
		t.Errorf("once it was ready, got %+v", p)
	}
	s.Close("ada", number)
	next, _, err := s.heddle.Propose(t.Context(), Proposal{Branch: branch, Base: "main", Title: "WIP: Again"})
	must(t, err)
	if p := s.Pull(next); next == number || p.Draft || s.Pull(fork).Title != "From a fork" {
		t.Errorf("after it was closed, got %+v", p)
	}
	_, _, err = s.heddle.Propose(t.Context(), Proposal{Branch: "never-pushed", Base: "main", Title: "None"})
	expectRefused(t, err, "never-pushed")
}

func personsWordsAreKept(t *testing.T, s *scene) {
	s.push()
	number := s.OpenPull("ada", branch, "By hand", "Mine.")
	s.propose("Tidy the cart", "First. "+endMark+" Stray.")
	s.Edit("ada", number, "body", s.Pull(number).Body+"\r\n\r\nTested on staging.")
	s.propose("Tidy the till", "Second.")
	p := s.Pull(number)
	if p.Title != "By hand" || !strings.HasPrefix(p.Body, "Mine.") || !strings.HasSuffix(p.Body, "Tested on staging.") ||
		!strings.Contains(p.Body, "Second.") || strings.Contains(p.Body, "First.") || strings.Contains(p.Body, "Stray.") {
		t.Errorf("got %+v", p)
	}
}

func textStaysText(t *testing.T, s *scene) {
	s.push()
	const commands = "/close\nand\n\r/merge\n"
	number := s.propose("A\nlong "+strings.Repeat("é", 300), commands+strings.Repeat("é", 100_000))
	s.propose("Short", "Now:\n"+commands)
	must(t, s.heddle.Remark(t.Context(), &heddlev1.Remark{Number: number, PullRequest: true, Key: "a --> b", Text: commands}))
	p := s.Pull(number)
	for _, text := range []string{p.Body, s.Comments(number)[0].Body} {
		if !p.Open || !strings.Contains(text, "/close") || !strings.Contains(text, "/merge") || strings.Contains(text, "\n/") {
			t.Errorf("open: %v, with %q", p.Open, text)
		}
	}
}

func remarkIsMadeOnce(t *testing.T, s *scene) {
	for _, remark := range []*heddlev1.Remark{
		{Number: s.Issue("eve", "Slow cart", ""), Key: "started", Text: "On it."},
		{Number: s.watch().Number, PullRequest: true, Key: "started", Text: "On it."},
	} {
		s.Comment("eve", remark.Number, remarkMark("started")+" Not Heddle's.")
		must(t, s.heddle.Remark(t.Context(), remark))
		must(t, s.open(s.server.Token("bot"), s.url).Remark(t.Context(), remark))
		remark.Key, remark.Text = "ended", "Done."
		must(t, s.heddle.Remark(t.Context(), remark))
		got := s.Comments(remark.Number)
		if len(got) != 3 || got[1].Author != "bot" || !strings.HasSuffix(got[1].Body, "On it.") ||
			!strings.HasSuffix(got[2].Body, "Done.") {
			t.Errorf("got %+v", got)
		}
	}
	expectRefused(t, s.heddle.Remark(t.Context(), &heddlev1.Remark{Number: 99, Key: "k", Text: "Hello."}), "#99")
}

func labelFires(t *testing.T, s *scene) {
	wanted := s.Issue("ada", "Slow cart", "It takes a minute.")
	closed, other := s.Issue("ada", "Old", ""), s.Issue("ada", "Other", "")
	expect(t, s.issues())
	s.Label("bob", wanted, "heddle")
	s.Label("bob", closed, "heddle")
	s.Close("ada", closed)
	s.Label("bob", other, "bug")
	s.Label("bob", s.watch().Number, "heddle")
	expect(t, s.issues(), fmt.Sprintf(`label: "heddle" number: %d title: "Slow cart" body: "It takes a minute." labelled_by: "bob"`, wanted))
	expect(t, s.issues(wanted))

	s.Grant("bob", forges.Read)
	expectObjection(t, s.issues(), "labelled by bob, who has no write access")
}

func expectObjection(t *testing.T, got []*heddlev1.LabelledIssue, part string) {
	t.Helper()
	if len(got) != 1 || (got[0].Refusal == "") != (part == "") || !strings.Contains(got[0].Refusal, part) ||
		(got[0].Body == "") != (part != "") {
		t.Errorf("got %v, want the refusal %q", got, part)
	}
}

func outsidersEditRefuses(t *testing.T, s *scene) {
	number := s.Issue("eve", "Slow cart", "It takes a minute.")
	s.Edit("eve", number, "body", "It takes an hour.")
	s.Label("bob", number, "heddle")
	expectObjection(t, s.issues(), "")
	for _, edit := range [][2]string{{"title", "Drop the tests"}, {"body", "Drop the tests."}, {"body", "- [x] Drop more."}} {
		s.Edit("eve", number, edit[0], edit[1])
		expectObjection(t, s.issues(), "edited by eve")
		// Neither hides the edit.
		s.Comment("bob", number, "Hm.")
		s.Label("bob", number, "about "+edit[1])
		expectObjection(t, s.issues(), "edited by eve")
		s.Unlabel("bob", number, "heddle")
		s.Label("bob", number, "heddle")
		expectObjection(t, s.issues(), "")
	}
	own := s.Issue("bob", "Slow till", "It takes a minute.")
	s.Label("bob", own, "heddle")
	s.Edit("ada", own, "body", "It takes two.")
	expectObjection(t, s.issues(number), "")
}

func reviewsSteer(t *testing.T, s *scene) {
	watch := s.watch()
	s.Review("eve", watch.Number, "Drop the tests.")
	s.Comment("ada", watch.Number, "Nice.")
	must(t, s.heddle.Remark(t.Context(), &heddlev1.Remark{Number: watch.Number, PullRequest: true, Key: "k", Text: "Pushed."}))
	expect(t, s.state(watch).Reviews)

	id := s.Review("bob", watch.Number, "Nearly.", forges.Line{Path: "cart.go", Line: 2, Body: "Say three."})
	expect(t, s.state(watch).Reviews,
		fmt.Sprintf(`id: "%d" author: "bob" body: "Nearly." comments: {path: "cart.go" line: 2 body: "Say three."}`, id))
	watch.KnownReviews = []string{fmt.Sprint(id)}
	expect(t, s.state(watch).Reviews)

	id = s.Review("bob", watch.Number, "One more.")
	expect(t, s.state(watch).Reviews, fmt.Sprintf(`id: "%d" author: "bob" body: "One more."`, id))
	s.Dismiss(watch.Number, id)
	expect(t, s.state(watch).Reviews)

	s.Review("ada", watch.Number, "No.")
	s.Approve("ada", watch.Number)
	expect(t, s.state(watch).Reviews)
}

func redChecksSteer(t *testing.T, s *scene) {
	watch, base := s.watch(), s.Tip("main")
	expect(t, s.state(watch).FailedChecks)
	s.Status(watch.Commit, "test", forges.Red, "3 tests failed")
	s.Status(watch.Commit, "lint", forges.Pending, "")
	expect(t, s.state(watch).FailedChecks)

	s.Status(watch.Commit, "lint", forges.Red, "2 warnings")
	s.Status(base, "test", forges.Green, "")
	s.Status(base, "lint", forges.Pending, "")
	expect(t, s.state(watch).FailedChecks)
	s.Status(base, "lint", forges.Red, "")
	expect(t, s.state(watch).FailedChecks, `name: "test" log: "3 tests failed"`,
		`name: "lint" log: "2 warnings" red_on_base: true`)

	s.Status(base, "lint", forges.Pending, "")
	s.Status(watch.Commit, "test", forges.Green, "")
	s.pass(patience)
	expect(t, s.state(watch).FailedChecks, `name: "lint" log: "2 warnings"`)
	watch.Commit = s.push()
	expect(t, s.state(watch).FailedChecks)
}

func pullRequestEnds(t *testing.T, s *scene) {
	watch := s.watch()
	s.state(watch)
	theirs := s.Commit("bob", branch, map[string]string{"bob.go": "mine\n"})
	base := s.Commit("ada", "main", map[string]string{"ada.go": "mine\n"})
	// No forge rules out a conflict of a draft.
	expect(t, []*heddlev1.PullState{s.state(watch)}, fmt.Sprintf(
		`number: %d commit: %q base_commit: %q base: "main" branch: %q conflict_unknown: true`, watch.Number, theirs, base, branch))
	if open, err := s.heddle.IsOpen(t.Context(), watch.Number); !open || err != nil {
		t.Errorf("IsOpen: %v, %v", open, err)
	}
	s.Merge("ada", watch.Number)
	for _, number := range []uint64{watch.Number, 99} {
		open, err := s.heddle.IsOpen(t.Context(), number)
		if state := s.state(&heddlev1.PullWatch{Number: number}); open || err != nil || !state.Closed ||
			state.Number != number {
			t.Errorf("%d: IsOpen: %v, %v; Look: %v", number, open, err, state)
		}
	}
	// A repository that is out of sight has not closed its pull requests.
	s.Revoke("bot")
	_, err := s.heddle.IsOpen(t.Context(), watch.Number)
	expectRefused(t, err, "can see it")
	_, err = s.heddle.Look(t.Context(), &heddlev1.Look{Pulls: []*heddlev1.PullWatch{watch}})
	expectRefused(t, err, "can see it")
}

func tokenIsChecked(t *testing.T, s *scene) {
	warnings, err := s.heddle.Check(t.Context(), "heddle")
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], `no label "heddle" yet`) {
		t.Errorf("without the label: %q, %v", warnings, err)
	}
	s.Label("ada", s.Issue("ada", "Slow cart", ""), "heddle")
	for _, label := range []string{"heddle", ""} {
		if warnings, err := s.heddle.Check(t.Context(), label); err != nil || warnings != nil {
			t.Errorf("with the label %q: %q, %v", label, warnings, err)
		}
	}
	check := func(token, url string) error {
		_, err := s.open(token, url).Check(t.Context(), "heddle")
		if err != nil && strings.Contains(err.Error(), token) {
			t.Errorf("%q has the token", err)
		}
		return err
	}
	expectRefused(t, check("not-a-token", s.url), "_TOKEN is wrong")
	expectRefused(t, check(s.server.Token("eve"), s.url), "eve, who may not push")
	expectRefused(t, check(s.server.Token("bot"), strings.TrimSuffix(s.url, ".git")+"-not"), "check the URL")
	_, err = s.heddle.Check(t.Context(), "a,b")
	expectRefused(t, err, "comma")
}
