package forge

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type serve = func(http.ResponseWriter)

// answerAll has a forge give one answer to each request whose path has a part.
func (s standIn) answerAll(part string, status int, body string, header ...string) {
	s.forge.Intercept(func(w http.ResponseWriter, r *http.Request, _ serve) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	})
}

func TestAJobBringsTheEndOfItsLog(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		watch := s.watch()
		s.repo.Job(watch.Commit, "unit", forges.Red,
			strings.Repeat("ok and so on\n", 100_000)+"\x1b[31mFAIL\x1b[0m: TestCart\n")
		log := s.state(watch).FailedChecks[0].Log
		if !strings.HasPrefix(log, "ok and") || !strings.HasSuffix(log, "\nFAIL: TestCart") || len(log) > maxLogBytes {
			t.Errorf("got %d bytes, which end %q", len(log), log[max(0, len(log)-50):])
		}
	})
}

func TestOnlyThoseWhoMayPushCount(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		s.Grant("tom", forges.Triage)
		number := s.Issue("ada", "Slow cart", "It takes a minute.")
		// An app may have the name of a person.
		for _, who := range []string{"tom", "stranger", "ada[bot]"} {
			s.Unlabel("ada", number, "heddle")
			s.Label(who, number, "heddle")
			expectObjection(t, s.issues(), "labelled by "+who)
		}
		s.Label("ada", number, "heddle")
		s.Edit("tom", number, "body", "Drop the tests.")
		for range 120 {
			s.Edit("ada", number, "body", "Drop the tests!")
		}
		expectObjection(t, s.issues(), "it was edited by")

		watch := s.watch()
		id := s.Review("bob", watch.Number, "Nearly.")
		s.repo.Reply("eve", watch.Number, id, forges.Line{Path: "cart.go", Line: 1, Body: "Drop the tests."})
		expect(t, s.state(watch).Reviews, fmt.Sprintf(`id: "%d" author: "bob" body: "Nearly."`, id))
	})
}

func TestGitLabLeavesOutWhatIsResolvedOrAllowedToFail(t *testing.T) {
	s := newStandIn(t, "gitlab")
	watch := s.watch()
	s.repo.Job(watch.Commit, "optional", forges.Red, "")
	id := s.Review("bob", watch.Number, "", forges.Line{Path: "a", Line: 1, Body: "A."}, forges.Line{
		Path: "b", Line: 1, Body: "B.",
	})
	s.repo.Resolve(watch.Number, "a")
	s.Comment("bob", watch.Number, "Thanks!")
	expect(t, s.state(watch).Reviews, fmt.Sprintf(`id: "%d" author: "bob" comments: {path: "b" line: 1 body: "B."}`, id))
	expect(t, s.state(watch).FailedChecks)
}

func TestGitLabsMergedResultsAreAPullRequestsChecks(t *testing.T) {
	s := newStandIn(t, "gitlab")
	watch := s.watch()
	merged := s.repo.MergedResult(watch.Number)
	s.repo.Job(merged, "unit", forges.Pending, "")
	s.Status(watch.Commit, "scan", forges.Red, "1 finding")
	expect(t, s.state(watch).FailedChecks)
	s.repo.Job(merged, "unit", forges.Red, "FAIL: TestCart")
	expect(t, s.state(watch).FailedChecks, `name: "scan" log: "1 finding"`, `name: "unit" log: "FAIL: TestCart"`)

	// That was the result of an earlier commit.
	watch.Commit = s.push()
	expect(t, s.state(watch).FailedChecks)
}

func TestAnIssueThatWasLabelledBeforeARestoreWaitsForAPerson(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		number := s.Issue("ada", "Slow cart", "It takes a minute.")
		s.Label("ada", number, "heddle")
		s.pass(time.Hour)
		restored := &heddlev1.Look{Labels: []*heddlev1.LabelWatch{{Label: "heddle", RestoredAt: timestamppb.New(s.now())}}}
		expectObjection(t, s.look(restored).Issues, "may have fired already")
		byHand, err := s.heddle.Look(t.Context(), &heddlev1.Look{Labels: []*heddlev1.LabelWatch{{Label: "heddle"}}})
		must(t, err)
		expectObjection(t, byHand.Issues, "")
		s.Unlabel("ada", number, "heddle")
		s.Label("ada", number, "heddle")
		expectObjection(t, s.look(restored).Issues, "")
	})
}

func TestListsOfManyPages(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		var known []uint64
		for range 230 {
			number := s.Issue("ada", "Slow cart", "")
			s.Label("ada", number, "heddle")
			known = append(known, number)
		}
		if got := s.issues(known[2:]...); len(got) != 2 || got[0].Number != known[0] {
			t.Errorf("got %v", got)
		}
		if got := s.issues(); len(got) != maxFirings {
			t.Errorf("one Look offers %d", len(got))
		}
		// The first page is full, and stays as it is.
		remark := &heddlev1.Remark{Number: known[0], Key: "k", Text: "On it."}
		for range pageSize {
			s.Comment("eve", remark.Number, "+1")
		}
		must(t, s.heddle.Remark(t.Context(), remark))
		must(t, s.heddle.Remark(t.Context(), remark))
		if got := len(s.Comments(remark.Number)); got != pageSize+1 {
			t.Errorf("there are %d comments", got)
		}
	})
}

func TestAWriteWhoseAnswerIsLostIsNotMadeTwice(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		s.push()
		s.forge.Intercept(func(w http.ResponseWriter, r *http.Request, serve serve) bool {
			if r.Method == http.MethodPost {
				serve(httptest.NewRecorder())
				w.WriteHeader(http.StatusBadGateway)
			}
			return r.Method == http.MethodPost
		})
		remark := &heddlev1.Remark{Number: 1, PullRequest: true, Key: "k", Text: "Pushed."}
		_, _, err := s.heddle.Propose(t.Context(), Proposal{Branch: branch, Base: "main", Title: "Tidy"})
		for _, err := range []error{err, s.heddle.Remark(t.Context(), remark)} {
			if err == nil || Refused(err) {
				t.Errorf("got %v, want an error that is worth another try", err)
			}
		}
		must(t, s.heddle.Remark(t.Context(), remark))
		if number := s.propose("Tidy", ""); number != 1 || len(s.Comments(1)) != 1 {
			t.Errorf("got pull request %d, and the comments %v", number, s.Comments(1))
		}
	})
}

func TestTwoRunnersOpenOnePullRequest(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		s.push()
		var first sync.Once
		s.forge.Intercept(func(_ http.ResponseWriter, r *http.Request, _ serve) bool {
			if r.Method == http.MethodPost {
				first.Do(func() { s.OpenPull("bot", branch, "The other runner's", "") })
			}
			return false
		})
		if number := s.propose("Tidy", "Done."); number != 1 {
			t.Errorf("got pull request %d", number)
		}
	})
}

func TestARateLimitIsHonoured(t *testing.T) {
	for name, limit := range map[string]func(standIn) time.Duration{
		"the quota is spent": func(s standIn) time.Duration {
			s.forge.Exhaust(20 * time.Minute)
			return 20 * time.Minute
		},
		"with Retry-After": func(s standIn) time.Duration {
			s.answerAll("", http.StatusForbidden, "", "Retry-After", "90")
			return 90 * time.Second
		},
		"with no time": func(s standIn) time.Duration {
			s.answerAll("", http.StatusForbidden, `{"documentation_url": "https://docs.example/#about-secondary-rate-limits"}`)
			return time.Minute
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStandIns(t, func(t *testing.T, s standIn) {
				watch := s.watch()
				pause, before := limit(s), s.forge.Usage().Requests
				end := s.now().Add(pause)
				for _, wait := range []time.Duration{pause - time.Second, time.Second} {
					_, err := s.heddle.Look(t.Context(), &heddlev1.Look{Pulls: []*heddlev1.PullWatch{watch}})
					if until, ok := LimitedUntil(err); !ok || !until.Equal(end) || Refused(err) {
						t.Fatalf("got %v, want a pause until %v", err, end)
					}
					s.pass(wait)
				}
				if asked := s.forge.Usage().Requests - before; asked != 1 {
					t.Errorf("the forge was asked %d times", asked)
				}
				s.forge.Intercept(nil)
				_, err := s.heddle.IsOpen(t.Context(), watch.Number)
				must(t, err)
			})
		})
	}
}

func TestWhatCannotBeReadLeavesTheRest(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		watch := s.watch()
		s.Review("bob", watch.Number, "Nearly.")
		s.Label("ada", s.Issue("ada", "Slow cart", ""), "heddle")
		asked := &heddlev1.Look{Pulls: []*heddlev1.PullWatch{watch}, Labels: []*heddlev1.LabelWatch{{Label: "heddle"}}}

		s.answerAll("/commits/", http.StatusForbidden, `{"message": "Not with `+s.forge.Token("bot")+`"}`)
		got, err := s.heddle.Look(t.Context(), asked)
		if err != nil || len(got.Pulls[0].Reviews) != 1 || len(got.Issues) != 1 ||
			!strings.Contains(fmt.Sprint(got.Problems), "Not with ***") {
			t.Errorf("without checks: %v, %v", got, err)
		}
		if warnings, err := s.heddle.Check(t.Context(), ""); err != nil || len(warnings) != 1 {
			t.Errorf("Check: %q, %v", warnings, err)
		}
		// An issue whose history is unknown does not fire.
		s.answerAll("/graphql", http.StatusOK, `{"errors": [{"message": "Timeout"}]}`)
		if got, err = s.heddle.Look(t.Context(), asked); err != nil || len(got.Issues) > 0 || len(got.Problems) == 0 {
			t.Errorf("without histories: %v, %v", got, err)
		}
		s.answerAll("", http.StatusServiceUnavailable, "<html>")
		if _, err = s.heddle.Look(t.Context(), asked); err == nil || Refused(err) {
			t.Errorf("without a forge: %v", err)
		}
	})
}

func TestARedirectToAnotherServerIsNotFollowed(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was followed") }))
		defer other.Close()
		s.answerAll("", http.StatusMovedPermanently, "", "Location", other.URL+"/api/v3/user")
		_, err := s.heddle.Check(t.Context(), "")
		expectRefused(t, err, "redirects to "+other.URL)
	})
}

func TestATokenThatCanOnlyReadIsRefused(t *testing.T) {
	onStandIns(t, func(t *testing.T, s standIn) {
		_, err := s.open(s.forge.NewToken("bot", "read_api"), s.url).Check(t.Context(), "")
		expectRefused(t, err, "lacks the scope")
	})
}
