//go:build forge

package triggers

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	"github.com/heddle-run/heddle/internal/dev/e2e/gitea"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// team is a repository with a controller and a runner. Ada may write, Eve may only read, and the runner is bot.
type team struct {
	*rig.Site
	t          *testing.T
	repo       *gitea.Repo
	controller *rig.Controller
	runner     *rig.Runner
	ada        *rig.Host
	model      *model.Server
	// thinking, if it is set, is taken by the model's next call, which then waits for it to be closed.
	thinking atomic.Pointer[chan struct{}]

	mu    sync.Mutex
	posts []string
}

// stallingGit never reports a push while the file stall exists.
const stallingGit = `#!/bin/sh
case " $* " in *" push "*)
	if [ -e %[2]q ]; then %[1]q "$@"; rm %[2]q; exec sleep 5; fi
esac
exec %[1]q "$@"
`

func newTeam(t *testing.T, server *gitea.Server, name string, files map[string]string) *team {
	w := &team{Site: rig.New(t), t: t, repo: server.Repo(t, "ada", name)}
	w.repo.Grant("bot", forges.Admin)
	w.repo.Grant("eve", forges.Read)
	w.repo.Commit("ada", "main", files)
	w.model = model.Start(t, w.answer)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.posts = append(w.posts, string(body))
	}))
	t.Cleanup(receiver.Close)

	w.controller = w.Host("controller").StartController("127.0.0.1:0", "--poll", "300ms", "--webhook", receiver.URL)
	host := w.Host("runner")
	host.Env = append(host.Env, "GITEA_TOKEN="+server.Token("bot"))
	git := filepath.Join(w.Path("runner"), "bin", "git")
	rig.Check(t, os.Remove(git))
	rig.Check(t, os.WriteFile(git, fmt.Appendf(nil, stallingGit, rig.Program(t, "git"), w.Path("stall")), 0o755))
	w.runner = w.controller.Join(host, w.controller.Token("runner"),
		"--repo", server.URL+"/ada", "--forge", server.Flag(), "--slots", "2")
	w.ada = w.Host("ada")
	w.ada.Heddle("login", w.controller.Token("user", "--name", "ada"))
	w.ada.Heddle("producer", "add", "local", "--model", "qwen3", "--base-url", w.model.URL+"/v1")
	return w
}

var extend = regexp.MustCompile(`Extend (\w+\.txt)\.`)

// answer has each agent add a line to its file.
func (w *team) answer(ctx context.Context, r model.Request) model.Reply {
	if turn := w.thinking.Swap(nil); turn != nil {
		<-*turn
	}
	file := extend.FindStringSubmatch(r.Prompt)[1]
	return model.Steps(model.Shell("echo more >> "+file), model.Say("Extended "+file+" for @eve."))(ctx, r.Anew())
}

// crashWhileThinking kills the controller once cause has set an agent to work, and starts it again.
func (w *team) crashWhileThinking(cause func()) {
	turn := make(chan struct{})
	defer close(turn)
	w.thinking.Store(&turn)
	cause()
	w.Await("an agent", func() bool { return w.thinking.Load() == nil })
	w.controller.Signal(syscall.SIGKILL)
	w.controller.Restart()
}

func (w *team) add(name string, flags ...string) *rig.Process {
	return w.ada.Start(append([]string{"trigger", "add", name, "--repo", w.repo.URL, "--plan", "heddle.yaml"}, flags...)...)
}

func (w *team) awaitListed(text string) {
	w.t.Helper()
	w.Await("`trigger list` to say "+text, func() bool {
		return strings.Contains(w.controller.Host.Heddle("trigger", "list"), text)
	})
}

func (w *team) awaitPulls(n int) (latest forges.Pull) {
	w.t.Helper()
	w.Await(fmt.Sprint("pull request ", n), func() bool { return len(w.repo.Pulls()) >= n })
	latest = w.repo.Pulls()[n-1]
	w.awaitListed(fmt.Sprint("/pulls/", latest.Number))
	return latest
}

// awaitReply returns the nth comment on a pull request, which must be the last.
func (w *team) awaitReply(pull uint64, n int) string {
	w.t.Helper()
	w.Await(fmt.Sprint("reply ", n), func() bool { return len(w.repo.Comments(pull)) >= n })
	comments := w.repo.Comments(pull)
	if len(comments) != n {
		w.t.Fatalf("want %d comments: %v", n, comments)
	}
	return comments[n-1].Body
}

// awaitPosts returns the texts of the webhook's posts that hold a text, once there is one. A repeat counts once.
func (w *team) awaitPosts(holding string) (texts []string) {
	w.t.Helper()
	w.Await("a post with "+holding, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		var ids []string
		for _, body := range w.posts {
			var post struct{ ID, Text string }
			rig.Check(w.t, json.Unmarshal([]byte(body), &post))
			if strings.Contains(body, holding) && !slices.Contains(ids, post.ID) {
				ids = append(ids, post.ID)
				texts = append(texts, post.Text)
			}
		}
		return texts != nil
	})
	return texts
}

// wantRuns returns the latest of them.
func (w *team) wantRuns(n int) *heddlev1.Run {
	w.t.Helper()
	runs := w.controller.Host.Runs()
	if len(runs) != n {
		w.t.Fatalf("want %d runs: %v", n, runs)
	}
	return runs[0]
}

func (w *team) wantFile(branch, path, want string) {
	w.t.Helper()
	if got := w.repo.Read(branch, path); got != want {
		w.t.Errorf("%s on %s holds %q, want %q", path, branch, got, want)
	}
}

func (w *team) lastPrompt() string {
	requests := w.model.Requests()
	return requests[len(requests)-1].Latest
}
