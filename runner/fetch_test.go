package runner_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/dev/gittest"
	"github.com/heddle-run/heddle/internal/forge"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/mirror"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/repos"
)

func TestAFetchFollowsTheServer(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewServer(t).Add(t, "shop.git", "docs/guide", "read me\n")
	first := r.Git("rev-parse", "HEAD")
	r.Git("tag", "-a", "-m", "One", "v1")
	r.Git("checkout", "-q", "-b", "topic")
	r.Push("a.txt", "topic\n")
	r.Git("push", "-q", "--tags")
	const look = `cat a.txt; git branch --show-current; git describe --abbrev=0; git symbolic-ref refs/remotes/origin/HEAD; git status -s`
	for ref, want := range map[string]string{
		"": "one\ntrunk\n", "topic": "topic\ntopic\n", "v1": "one\n", first: "one\n", first[:9]: "one\n",
	} {
		workspace := s.fetch(&heddlev1.Fetch{Repo: r.URL, Ref: ref})
		same(t, "at "+ref, s.prints(workspace, look), want+"v1\nrefs/remotes/origin/trunk\n")
	}
	same(t, "a folder", s.prints(s.fetch(&heddlev1.Fetch{Repo: r.URL, Folder: "docs"}), "ls"), "guide\n")

	r.Git("push", "-q", "origin", ":topic")
	r.Git("branch", "-m", "topic/two")
	r.Git("rm", "-q", "a.txt")
	r.Push("b.txt", "two\n")
	same(t, "after a push", s.prints(s.fetch(&heddlev1.Fetch{Repo: r.URL, Ref: "topic/two"}), "ls"), "b.txt\ndocs\n")
	expect(t, s.run(fetching(&heddlev1.Fetch{Repo: r.URL, Ref: "topic"})), `EXITED 1 REFUSED: *no branch, tag or commit "topic"`)
	expect(t, s.run(fetching(&heddlev1.Fetch{Repo: r.URL, Ref: r.Commit()})), `EXITED 1 REFUSED: *no branch, tag or commit`)
}

func TestASecondFetchSendsOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewRemote(t, t.TempDir(), "shop", "kept", "stays the same\n")
	fetch := &heddlev1.Fetch{Repo: r.URL}
	s.honest.Store(true)
	s.fetch(fetch)
	holds(t, "an unchanged one", s.output(s.run(fetching(fetch)), "stdout"), "has this snapshot already")

	r.Push("a.txt", "two\n")
	s.asked.Clear()
	workspace := s.fetch(fetch)
	_, asked := s.asked.Load(s.put([]byte("stays the same\n")).Digest)
	same(t, "it asked about an unchanged file", asked, false)
	same(t, "the files", s.prints(workspace, "cat a.txt kept; git rev-list --count HEAD"), "two\nstays the same\n2\n")

	// This controller has none of it, and the runner has the same mirror.
	other := newController(t)
	other.honest.Store(true)
	other.config.Laptop.Pool = s.config.Laptop.Pool
	snapshot := other.serve().fetch(fetch).GetSnapshot()
	for _, hex := range append(snapshot.GetHistory().GetPacksSha256(), snapshot.GetTreeSha256()) {
		other.read(hex)
	}
}

func TestARefusalIsToldFromAServerThatIsAway(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	server := gittest.NewServer(t)
	fetch := &heddlev1.Fetch{Repo: server.Add(t, "shop.git").URL}
	expect(t, s.run(fetching(&heddlev1.Fetch{Repo: server.URL + "/none"})), "EXITED 1 REFUSED: *no repository that")
	expect(t, s.run(fetching(&heddlev1.Fetch{Repo: server.Dir + "/none"})), "EXITED 1 REFUSED: *no repository that")
	server.Answer("/", http.StatusUnauthorized)
	expect(t, s.run(fetching(fetch)), "EXITED 1 REFUSED: *login may read")
	server.Answer("/", http.StatusServiceUnavailable)
	expect(t, s.run(fetching(fetch)), "EXITED 1 PROCESS: could not reach*503")
	server.Close()
	expect(t, s.run(fetching(fetch)), "EXITED 1 PROCESS: could not reach*")
}

func TestARepositoryLeadsTheRunnerNowhereElse(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	server, outside := gittest.NewServer(t), t.TempDir()
	must(t, os.WriteFile(outside+"/private", []byte("private\n"), 0o600))
	r := server.Add(t, "shop.git", "out", "-> "+outside, ".gitignore", "-> "+outside+"/private", "src/a", "",
		"bare/HEAD", "ref: refs/heads/x\n", "bare/refs/x", "", "bare/objects/x", "", "bare/in/a", "")
	expect(t, s.run(fetching(&heddlev1.Fetch{Repo: r.URL, Folder: "out"})), "EXITED 1 REFUSED: *has no folder out")
	expect(t, s.run(fetching(&heddlev1.Fetch{Repo: r.URL, Folder: "bare/in"})), "EXITED 1 REFUSED: *like a bare repository")
	same(t, "ignore rules", s.fetch(&heddlev1.Fetch{Repo: r.URL, Folder: "src"}).GetSnapshot().GetIgnoreSha256(), "")

	inner, lib := server.Add(t, "inner.Git", "deep", "deep\n"), server.Add(t, "lib.Git")
	lib.Git("submodule", "-q", "add", "../inner.Git", "inner")
	lib.Push()
	r.Git("submodule", "-q", "add", "../lib.Git", "vendor/lib")
	r.Push()
	fetch := &heddlev1.Fetch{Repo: r.URL}
	same(t, "submodules", s.prints(s.fetch(fetch), "cat vendor/lib/a.txt vendor/lib/inner/deep; git status -s"), "one\ndeep\n")

	workspace := s.fetch(fetch)
	s.change(workspace, "echo >vendor/lib/new")
	expect(t, s.run(delivering(workspace, r.URL, "x")), "EXITED 1 REFUSED: *in the submodule vendor/lib")

	r.Git("config", "-f", ".gitmodules", "submodule.vendor/lib.URL", inner.Bare)
	r.Push()
	expect(t, s.run(fetching(fetch)), "EXITED 1 REFUSED: the submodule vendor/lib: *the runner's own disk")
	r.Git("rm", "-qf", "vendor/lib")
	r.Push()
	same(t, "without it", s.prints(s.fetch(fetch), "ls"), "a.txt\nbare\nout\nsrc\n")
}

func TestAMirrorMendsItself(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewRemote(t, t.TempDir(), "shop")
	fetch := &heddlev1.Fetch{Repo: r.URL}
	s.fetch(fetch)
	found, _ := filepath.Glob(s.config.Laptop.Pool + "/mirrors/*/files/git")
	kept := found[0] + "/info/mark" // It goes if the mirror is made again.
	for text, damage := range map[string]func() error{
		"a stale lock": func() error { return os.WriteFile(found[0]+"/refs/remotes/origin/trunk.lock", nil, 0o600) },
		"lost objects": func() error { return os.Rename(found[0]+"/objects", t.TempDir()+"/objects") },
	} {
		must(t, errors.Join(os.MkdirAll(kept, 0o700), damage()))
		r.Push("a.txt", text)
		s.run(fetching(fetch)) // It may fail, and is then tried again.
		same(t, "after "+text, s.prints(s.fetch(fetch), "cat a.txt"), text)
		_, err := os.Stat(kept)
		same(t, "the mirror was kept after "+text, err == nil, text == "a stale lock")
	}
}

const agentPlan = "tasks:\n  - {id: fix, prompt: Fix it, tool: codex, writes: a.txt}\n"

func TestThePlanComesFromTheDefaultBranch(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	outside := t.TempDir() + "/profile.yaml"
	must(t, os.WriteFile(outside, []byte("roles: {}\n"), 0o600))
	r := gittest.NewRemote(t, t.TempDir(), "shop", "src/real", "", "src/link", "-> real", "plans/out.yaml", "-> "+outside,
		"plans/p.yaml", "name: reviewed\nvars: {word: a}\nworkspace: {ref: topic, path: ../src}\n"+
			"tasks:\n  - {id: say, run: 'echo {{vars.word}}', writes: link}\n")
	r.Git("checkout", "-q", "-b", "topic")
	topic := r.Push("plans/p.yaml", "name: unreviewed\n")
	compile := func(source *heddlev1.PlanSource) *heddlev1.AttemptResult {
		return s.run(fetching(&heddlev1.Fetch{Repo: r.URL, Source: source}))
	}

	result := compile(&heddlev1.PlanSource{Path: "plans/p.yaml", Vars: map[string]string{"word": "given"}})
	expect(t, result, "EXITED 0")
	compiled := new(heddlev1.Plan)
	must(t, proto.Unmarshal(s.read(result.GetFetched().GetPlanSha256()), compiled))
	same(t, "the plan", compiled.GetName(), "reviewed")
	same(t, "the commit", result.GetFetched().GetSnapshot().GetBaseCommit(), topic)
	same(t, "the folder", string(result.GetFetched().GetSnapshot().GetSubfolder()), "src")
	same(t, "the link and its target", len(compiled.GetTasks()[1].GetWrites()), 2)
	holds(t, "the task", compiled.GetTasks()[1].String(), "given")

	for want, source := range map[string]*heddlev1.PlanSource{
		"no plan file none.yaml on trunk": {Path: "none.yaml"},
		"since it leads outside":          {Path: "plans/out.yaml"},
		"a.txt:1":                         {Path: "a.txt"},
		"cannot read the profile":         {Text: "profile: plans/out.yaml\n" + agentPlan},
		"it leads outside":                {Text: "profile: ../profile.yaml\n" + agentPlan},
		"has agents and no budget":        {Text: agentPlan, NeedsBudget: true},
	} {
		expect(t, compile(source), "EXITED 1 REFUSED: *"+want)
	}
	expect(t, compile(&heddlev1.PlanSource{Text: "budget: {usd: 1}\n" + agentPlan, NeedsBudget: true}), "EXITED 0")
}

func TestAProbeSaysWhyATriggerCouldNotWork(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	r := gittest.NewRemote(t, t.TempDir(), "shop")
	probe := func(deliver, label string) *heddlev1.ErrandDone {
		source := &heddlev1.PlanSource{Text: "deliver: " + deliver + "\ntasks: [{id: a, run: 'true', writes: a.txt}]\n"}
		return s.errand(&heddlev1.Errand{Id: 7, Repo: r.URL, Kind: &heddlev1.Errand_Probe{
			Probe: &heddlev1.Probe{Source: source, Label: label},
		}})
	}
	same(t, "a sound one", proto.Equal(probe("{branch: new}", ""), &heddlev1.ErrandDone{Id: 7}), true)
	holds(t, "the default branch", probe("{branch: trunk}", "").GetProblem(), "trunk is the default branch")
	holds(t, "a label", probe("{branch: new}", "agent").GetProblem(), "a label needs a forge")
	holds(t, "a pull request", probe("{branch: new, pull_request: draft}", "").GetWarnings()[0], "open no pull request")
}

func TestATasksOwnCommitsGiveTheirMessages(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	workspace := s.fetch(&heddlev1.Fetch{Repo: gittest.NewRemote(t, t.TempDir(), "shop").URL})
	for script, want := range map[string]string{
		"true": "",
		`git commit -qam One -m Why; git commit -q --allow-empty -m "Two $MY_API_KEY"`: "One\n\nWhy\n\nTwo ***",
		"git commit -qam One; rm .git/HEAD; mkfifo .git/HEAD":                          "",
	} {
		l := in(workspace, "echo two >a.txt; "+script, "a.txt")
		l.Task.Secrets = myKey
		result := s.run(l)
		expect(t, result, "EXITED 0")
		same(t, script, result.GetCommitMessage(), want)
	}
}

func TestARunnerChecksItsGrantItself(t *testing.T) {
	t.Parallel()
	r := gittest.NewRemote(t, t.TempDir(), "shop")
	access := repos.New(repos.Grants{Prefixes: []string{r.URL + "-b"}}, forge.New(forge.Hosts{}, os.Getenv), pool.Caches{})
	_, fetchErr := access.Fetch(t.Context(), mirror.Job{Lease: fetching(&heddlev1.Fetch{Repo: r.URL})})
	_, _, deliverErr := access.Deliver(t.Context(), mirror.Job{Lease: delivering(nil, r.URL, "x")}, nil)
	_, errandErr := access.Answer(t.Context(), &heddlev1.Errand{Repo: r.URL})
	for _, err := range []error{fetchErr, deliverErr, errandErr} {
		holds(t, "the refusal", fmt.Sprint(err), "was not granted")
	}
}

func TestARepositoryThatHasMovedOutOfItsGrantIsRefused(t *testing.T) {
	t.Parallel()
	server := gittest.NewServer(t)
	server.Add(t, "team/renamed.git")
	server.Add(t, "other/shop.git")
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		moves := strings.NewReplacer("team/old", "team/renamed", "team/gone", "other/shop")
		to := moves.Replace(r.URL.RequestURI())
		if to != r.URL.RequestURI() {
			http.Redirect(w, r, to, http.StatusMovedPermanently)
		}
		return to != r.URL.RequestURI()
	})
	grants := repos.Grants{Prefixes: []string{server.URL + "/team"}}
	access := repos.New(grants, forge.New(forge.Hosts{}, os.Getenv), pool.Caches{Dir: t.TempDir()})
	probe := func(name string) error {
		source := &heddlev1.PlanSource{Text: "tasks: [{id: a, run: 'true'}]"}
		_, err := access.Answer(t.Context(), &heddlev1.Errand{
			Repo: server.URL + name, Kind: &heddlev1.Errand_Probe{Probe: &heddlev1.Probe{Source: source}},
		})
		return err
	}
	must(t, probe("/team/old.git"))
	holds(t, "the refusal", fmt.Sprint(probe("/team/gone.git")), "has moved to "+server.URL+"/other/shop")
}
