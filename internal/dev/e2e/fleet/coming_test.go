package fleet

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestARunnerOnDemandFinishesItsWorkAndLeavesTheLists(t *testing.T) {
	t.Parallel()
	const idle = time.Second
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	admin, machine := controller.Host, site.Host("machine")
	token := controller.Token("runner", "--uses", "3")
	start := func(idle time.Duration) *rig.Process {
		return machine.Start("runner", "--name", "spot", "--join", token, "--exit-when-idle", idle.String(),
			"--repo", "https://git.example.com/team", "--env", "SITE="+site.Dir)
	}
	wantNobody := func() {
		t.Helper()
		if lists := admin.Heddle("runners") + admin.Heddle("members"); strings.Contains(lists, "spot") {
			t.Errorf("it is still listed:\n%s", lists)
		}
	}

	admin.Write("heddle.yaml", fmt.Sprintf(`{workspace: {mode: none}, tasks: [{id: long, max_retries: 0, %s, run: %q}]}`,
		site.Writable(), `: > "$SITE/began"; until [ -e "$SITE/go" ]; do sleep 0.05; done`))
	run := admin.Start("run")
	site.Await("the run", func() bool { return len(admin.Runs()) == 1 })
	first := start(idle)
	site.AwaitFile("began")
	site.Sleep(2 * idle)
	if problem := admin.Runner("spot").GetProblem(); problem != "" {
		t.Errorf("a busy runner takes no more work: %s", problem)
	}
	rig.WriteFile(t, site.Path("go"), "")
	run.Expect(0)
	first.Expect(0)
	wantNobody()

	second := start(time.Hour)
	site.Await("it has joined again", func() bool { return admin.Runner("spot").GetOnline() })
	second.Signal(syscall.SIGTERM)
	second.Expect(0)
	wantNobody()

	controller.Signal(syscall.SIGKILL)
	controller.Restart()
	admin.Write("heddle.yaml", "tasks: [{id: t, run: 'true'}]")
	admin.Heddle("run", "--detach", "--repo", "https://git.example.com/team/shop.git")
	refused(t, admin, 2, "no runner was granted", "run", "--detach", "--repo", "https://git.example.com/other/shop.git")
}

// startProxy connects whoever has the password to one target, whatever name they ask for.
func startProxy(t *testing.T, target string) (address string, tunnels *atomic.Int32) {
	tunnels = &atomic.Int32{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:p@ss")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil || r.Method != http.MethodConnect {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		tunnels.Add(1)
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			defer near.Close()
			_, _ = io.Copy(near, far)
		}()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String(), tunnels
}

func TestARunnerJoinsThroughAProxyOrPastIt(t *testing.T) {
	t.Parallel()
	// No proxy is used for loopback, and "0.0.0.0" leads there all the same. Nothing listens on
	// the port in the tokens of the first controller, so only the proxy reaches it.
	site := rig.New(t)
	target := fmt.Sprint("127.0.0.1:", port.Reserve())
	hidden := site.Host("hidden").StartController(target, "--advertise", fmt.Sprint("0.0.0.0:", port.Reserve()))
	proxy, tunnels := startProxy(t, target)
	behind := func(name string, variables ...string) *rig.Host {
		h := site.Host(name)
		h.Env = append(h.Env, variables...)
		return h
	}

	hidden.Join(behind("outside", "HTTPS_PROXY=http://me:p%40ss@"+proxy), hidden.Token("runner"))
	hidden.Host.Write("heddle.yaml", "tasks: [{id: t, run: 'echo made > out', writes: out}]")
	hidden.Host.Heddle("run")
	if tunnels.Load() == 0 {
		t.Error("the proxy was not used")
	}
	wrong := behind("wrong", "https_proxy=http://me:guess@"+proxy).Start("runner", "--join", hidden.Token("runner"))
	wrong.AwaitLog(regexp.MustCompile("through the proxy .*407"))
	if strings.Contains(wrong.Log(), "guess") {
		t.Errorf("the log has the proxy's password:\n%s", wrong.Log())
	}

	own := port.Reserve()
	near := site.Host("near").StartController(fmt.Sprint("127.0.0.1:", own), "--advertise", fmt.Sprint("0.0.0.0:", own))
	near.Join(behind("refused", "HTTPS_PROXY=http://"+proxy), near.Token("runner"))
	near.Join(behind("misled", "HTTPS_PROXY=http://me:p%40ss@"+proxy), near.Token("runner"))
	before := tunnels.Load()
	near.Join(behind("exempt", "HTTPS_PROXY=http://me:p%40ss@"+proxy, "NO_PROXY=0.0.0.0"), near.Token("runner"))
	if tunnels.Load() != before {
		t.Error("NO_PROXY was not followed")
	}
}
