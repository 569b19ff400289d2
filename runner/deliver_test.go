package runner_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/gittest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestADeliveryIsTheSameEachTime(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewServer(t).Add(t, "shop.git", ".gitattributes", "*.bat eol=crlf\n", "app/run.bat", "a\r\n", "app/old", "")
	workspace := s.fetch(&heddlev1.Fetch{Repo: r.URL, Folder: "app"})
	l := delivering(workspace, r.URL, "heddle/x")
	l.Task.GetDeliver().PullRequest = heddlev1.PullRequestMode_PULL_REQUEST_MODE_DRAFT
	s.parcel.Store(&heddlev1.Parcel{})
	result := s.run(l)
	expect(t, result, "EXITED 0")
	same(t, "without a change", result.GetDelivered().GetCommit()+r.OnServer("branch", "--list", "heddle/*"), "")

	s.change(workspace, `printf 'b\r\n' >>run.bat; rm old; echo >new; chmod +x new`)
	l.Attempt += "2"
	result = s.run(l)
	expect(t, result, "EXITED 0")
	tip := r.OnServer("rev-parse", "heddle/x")
	same(t, "the commit", result.GetDelivered().GetCommit(), tip)
	same(t, "the base", result.GetDelivered().GetBase(), "trunk")
	holds(t, "stdout", s.output(result, "stdout"), "heddle/x of "+strings.TrimSuffix(r.URL, ".git")+" is at "+tip)
	holds(t, "the reservation", result.GetReservations()[0].GetConcern(), "no pull request was opened")
	same(t, "who and when", r.OnServer("log", "--format=%an %at %cn %ct %s", "trunk..heddle/x"),
		"Heddle 1700000000 Heddle 1700000000 Change it")
	same(t, "line ends", r.OnServer("show", "heddle/x:app/run.bat"), "a\nb")
	same(t, "the files", r.OnServer("ls-tree", "--format=%(objectmode) %(path)", "heddle/x:app"), "100755 new\n100644 run.bat")

	same(t, "a repeat", s.run(delivering(workspace, r.URL, "heddle/x")).GetDelivered().GetCommit(), tip)
	same(t, "another branch", s.run(delivering(workspace, r.URL, "heddle/y")).GetDelivered().GetCommit(), tip)
}

func TestOnlyHeddlesOwnCommitsAreReplaced(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewRemote(t, t.TempDir(), "shop")
	workspace := s.fetch(&heddlev1.Fetch{Repo: r.URL})
	s.change(workspace, "echo first >b.txt")
	first := s.run(delivering(workspace, r.URL, "ours")).GetDelivered().GetCommit()
	r.Push("a.txt", "moved on\n")
	r.Git("fetch", "-q")
	workspace = s.fetch(&heddlev1.Fetch{Repo: r.URL})
	s.change(workspace, "echo second >b.txt")
	expect(t, s.run(delivering(workspace, r.URL, "ours")), "EXITED 0")
	same(t, "our own branch", r.OnServer("show", "ours:b.txt", "ours:a.txt"), "second\nmoved on")

	for branch, edit := range map[string][]string{
		"added":   {"commit", "-q", "--allow-empty", "-m", "More"},
		"amended": {"commit", "-q", "--amend", "--no-edit", "-a"},
		"rebased": {"rebase", "-q", "trunk"},
		"merged":  {"merge", "-q", "--no-edit", "trunk"},
	} {
		r.Git("checkout", "-q", "-b", branch, first)
		if branch == "amended" {
			must(t, os.WriteFile(r.Work+"/b.txt", []byte("mine"), 0o644))
		}
		r.Git(edit...)
		r.Git("push", "-q", "origin", branch)
		expect(t, s.run(delivering(workspace, r.URL, branch)), "EXITED 1 REFUSED: *has a person's commit")
		same(t, branch, r.OnServer("rev-parse", branch), r.Git("rev-parse", "HEAD"))
	}
	expect(t, s.run(delivering(workspace, r.URL, "trunk")), "EXITED 1 REFUSED: trunk is the default branch*")
	l := delivering(workspace, r.URL, "ours")
	l.Task.GetDeliver().Base = "ours"
	expect(t, s.run(l), "EXITED 1 REFUSED: ours is the branch that the run starts from*")

	const workflow = "mkdir -p .gitea/workflows; echo >.gitea/workflows/ci.yml"
	s.change(workspace, workflow, ".")
	expect(t, s.run(delivering(workspace, r.URL, "ci")), "EXITED 1 REFUSED: the run changed .gitea/workflows/ci.yml*")
	s.change(workspace, workflow, ".gitea/workflows")
	expect(t, s.run(delivering(workspace, r.URL, "ci")), "EXITED 0")
}

func TestAPushThatGoesWrong(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	server := gittest.NewServer(t)
	r := server.Add(t, "shop.git")
	workspace := s.fetch(&heddlev1.Fetch{Repo: r.URL})
	s.change(workspace, "echo two >a.txt")
	deliver := func() *heddlev1.AttemptResult { return s.run(delivering(workspace, r.URL, "x")) }

	hook := r.Bare + "/hooks/pre-receive"
	must(t, os.MkdirAll(r.Bare+"/hooks", 0o755))
	must(t, os.WriteFile(hook, []byte("#!/bin/sh\necho name a ticket; exit 1\n"), 0o755))
	expect(t, deliver(), "EXITED 1 REFUSED: *name a ticket")
	must(t, os.WriteFile(hook, []byte("#!/bin/sh\necho No space left on device; exit 1\n"), 0o755))
	expect(t, deliver(), "EXITED 1 REFUSED: *No space left")
	must(t, os.Remove(hook))
	server.Answer("git-receive-pack", http.StatusForbidden)
	expect(t, deliver(), "EXITED 1 REFUSED: this runner's login may not push*")
	server.Answer("/git-receive-pack", http.StatusBadGateway)
	expect(t, deliver(), "EXITED 1 PROCESS: could not push*502")

	// A stop ends git's helper too, which is the one that holds the connection.
	pushing, hungUp := make(chan bool, 1), make(chan bool, 1)
	server.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if request.URL.Query().Get("service") != "git-receive-pack" {
			return false
		}
		pushing <- true
		<-request.Context().Done()
		hungUp <- true
		return true
	})
	l := delivering(workspace, r.URL, "x")
	s.lease(l)
	receive(t, pushing)
	s.stop(l)
	expect(t, s.result(), "CANCELLED PROCESS: cancelled")
	receive(t, hungUp)

	// A person pushes between the look at the branch and the push.
	theirs := r.Push("theirs", "")
	r.OnServer("update-ref", "refs/heads/trunk", theirs+"^")
	server.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if request.URL.Query().Get("service") == "git-receive-pack" {
			r.OnServer("update-ref", "refs/heads/x", theirs)
		}
		return false
	})
	expect(t, deliver(), "EXITED 1 REFUSED: *has a person's commit")
	same(t, "the branch", r.OnServer("rev-parse", "x"), theirs)
}

// ofClone returns the workspace of the person's own clone.
func (s *stream) ofClone(r *gittest.Remote, history *project.HistoryOptions) *heddlev1.Lease {
	packed, err := project.Pack(s.t.Context(), r.Work, project.PackOptions{History: history})
	must(s.t, err)
	defer packed.Close()
	for _, ref := range packed.Refs {
		content, err := blob.Read(packed, ref.Digest, ref.Size)
		must(s.t, err)
		s.put(content)
	}
	return &heddlev1.Lease{
		Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Path: r.Work},
		Snapshot:  packed.Snapshot,
	}
}

func TestADeliveryFromSomebodysClone(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewRemote(t, t.TempDir(), "shop", ".gitattributes", "*.key filter=crypt\n", "settings", "password =\n")
	own := r.Commit("own", "not pushed\n")
	r.Git("update-index", "--skip-worktree", "settings")
	must(t, os.WriteFile(r.Work+"/settings", []byte("password = mine\n"), 0o644))
	r.Git("config", "core.autocrlf", "input")

	workspace := s.ofClone(r, &project.HistoryOptions{})
	for script, want := range map[string]string{
		"echo more >>settings": "*an edit that no commit has", "echo plain >a.key": `*the filter "crypt"`,
	} {
		s.change(workspace, script)
		expect(t, s.run(delivering(workspace, r.URL, "x")), "EXITED 1 REFUSED: "+want)
	}
	s.change(workspace, `printf 'two\r\nthree\r\n' >a.txt`)
	expect(t, s.run(delivering(s.ofClone(r, nil), r.URL, "x")), "EXITED 1 REFUSED: *push that commit")
	for range 2 {
		result := s.run(delivering(workspace, r.URL, "x"))
		expect(t, result, "EXITED 0")
		holds(t, "the reservation", result.GetReservations()[0].GetConcern(), "also publishes 1 commit")
	}
	same(t, "its parent", r.OnServer("rev-parse", "x^"), own)
	same(t, "line ends", r.OnServer("show", "x:a.txt"), "two\nthree")
}
