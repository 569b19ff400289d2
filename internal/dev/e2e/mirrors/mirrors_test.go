package mirrors

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/gittest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const (
	token = "f0rgeT0kenQ8Zr2LmX0aTb7VnK"
	// Each credential in git's settings starts so.
	gitSecret = "g1tS3cretW4pLx9"
	edits     = "tasks:\n  - {id: edit, run: echo two >a.txt, writes: a.txt}\n"
)

// newServer returns one that lets in only those who have a password.
func newServer(t *testing.T, password string) *gittest.Server {
	server := gittest.NewServer(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		user, given, _ := r.BasicAuth()
		if user == password || given == password || strings.HasSuffix(r.Header.Get("Authorization"), " "+password) {
			return false
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	return server
}

// deploy returns a controller's host, from which plans are submitted, and a runner with flags.
func deploy(site *rig.Site, host *rig.Host, flags ...string) (*rig.Host, *rig.Runner) {
	controller := site.Host("controller").StartController("127.0.0.1:0")
	return controller.Host, controller.Join(host, controller.Token("runner"), flags...)
}

func TestNoTaskHasTheCredentials(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"laptop", "deployed"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			site, server := rig.New(t), newServer(t, token)
			r, host := server.Add(t, "team/shop.git"), site.Host("host")
			host.Env = append(host.Env, "GITEA_TOKEN="+token, "GH_TOKEN="+token, "HEDDLE_FORGE=gitea="+server.URL)
			for name, text := range map[string]string{
				".gitconfig": "[user]\nname = Robot\nemail = robot@example.com\n[include]\npath = work/git.inc\n" +
					"[url \"https://x:" + gitSecret + "a@one.invalid/\"]\ninsteadOf = https://one.invalid/\n",
				"work/git.inc": "[http \"https://two.invalid\"]\nextraHeader = Authorization: Bearer " + gitSecret + "b\n" +
					"[credential \"https://three.invalid\"]\nhelper = store --file ~/work/logins\n" +
					"helper = \"!f() { echo password=" + gitSecret + "c; }; f\"\n",
				"work/logins":      "https://x:" + gitSecret + "d@three.invalid\n",
				".git-credentials": "https://x:" + gitSecret + "e@four.invalid\n",
			} {
				rig.WriteFile(t, filepath.Join(host.Home, name), text)
			}
			cache := filepath.Join(host.Home, "work", "cache", "socket")
			host.StartProgram("git", "credential-cache--daemon", cache)
			site.Await("git's cache", func() bool { return rig.Exists(cache) })
			const cached = "git credential-cache --socket ~/work/cache/socket"
			host.StartProgram("sh", "-c",
				"printf 'url=https://five.invalid\\nusername=x\\npassword="+gitSecret+"f\\n' | "+cached+" store").Expect(0)
			user := host
			if where == "deployed" {
				user, _ = deploy(site, host, "--repo", server.URL+"/team")
				rig.Mentions(t, "runners", user.Heddle("runners"), "host fetches and pushes "+server.URL+"/team")
			}
			// It counts, since what it printed would be masked.
			user.Write("heddle.yaml", fmt.Sprintf(`tasks:
  - id: look
    writes: found
    run: &search |
      git config user.name >/dev/null
      set +e
      {
        env; git config --list; cat ~/.git-credentials ~/.gitconfig ~/work/* /proc/$PPID/environ
        echo url=https://five.invalid | %s get
        ls %s/*/mirrors/* %[2]s/*/*/mirrors/*
      } >"$TMPDIR/$HEDDLE_TASK" 2>/dev/null || true
      grep -a -c -e %s -e %s -e '^exclusive$' "$TMPDIR/$HEDDLE_TASK" >found || true
      cat found
  - {id: control, run: *search, sandbox: off}
  - {id: ask, run: 'true', secrets: [GITEA_TOKEN], allow_failure: true, max_retries: 0}
  - {id: alias, run: 'true', secrets: [GH_TOKEN], allow_failure: true, max_retries: 0}
  - {id: unconfined, run: 'test -z "${GITEA_TOKEN-}${GH_TOKEN-}"', sandbox: off}
`, cached, host.State, token[:12], gitSecret))
			run := user.Start("run", "--repo", r.URL, "--push", "heddle/look", "--json").Outcome(0)
			if rig.OnlyAttempt(t, run, "look").GetSandbox() == heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE {
				t.Skip("this machine has no sandbox")
			}
			if found := r.OnServer("show", "heddle/look:found"); found != "0" {
				t.Errorf("the task found a credential on %s lines", found)
			}
			// Each of git's six, and the mirror.
			if found, _ := strconv.Atoi(strings.TrimSpace(user.Heddle("logs", run.GetId(), "control"))); found < 7 {
				t.Errorf("without a sandbox the search finds only %d lines", found)
			}
			for _, id := range []string{"ask", "alias"} {
				rig.Mentions(t, id, rig.OnlyAttempt(t, run, id).GetFailure().GetMessage(), "which no task is given")
			}
			rig.Mentions(t, "the author", r.OnServer("log", "-1", "--format=%an <%ae>", "heddle/look"), "Robot <robot@example.com>")
		})
	}
}

func TestARunnerRefusesToShareItsToken(t *testing.T) {
	t.Parallel()
	host := rig.New(t).Host("host")
	host.Env = append(host.Env, "GITEA_TOKEN="+token)
	granted := []string{"runner", "--join", "unused", "--forge", "gitea=https://git.invalid", "--repo", "https://git.invalid/team"}
	for want, flags := range map[string][]string{
		"--pass-env GITEA_TOKEN: the runner fetches and pushes with": {"--pass-env", "GITEA_TOKEN"},
		"--env OTHER: the runner fetches and pushes with":            {"--env", "OTHER=Bearer " + token},
		"--repo: \"shop\" is not a repository's URL":                 {"--repo", "shop"},
	} {
		refused := host.Start(append(granted, flags...)...)
		refused.Expect(2)
		rig.Mentions(t, "the refusal", refused.Log(), want)
	}
}

func TestGitsOwnCredentialsServeAndASubmoduleNeedsAGrant(t *testing.T) {
	t.Parallel()
	site, server := rig.New(t), newServer(t, gitSecret)
	r, lib, host := server.Add(t, "team/shop.git"), server.Add(t, "other/lib.git"), site.Host("host")
	user, _ := deploy(site, host, "--repo", server.URL+"/team")
	user.Write("heddle.yaml", edits)
	failure := func() string {
		run := user.Start("run", "--repo", r.URL, "--json").Outcome(1)
		return rig.OnlyAttempt(t, run, "repo.fetch").GetFailure().String()
	}
	rig.Mentions(t, "without a login", failure(), "REFUSED", "login may read")

	// Git would print this one as the user's name.
	withLogin := strings.Replace(server.URL, "//", "//"+gitSecret+"-wrong@", 1)
	rig.WriteFile(t, host.Home+"/.gitconfig", fmt.Sprintf("[url %q]\ninsteadOf = %s\n", withLogin, server.URL))
	if told := failure() + user.Heddle("logs", "last", "repo.fetch"); strings.Contains(told, gitSecret) {
		t.Errorf("the login left the runner: %s", told)
	}

	rig.WriteFile(t, host.Home+"/.gitconfig", "[credential]\nhelper = store\n")
	rig.WriteFile(t, host.Home+"/.git-credentials", strings.Replace(server.URL, "//", "//ada:"+gitSecret+"@", 1)+"\n")
	user.Heddle("run", "--repo", r.URL, "--push", "heddle/x")
	rig.Mentions(t, "the branch", r.OnServer("show", "heddle/x:a.txt"), "two")

	r.Git("submodule", "-q", "add", "../../"+strings.TrimPrefix(lib.URL, server.URL+"/"), "lib")
	r.Push()
	rig.Mentions(t, "the submodule", failure(), "REFUSED", "the submodule lib", "was not granted")
}

func TestARunnerDiesWhileItFetchesAndPushes(t *testing.T) {
	t.Parallel()
	site, server := rig.New(t), gittest.NewServer(t)
	r := server.Add(t, "shop.git")
	user, runner := deploy(site, site.Host("host"), "--repo", server.URL)
	var holdAt atomic.Pointer[string]
	var held, hungUp atomic.Int32
	server.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		part := holdAt.Load()
		if part == nil || !strings.HasSuffix(request.URL.String(), *part) || !holdAt.CompareAndSwap(part, nil) {
			return false
		}
		held.Add(1)
		<-request.Context().Done()
		hungUp.Add(1)
		return true
	})
	user.Write("heddle.yaml", edits)
	holdAt.Store(new("=git-upload-pack"))
	running := user.Start("run", "--repo", r.URL, "--push", "heddle/x", "--json")
	for count, next := range []*string{new("=git-receive-pack"), nil} {
		site.Await("git to be under way", func() bool { return int(held.Load()) > count })
		runner.Signal(syscall.SIGKILL)
		site.Await("git to end with its runner", func() bool { return int(hungUp.Load()) > count })
		holdAt.Store(next)
		runner.Restart()
	}
	if told := running.Outcome(0).GetDelivered().GetCommit(); told != r.OnServer("rev-parse", "heddle/x") {
		t.Errorf("the branch is not at %q", told)
	}
}

func TestGoingOnFromAnEarlierRunUndoesNoLaterOne(t *testing.T) {
	t.Parallel()
	site, server := rig.New(t), gittest.NewServer(t)
	r := server.Add(t, "shop.git")
	user, _ := deploy(site, site.Host("host"), "--repo", server.URL)
	refused := func(why string, args ...string) {
		t.Helper()
		command := user.Start(args...)
		command.Expect(2)
		rig.Mentions(t, "the refusal", command.Log(), why)
	}
	user.Write("heddle.yaml", edits)
	first := user.Start("run", "--repo", r.URL, "--push", "heddle/x", "--json").Outcome(0).GetId()

	r.Push("b.txt", "moved\n")
	rebase := []string{"rebase", first, "--idempotency-key", "once", "--json"}
	second := user.Start(rebase...).Outcome(0)
	if again := user.Start(rebase...).Outcome(0); again.GetId() != second.GetId() {
		t.Errorf("the same submission started run %s", again.GetId())
	}
	refused("go on from run "+second.GetId(), "retry", first, "edit")
	refused("go on from run "+second.GetId(), "rebase", first)
	user.Heddle("retry", first, "--push", "heddle/y")
	rig.Mentions(t, "the branch", r.OnServer("rev-parse", "heddle/x"), second.GetDelivered().GetCommit())

	user.Write("heddle.yaml", "tasks:\n  - {id: wait, run: sleep 600}\n")
	slow := strings.TrimSpace(user.Heddle("run", "--repo", r.URL, "--push", "heddle/x", "--detach"))
	refused("run "+slow+" is still on its way", "rebase", second.GetId())
	user.Heddle("cancel", slow)
	user.Start("wait", slow).Wait()
	user.Heddle("rebase", second.GetId())
}
