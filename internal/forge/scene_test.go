package forge

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// people is what a test does on any forge.
type people interface {
	Grant(user string, access forges.Access)
	Revoke(user string)
	Commit(user, branch string, files map[string]string) string
	Tip(branch string) string
	Issue(user, title, body string) uint64
	Label(user string, number uint64, name string)
	Unlabel(user string, number uint64, name string)
	Edit(user string, number uint64, field, text string)
	Close(user string, number uint64)
	Comment(user string, number uint64, text string)
	Comments(number uint64) []forges.Comment
	OpenPull(user, branch, title, body string) uint64
	OpenPullFromFork(user, branch string) uint64
	Pull(number uint64) forges.Pull
	Ready(user string, number uint64)
	Merge(user string, number uint64)
	Review(user string, number uint64, body string, lines ...forges.Line) int64
	Approve(user string, number uint64)
	Dismiss(number uint64, review int64)
	Status(commit, name string, result forges.Result, text string)
}

type server interface {
	Flag() string
	Token(user string) string
}

// scene is ada's repository. Heddle's token is that of bot, bob may write, and eve may only read.
type scene struct {
	people
	t      *testing.T
	server server
	url    string
	now    func() time.Time
	pass   func(time.Duration)
	heddle *Repo
}

const branch = "heddle/nightly"

func newScene(s *scene) *scene {
	s.Grant("bot", forges.Admin)
	s.Grant("bob", forges.Write)
	s.Grant("eve", forges.Read)
	s.heddle = s.open(s.server.Token("bot"), s.url)
	return s
}

// standIn is a scene on one of the project's own servers.
type standIn struct {
	*scene
	forge *forges.Server
	repo  *forges.Repo
}

func newStandIn(t *testing.T, kind string) standIn {
	start, name := forges.StartGitHub, "shop"
	if kind == "gitlab" {
		start, name = forges.StartGitLab, "web/shop"
	}
	server := start(t)
	repo := server.Repo("ada", name)
	s := &scene{people: repo, t: t, server: server, url: repo.URL, now: server.Now, pass: server.Pass}
	return standIn{newScene(s), server, repo}
}

func onStandIns(t *testing.T, test func(t *testing.T, s standIn)) {
	for _, kind := range []string{"github", "gitlab"} {
		t.Run(kind, func(t *testing.T) { test(t, newStandIn(t, kind)) })
	}
}

// runner returns the Forges of a runner that has just started.
func (s *scene) runner(token string) *Forges {
	hosts, err := ParseHosts([]string{s.server.Flag()})
	must(s.t, err)
	f := New(hosts, func(string) string { return token })
	f.now = s.now
	return f
}

func (s *scene) open(token, url string) *Repo {
	r, err := s.runner(token).Open(url)
	must(s.t, err)
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *scene) push() string {
	return s.Commit("bot", branch, map[string]string{"cart.go": "one\ntwo\n" + time.Now().String()})
}

func (s *scene) propose(title, description string) uint64 {
	s.t.Helper()
	number, url, err := s.heddle.Propose(s.t.Context(), Proposal{
		Branch: branch, Base: "main", Title: title, Description: description, Draft: true,
	})
	must(s.t, err)
	if !strings.HasPrefix(url, strings.TrimSuffix(s.url, ".git")+"/") {
		s.t.Errorf("the pull request's URL is %q", url)
	}
	return number
}

// watch opens a pull request.
func (s *scene) watch() *heddlev1.PullWatch {
	s.t.Helper()
	commit := s.push()
	return &heddlev1.PullWatch{Commit: commit, Number: s.propose("Tidy the cart", "Done.")}
}

// look takes one, once all that Heddle remembers has rested.
func (s *scene) look(asked *heddlev1.Look) *heddlev1.Sighting {
	s.t.Helper()
	s.pass(s.heddle.site.kind.rest)
	sighting, err := s.heddle.Look(s.t.Context(), asked)
	if err != nil || len(sighting.Problems) > 0 {
		s.t.Fatalf("Look: %v, %v", sighting, err)
	}
	return sighting
}

func (s *scene) state(watch *heddlev1.PullWatch) *heddlev1.PullState {
	s.t.Helper()
	return s.look(&heddlev1.Look{Pulls: []*heddlev1.PullWatch{watch}}).Pulls[0]
}

func (s *scene) issues(known ...uint64) []*heddlev1.LabelledIssue {
	s.t.Helper()
	return s.look(&heddlev1.Look{Labels: []*heddlev1.LabelWatch{{Label: "heddle", Known: known}}}).Issues
}

// expect compares messages with their text form.
func expect[M proto.Message](t *testing.T, got []M, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %v, want %q", got, want)
	}
	for i, text := range want {
		wanted := got[i].ProtoReflect().New().Interface()
		must(t, prototext.Unmarshal([]byte(text), wanted))
		if !proto.Equal(got[i], wanted) {
			t.Errorf("got %v, want %v", got[i], wanted)
		}
	}
}

func expectRefused(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !Refused(err) {
		t.Fatalf("got %v, want a refusal", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not say %q", err, part)
		}
	}
}
